"""Rules, against a greedy pass over all the scores."""

from collections import Counter
from functools import cache
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.models import make
from support.shop import shop

from tallyrec.data.pairs import Pairs
from tallyrec.errors import TallyrecError
from tallyrec.query import rules as rules_module
from tallyrec.query.rules import Caps, Rules

LOG = shop(n_users=40, n_days=60)
USERS = sorted(set(LOG["user"]))
ITEMS = sorted(set(LOG["item"]))
ROWS = {  # every seventh item has no row
    item: {
        "brand": ["acme", "bolt", "cape", ""][item % 4],
        "tags": [tag for tag, step in (("hot", 2), ("green", 3), ("new", 5)) if item % step == 0],
        "price": item % 11,
    }
    for item in ITEMS
    if item % 7
}
FAMILIES = ["fasthnbf", "powerlaw-em", "ensemble", "auto"]
STRANGER = 999
VALUES = {"brand": ["acme", "bolt", "cape"], "tags": ["hot", "green", "new"], "price": [3, "0..4", "8..10"]}
FACTORS = st.sampled_from([2.0**-30, 0.5, 1, 4, 2.0**30])  # whose products are exact

seeded = settings(max_examples=40, deadline=None, derandomize=True)


@cache
def fitted_model(kind):
    return make(kind).fit(LOG, item_features=ROWS, user_features=ROWS)


def filters(owners, entries):
    some = st.lists(st.sampled_from([*entries, STRANGER]), max_size=len(entries))
    return st.none() | some | st.dictionaries(st.sampled_from(owners), some, min_size=1, max_size=3)


def boosts(entries):
    return st.none() | st.dictionaries(st.sampled_from(entries), FACTORS)


def some_of(column, **sizes):
    return st.lists(st.sampled_from(VALUES[column]), **sizes)


def by_column(numbers):
    by_value = {
        name: st.dictionaries(st.sampled_from(own), numbers, max_size=2) for name, own in VALUES.items()
    }
    return st.fixed_dictionaries({}, optional=by_value)


def conditions():
    def condition(column):
        keyed = {key: some_of(column, min_size=1, max_size=2) for key in ("any", "all", "not")}
        return some_of(column, min_size=1) | st.fixed_dictionaries({}, optional=keyed).filter(bool)

    ranges = st.fixed_dictionaries({"min": st.integers(0, 4), "max": st.integers(4, 12)})
    wanted = {"brand": condition("brand"), "tags": condition("tags"), "price": ranges | condition("price")}
    return st.none() | st.fixed_dictionaries({}, optional=wanted)


def all_boosts(entries):
    return st.builds(lambda ids, columns: (ids or {}) | columns, boosts(entries), by_column(FACTORS))


def item_rules(owners):
    return st.fixed_dictionaries(
        {
            "allow": filters(owners, ITEMS),
            "deny": filters(owners, ITEMS),
            "where": conditions(),
            "at_most": st.none() | st.dictionaries(st.sampled_from(list(VALUES)), st.integers(1, 3)),
            "at_least": st.none() | by_column(st.integers(0, 2)),
            "boost": st.none() | all_boosts(ITEMS),
            "offset": st.sampled_from([0, 0, 1, 2]),  # in pages
        }
    )


def values_of(entry, column):
    cell = ROWS.get(entry, {}).get(column, "")
    return cell if isinstance(cell, list) else [] if cell == "" else [cell]


def has(entry, column, value):
    if isinstance(value, str) and ".." in value:
        low, high = map(int, value.split(".."))
        return any(low <= own <= high for own in values_of(entry, column))
    return value in values_of(entry, column)


def meets(entry, column, wanted):
    if not isinstance(wanted, dict):
        return any(has(entry, column, value) for value in wanted)
    if "min" in wanted:
        return has(entry, column, f"{wanted['min']}..{wanted['max']}")
    return (
        ("any" not in wanted or meets(entry, column, wanted["any"]))
        and not meets(entry, column, wanted.get("not", []))
        and all(has(entry, column, value) for value in wanted.get("all", []))
    )


