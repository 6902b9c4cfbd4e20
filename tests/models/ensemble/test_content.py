"""Items that have features and no events, in EnsemblePF and in AutoPF."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from support.checkpoints import every_checkpoint
from support.models import make
from support.samples import same_table

import tallyrec
from tallyrec.data.pairs import Pairs
from tallyrec.models.ensemble import content_neighbours
from tallyrec.models.ensemble.content import ContentMember
from tallyrec.numerics.threads import Threads
from tallyrec.query.fitted import fitted

N_GROUPS = 4
N_ITEMS = 80
USERS = np.arange(200)
ITEMS = pd.DataFrame({"item": range(N_ITEMS), "kind": [f"kind {item % N_GROUPS}" for item in range(N_ITEMS)]})
NEW = np.arange(40, 44)  # one of each group, in the middle of the ids


def grouped_log():
    """Each user takes items of their own group, over 60 days."""
    rng = np.random.default_rng(0)
    users = np.repeat(USERS, 12)
    items = users % N_GROUPS + N_GROUPS * rng.integers(N_ITEMS // N_GROUPS, size=len(users))
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.uniform(0, 60, len(users)), "D")
    log = pd.DataFrame({"user": users, "item": items, "time": times})
    return log[~log["item"].isin(NEW)]


LOG = grouped_log()
DEGREES = LOG.groupby("item")["user"].nunique()
ESTABLISHED = DEGREES.index[DEGREES.ge(DEGREES.median())].to_numpy()  # whose features no longer count


@pytest.fixture(scope="module", params=["ensemble", "auto"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def featured(kind):
    return make(kind).fit(LOG, item_features=ITEMS)


@pytest.fixture(scope="module")
def plain(kind):
    return make(kind).fit(LOG)


def all_scores(model, items=range(N_ITEMS)):
    return model.predict(np.repeat(USERS, len(items)), np.tile(items, len(USERS))).reshape(len(USERS), -1)


def dense_weights(tokens, is_warm, item):
    """Kernel ridge regression of one item on all the other items with events that share a token with it."""
    counts = tokens.sum(axis=0)
    vectors = tokens * (counts > 1) * np.log((len(tokens) + 1) / np.maximum(counts, 1)) ** 0.75
    weights = np.zeros(len(tokens))
    if not vectors.any():
        return weights
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    vectors /= np.maximum(lengths, 1e-9) ** 0.7 * np.median(lengths[lengths > 0]) ** 0.3
    products = vectors @ vectors.T
    kernel = 0.7 * products + 0.3 * products**2
    near = is_warm & (products[item] > 0) & (np.arange(len(tokens)) != item)
    weights[near] = np.linalg.solve(kernel[near][:, near] + np.eye(near.sum()), kernel[item, near])
    return weights


def found_weights(tokens, degrees):
    space = content_neighbours.TokenSpace(Pairs.from_scipy(csr_array(tokens)), degrees)
    with Threads(1) as threads:
        found = space.neighbours(np.arange(len(tokens)), threads)
    return found.sums(np.eye(len(tokens), dtype=np.float32)).T


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(1, 40), st.integers(1, 12))
def test_neighbours_are_the_dense_ridge_regression(seed, n_items, n_tokens):
    rng = np.random.default_rng(seed)
    tokens = (rng.random((n_items, n_tokens)) < 0.3).astype(float)
    degrees = rng.integers(3, size=n_items)
    expected = [dense_weights(tokens, degrees > 0, item) for item in range(n_items)]
    np.testing.assert_allclose(found_weights(tokens, degrees), expected, atol=1e-5)


@pytest.mark.parametrize("limit", ["_MAX_TOKEN_ITEMS", "_N_CANDIDATES"])
def test_a_common_token_offers_its_most_popular_items(monkeypatch, limit):
    monkeypatch.setattr(content_neighbours, limit, 3)
    weights = found_weights(np.ones((10, 1)), np.arange(10))
    assert np.flatnonzero(weights[0]).tolist() == [7, 8, 9]


def test_items_with_few_users_score_as_the_dense_formula_says():
    pairs = LOG.drop_duplicates(["user", "item"]).query("item != 7 or user < 40")
    scorer = fitted(make("ensemble").fit(pairs, item_features=ITEMS)).scorer
    histories = scorer.pairs.block(0, 5)
    rows = zip(
        histories.to_scipy().toarray(),
        scorer.warm_scores(histories),
        scorer.all_scores(histories),
        strict=True,
    )
    sources, weights = scorer.content.neighbours
    degrees = scorer.pairs.item_degrees()
    many = max(np.median(degrees[degrees > 0]), 12)
    fading = ((many - degrees) / (many - 1)).clip(0, 1)
    thin = np.flatnonzero(fading)
    assert set(NEW) < set(thin)
    for own, warm, scores in rows:
        best = np.sort(warm[(own == 0) & (warm > 0)])[-30:]
        worths = np.where(own > 0, 5 * best.mean(), warm)
        expected = (worths[sources] * weights).sum(axis=1) * (max(np.count_nonzero(own), 5) / 20) ** -0.35
        np.testing.assert_allclose(scores[thin], warm[thin] + fading[thin] * expected, rtol=1e-4, atol=1e-9)
        np.testing.assert_array_equal(np.delete(scores, thin), np.delete(warm, thin))


def test_each_user_prefers_the_new_item_of_their_group(featured):
    assert (featured.recommend(USERS, n=1, allow=NEW)["item"] == NEW[USERS % N_GROUPS]).all()


def test_a_new_item_scores_like_the_unseen_items_of_its_kind(featured):
    scores = all_scores(featured)
    is_alike = USERS[:, None] % N_GROUPS == np.arange(N_ITEMS) % N_GROUPS
    is_alike[LOG["user"], LOG["item"]] = False
    is_new = np.isin(np.arange(N_ITEMS), NEW)
    assert 0.5 < scores[is_alike & is_new].mean() / scores[is_alike & ~is_new].mean() < 2


def test_features_that_say_nothing_keep_new_items_out_of_the_lists():
    noise = ITEMS.assign(kind=[f"kind {item // 20}" for item in range(N_ITEMS)])
    model = make("ensemble").fit(LOG, item_features=noise)
    assert np.isin(model.recommend(n=5)["item"], NEW).mean() < 0.01


def test_a_row_does_not_depend_on_its_batch(featured):
    together = featured.recommend(USERS, n=4, allow=NEW)["score"].reshape(-1, 4)
    for user in (0, 77, 199):
        np.testing.assert_array_equal(featured.recommend(user, n=4, allow=NEW)["score"], together[user])


def test_similar_items_work_in_both_directions(featured):
    assert (featured.similar_items(41, n=10)["item"] % N_GROUPS == 1).all()
    assert 41 in featured.similar_items(1, n=19)["item"]


def test_an_explanation_adds_up(featured):
    parts = featured.explain(1, 41)["contribution"]
    assert parts.sum() == pytest.approx(featured.predict(1, 41).item(), rel=1e-3)
    assert parts[0] > 0


def test_new_items_survive_a_file_and_the_removal_of_users(featured, tmp_path):
    featured.save(tmp_path / "model.tally")
    loaded = tallyrec.load(tmp_path / "model.tally")
    assert same_table(loaded.recommend(allow=NEW), featured.recommend(allow=NEW))
    assert loaded.without_users([0, 1]).recommend(6, n=1, allow=NEW)["item"].tolist() == [42]


def test_features_are_added_without_a_refit(plain):
    old = ESTABLISHED
    updated = plain.updated(item_features=ITEMS)
    assert (updated.recommend(USERS, n=1, allow=NEW)["item"] == NEW[USERS % N_GROUPS]).all()
    np.testing.assert_allclose(all_scores(updated, old), all_scores(plain, old), rtol=1e-4, atol=1e-9)


def test_a_large_catalogue_of_new_items_changes_no_established_items_score(plain):
    old = ESTABLISHED
    table = pd.DataFrame({"item": range(1000), "kind": [f"kind {item % 5}" for item in range(1000)]})
    updated = plain.updated(item_features=table)
    np.testing.assert_allclose(all_scores(updated, old), all_scores(plain, old), rtol=1e-4, atol=1e-9)
    assert np.isfinite(all_scores(updated, range(990, 1000))).all()


def test_new_rows_of_features_replace_the_old(featured):
    updated = featured.updated(item_features=pd.DataFrame({"item": [40, 41], "kind": ["kind 1", "kind 0"]}))
    assert updated.recommend([0, 1], n=1, allow=NEW)["item"].tolist() == [41, 40]


def test_a_history_of_new_items_gets_items_of_their_kind(featured):
    assert (featured.recommend_for({41: 1}, n=5)["item"] % N_GROUPS == 1).all()


@pytest.mark.parametrize("item", [5, 42])
def test_an_explanation_adds_up_for_a_history_with_new_items(featured, item):
    history = {41: 2, 1: 1, 2: 3, 43: 1}
    score = featured.recommend_for(history, allow=[item])["score"].item()
    assert featured.explain(history, item)["contribution"].sum() == pytest.approx(score, rel=1e-3)


def test_a_fit_with_features_resumes_from_its_checkpoints(featured, kind, tmp_path):
    copies = every_checkpoint(make(kind), LOG, tmp_path, item_features=ITEMS)
    for path in (copies[1], copies[-2], copies[-1]):
        resumed = make(kind, n_threads=1).fit(LOG, item_features=ITEMS, checkpoint=path, resume=True)
        assert same_table(resumed.recommend(allow=NEW), featured.recommend(allow=NEW))


def test_a_log_without_times_lists_new_items(kind):
    model = make(kind).fit(LOG[["user", "item"]]).updated(item_features=ITEMS)
    assert (model.recommend(USERS, n=1, allow=NEW)["item"] == NEW[USERS % N_GROUPS]).all()


def test_a_text_id_may_reorder_the_items(plain):
    table = pd.concat([ITEMS.astype({"item": str}), pd.DataFrame({"item": ["new"], "kind": ["kind 1"]})])
    lists = plain.updated(item_features=table).recommend(1, n=8)
    assert all(item == "new" or int(item) % N_GROUPS == 1 for item in lists["item"].tolist())


def test_a_new_item_joins_the_chains_with_its_first_events(featured):
    updated = featured.updated(LOG.nlargest(1, "time").assign(item=40))
    assert (updated.recommend(USERS[1::4], n=1, allow=NEW[1:])["item"] == 41).all()


def test_a_taste_model_that_takes_no_features_lists_no_new_items():
    model = make("auto", taste=make("hpf")).fit(LOG).updated(item_features=ITEMS)
    assert not np.isin(model.item_ids, NEW).any()


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("items", lambda items: items[::-1]),
        ("items", lambda items: items + N_ITEMS),
        ("sources", lambda sources: sources - 1),
        ("sources", lambda sources: sources[:, 1:]),
        ("weights", lambda weights: weights * np.nan),
    ],
)
def test_damaged_arrays_are_refused(name, damage):
    degrees = np.zeros(N_ITEMS, int)
    shape = (2, content_neighbours.N_KEPT)
    found = content_neighbours.ContentNeighbours(np.zeros(shape, np.int32), np.ones(shape, np.float32))
    arrays = ContentMember(np.array([1, 2], np.int32), found, degrees).arrays()
    assert ContentMember.restore(arrays, degrees).items.tolist() == [1, 2]
    with pytest.raises(ValueError, match=name):
        ContentMember.restore(arrays | {f"content.{name}": damage(arrays[f"content.{name}"])}, degrees)