def greedy(
    owner,
    scores,
    n,
    allow=None,
    deny=None,
    where=None,
    at_most=None,
    boost=None,
    at_least=None,
    offset=0,
    same=None,
):
    """The oracle: sort everything, and walk down it, for each page first for its reserved places."""

    def key(entry):
        score, factor = float(scores[entry]), (boost or {}).get(entry, 1)
        for column in [name for name in boost or {} if name in VALUES]:
            factor *= np.prod([each for value, each in boost[column].items() if has(entry, column, value)])
        return -(score * factor if score > 0 else score / factor), -factor if score == 0 else 0, entry

    allow = allow.get(owner) if isinstance(allow, dict) else allow
    deny = deny.get(owner) if isinstance(deny, dict) else deny
    order = [
        entry
        for entry in sorted(scores, key=key)
        if (allow is None or entry in allow)
        and entry not in (deny or [])
        and all(meets(entry, *condition) for condition in (where or {}).items())
        and all(meets(entry, column, values_of(owner, column)) for column in same or [])
    ]
    taken, used = [], Counter()
    for _ in range(offset // n + 1):
        page = []
        needs = {
            (column, value): count for column, own in (at_least or {}).items() for value, count in own.items()
        }
        for is_reserving in (True, False):
            for entry in order:
                groups = [(column, value) for column in at_most or {} for value in values_of(entry, column)]
                served = [quota for quota, need in needs.items() if need > 0 and has(entry, *quota)]
                fits = all(used[group] < at_most[group[0]] for group in groups)
                if fits and entry not in taken + page and len(page) < n and (served or not is_reserving):
                    page.append(entry)
                    used.update(groups)
                    needs |= {quota: needs[quota] - 1 for quota in served}
        taken += sorted(page, key=key)
    return [(entry, float(scores[entry])) for entry in taken[offset:]]


def lists_of(table, owner, entry):
    lists = {}
    for row in table:
        lists.setdefault(row[owner], []).append((row[entry], row["score"]))
    return lists


def assert_greedy(query, owner, entry, n, rules):
    """The lists under the rules are what the oracle makes of the whole lists without them."""
    whole = lists_of(query(1000), owner, entry)
    n = max(n, sum(sum(own.values()) for own in (rules.get("at_least") or {}).values()))
    rules = rules | {"offset": n * rules["offset"]}
    table = query(n, **rules)
    assert len(table) == 0 or table["rank"].min() == rules["offset"] + 1
    expected = {key: greedy(key, dict(pairs), n, **rules) for key, pairs in whole.items()}
    found = lists_of(table, owner, entry)
    assert set(found) <= set(expected)
    for key, pairs in expected.items():
        assert [each for each, _ in found.get(key, [])] == [each for each, _ in pairs]
        assert [score for _, score in found.get(key, [])] == pytest.approx(
            [score for _, score in pairs], 1e-5
        )
    if "probability" in table.columns:
        assert np.array_equal(table["probability"], table["score"])


SCOPES = st.sampled_from([{}, {"keep_seen": True}, {"only_seen": True}])
LENGTHS = st.sampled_from([1, 3, 10, 100])


@pytest.mark.parametrize("kind", FAMILIES)
@seeded
@given(item_rules([*USERS[:3], STRANGER]), LENGTHS, SCOPES, st.booleans(), st.sampled_from([1, 3, 20]))
def test_recommend_is_a_greedy_pass(kind, rules, n, scope, with_candidates, n_users):
    users = [USERS[0], STRANGER, *USERS[1:n_users]]
    candidates = {user: ITEMS[user % 2 :: 2] for user in users} if with_candidates else None

    def query(n, **rules):
        return fitted_model(kind).recommend(
            users, n, cold_start=True, candidates=candidates, **scope, **rules
        )

    assert_greedy(query, "user", "item", n, rules)


@pytest.mark.parametrize("kind", FAMILIES)
@settings(seeded, max_examples=15)
@given(item_rules(["ana", "bo", "cy"]), LENGTHS, SCOPES)
def test_recommend_for_is_a_greedy_pass(kind, rules, n, scope):
    histories = pd.DataFrame({"user": ["ana", "ana", "bo", "cy"], "item": [*ITEMS[1:3], STRANGER, ITEMS[4]]})
    query = lambda n, **rules: fitted_model(kind).recommend_for(histories, n, **scope, **rules)  # noqa: E731
    assert_greedy(query, "user", "item", n, rules)


@pytest.mark.parametrize("kind", FAMILIES)
@settings(seeded, max_examples=10)
@given(item_rules([*USERS[:3], STRANGER]), LENGTHS, SCOPES)
def test_a_list_with_a_visit_is_a_greedy_pass(kind, rules, n, scope):
    users = [USERS[2], STRANGER, USERS[0], USERS[1]]
    visit = pd.DataFrame({"user": users[:3], "item": ITEMS[1:4]})

    def query(n, **rules):
        return fitted_model(kind).recommend(users, n, visit=visit, cold_start=True, **scope, **rules)

    assert_greedy(query, "user", "item", n, rules)


@pytest.mark.parametrize("kind", FAMILIES)
@settings(seeded, max_examples=15)
@given(item_rules(ITEMS[:3]), LENGTHS, st.lists(st.sampled_from(list(VALUES)), max_size=2))
def test_similar_items_is_a_greedy_pass(kind, rules, n, same):
    rules = rules | {"same": same}
    query = lambda n, **rules: fitted_model(kind).similar_items(ITEMS[:4], n, **rules)  # noqa: E731
    assert_greedy(query, "query", "item", n, rules)


@pytest.mark.parametrize("n_leaders", [4, 50])
@seeded
@given(item_rules([*USERS[:3], STRANGER]), LENGTHS)
def test_what_comes_next_is_a_greedy_pass(n_leaders, rules, n):
    users = [USERS[2], STRANGER, USERS[0]]
    visit = pd.DataFrame({"user": users, "item": ITEMS[1:4]})
    query = lambda n, **rules: fitted_model("auto").recommend_next(users, n, visit=visit, **rules)  # noqa: E731
    with mock.patch("tallyrec.models.auto.next.predictor._N_LEADERS", n_leaders):
        assert_greedy(query, "user", "item", n, rules)


@settings(seeded, max_examples=15)
@given(item_rules(ITEMS[:3]), LENGTHS)
def test_together_is_a_greedy_pass(rules, n):
    query = lambda n, **rules: fitted_model("auto").together(ITEMS[:4], n, each=True, **rules)  # noqa: E731
    assert_greedy(query, "query", "item", n, rules)


@pytest.mark.parametrize("kind", ["fasthnbf", "auto"])
@seeded
@given(
    st.fixed_dictionaries(
        {
            "allow": filters(ITEMS[:3], USERS),
            "deny": filters(ITEMS[:3], USERS),
            "boost": st.none() | all_boosts(USERS),
            "where": conditions(),
            "offset": st.integers(0, 1),
        }
    ),
    LENGTHS,
    st.sampled_from([{}, {"keep_seen": False}, {"only_seen": True}]),
)
def test_an_audience_is_a_greedy_pass(kind, rules, n, scope):
    query = lambda n, **rules: fitted_model(kind).audience(ITEMS[3::-1], n, **scope, **rules)  # noqa: E731
    assert_greedy(query, "item", "user", n, rules)


def test_pages_hold_each_item_once_and_each_has_its_reserved_places():
    model, rules = fitted_model("auto"), {"at_least": {"tags": {"new": 2}}, "keep_seen": True}
    pages = [model.recommend(USERS[0], 5, offset=5 * page, **rules)["item"].tolist() for page in range(13)]
    assert sorted(item for page in pages for item in page) == ITEMS
    assert all(sum(has(item, "tags", "new") for item in page) >= 2 for page in pages[:3])


def test_an_offset_is_any_place_of_the_whole_list():
    model, rules = fitted_model("fasthnbf"), {"at_most": {"brand": 3}}
    assert model.recommend(USERS[0], 4, offset=3, **rules) == model.recommend(USERS[0], 7, **rules)[3:]
    assert model.trending(days=30, n=2, offset=1) == model.trending(days=30, n=3)[1:]
    assert len(model.recommend(USERS[0], offset=2**63)) == 0


@pytest.mark.parametrize(
    ("rules", "phrase"),
    [
        ({"at_least": {"brand": 2}}, "takes a mapping such as"),
        ({"at_least": {"brand": {"acme": 11}}}, "reserves 11 places"),
        ({"at_least": {"brand": {"acme": 1.5}}}, "whole number"),
        ({"at_least": {"brand": {"acme": 1}}, "offset": 3}, "multiple of"),
        ({"at_least": {"brand": {"acme": 1}}, "offset": 10**5}, "at most 1,000 pages"),
        ({"boost": {"colour": {"red": 2}}}, "names the column 'colour'"),
        ({"boost": {"brand": {"acme": 0}}}, "positive, finite"),
        ({"where": {"brand": {"none": "acme"}}}, "takes any, all, not"),
        ({"offset": -1}, "offset must be"),
    ],
)
def test_a_mistaken_rule_is_refused(rules, phrase):
    with pytest.raises(TallyrecError, match=phrase):
        fitted_model("fasthnbf").recommend(USERS[0], **rules)


@settings(seeded, max_examples=100)
@given(st.lists(st.sampled_from([-2, -1, 0, 1, 2]), min_size=60, max_size=60), boosts(ITEMS), LENGTHS)
def test_a_boost_raises_zero_and_negative_scores_too(scores, boost, n):
    row = np.array([scores], np.float32)
    factors = np.array([(boost or {}).get(item, 1) for item in range(60)], np.float64)
    lists = Rules(boosts=factors).best_of_rows(lambda _: row, n, Pairs.empty(1, 60))
    expected = greedy(None, dict(enumerate(scores)), n, boost=boost)
    assert list(zip(lists.items[0], lists.scores[0], strict=True)) == expected


def test_a_cap_reaches_past_any_number_of_items_of_one_group():
    n_items = 50_000
    groups = np.zeros(n_items, np.int32)
    groups[-3:] = 1, 2, 3
    caps = Caps(np.arange(n_items + 1)[None], groups, np.full(4, 2, np.int32))
    row = -np.arange(n_items, dtype=np.float32)[None]
    lists = Rules(caps=caps).best_of_rows(lambda _: row, 6, Pairs.empty(1, n_items))
    assert lists.items.tolist() == [[0, 1, n_items - 3, n_items - 2, n_items - 1, -1]]


@pytest.mark.parametrize("kind", ["fasthnbf", "auto"])
def test_small_blocks_change_nothing(kind, monkeypatch):
    rules = {"at_most": {"brand": 1, "tags": 2}, "deny": {user: ITEMS[user % 3 :: 3] for user in USERS[::2]}}
    whole = fitted_model(kind).recommend(**rules)
    monkeypatch.setattr(rules_module, "_BLOCK_SCORES", 1)
    monkeypatch.setattr("tallyrec.query.fitted._BLOCK_USERS", 9)
    assert fitted_model(kind).recommend(**rules) == whole
