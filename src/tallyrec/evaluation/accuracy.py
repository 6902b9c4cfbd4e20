"""Ranking accuracy on held-out data. docs/evaluation.md defines each metric."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.errors import SettingsError
from tallyrec.evaluation.given_lists import GivenLists, whole_test_set
from tallyrec.evaluation.holdout import HoldOut, line_up
from tallyrec.evaluation.new_items import listable
from tallyrec.evaluation.rankers import ModelRanker, Ranker, filtered
from tallyrec.io.inputs import DataLike, as_interactions, as_more_of
from tallyrec.io.ranked_lists import read_ranked_lists
from tallyrec.io.types import TableLike
from tallyrec.messages import option
from tallyrec.models.base import AnyModel, Model
from tallyrec.numerics.threads import spans
from tallyrec.query.fitted import fitted
from tallyrec.query.rules import Seen
from tallyrec.settings import flag, seed_number, whole
from tallyrec.training.metrics import listed_items, per_user_metrics

_BLOCK_ENTRIES = 2**20  # list entries scored at once, which bounds memory


@dataclass(frozen=True, eq=False)
class Accuracy:
    """One ranker's results on a hold-out, under keys such as ``"ndcg@10"``."""

    per_user: dict[str, np.ndarray]
    overall: dict[str, float]  # the means over users, and coverage
    lists: np.ndarray | None = None  # (users, places): columns of the hold-out or -1, if they were kept


def evaluate(
    model: AnyModel | Ranker | TableLike,
    test: DataLike,
    k: int | Iterable[int] = 10,
    *,
    graded: bool = False,
    drop_seen: bool = False,
    seed: int = 0,
    repeats: bool = False,
    train: DataLike | None = None,
) -> dict[str, float]:
    """Score a fitted model's top-k lists, or another system's, against held-out interactions.

    Parameters
    ----------
    model
        A model fitted on the training side alone. Or lists, as a `Table`, a frame or a file with a user and
        an item in each row, ordered by a column ``rank``, or else ``score``, or else as listed.
    test
        Anything that ``fit`` takes. If none of its users is in the training data, as after a split by
        user, each is folded in from 80% of their pairs and scored on the rest. If the model knows its items
        only by their features, as after a split by item, they are ranked among themselves. If it has a goal,
        only those events count.
    k
        The length of the lists, or several lengths.
    graded
        Use the test values as nDCG's gains, in place of 1. A low rating is then a hit too, as in Kuo and
        Chen's protocol. Otherwise it is no hit for any model.
    drop_seen
        Leave out test pairs that are also in the training data, instead of refusing them.
    seed
        Chooses the pairs that held-out users are scored on.
    repeats
        Let the lists keep the items that a user had in training, and count test pairs that repeat them.
    train
        With lists, the data that they were made from. They are then judged on the same users and pairs as a
        model of that data. Without it, every test user is judged on every test pair.

    Returns
    -------
    dict
        For each k, ``"precision@k"``, ``"recall@k"``, ``"ndcg@k"``, ``"map@k"``, ``"mrr@k"``,
        ``"hit_rate@k"`` and ``"coverage@k"``, all between 0 and 1. Then the counts ``"judged_users"``,
        ``"unknown_users"``, who could not be judged, and ``"unknown_items"``, which training never saw.
        Lists also get ``"missing_lists"``, which score 0, ``"short_lists"``, ``"unused_lists"``, and the
        ``"duplicate_entries"``, ``"unknown_entries"`` and ``"seen_entries"`` that count as misses.

    Examples
    --------
    >>> train, test = tallyrec.split(log)
    >>> scores = tallyrec.evaluate(tallyrec.FastHNBF(n_factors=2).fit(train), test, k=3)
    >>> list(scores)[:3]
    ['precision@3', 'recall@3', 'ndcg@3']
    >>> train, test = tallyrec.split(log, by="time", at="2024-01-13")
    >>> lists = tallyrec.Table({"user": ["bo", "cy"], "item": ["pot", "pot"]})
    >>> scores = tallyrec.evaluate(lists, test, k=1, train=train)
    >>> scores["precision@1"], scores["judged_users"], scores["missing_lists"]
    (0.5, 4, 2)
    """
    lengths = list_lengths(k)
    seed = seed_number("seed", seed)
    repeats = bool(flag("repeats", repeats))
    lined_up = partial(line_up, drop_seen=drop_seen, repeats=repeats, seed=seed, graded=graded)
    if isinstance(model, str | os.PathLike) or hasattr(model, "columns"):
        entries = read_ranked_lists(cast(TableLike, model))
        if train is not None:
            data = as_interactions(train)
            hold_out = lined_up(data, as_more_of(data, test), allow_unknown_items=True)
        elif drop_seen:
            raise SettingsError(
                f"{option('drop_seen', True)} needs {option('train')}, to know what was seen."
            )
        else:
            hold_out = whole_test_set(as_interactions(test), graded)
        lists = GivenLists(entries, hold_out, lengths[-1])
        return judge(lists, hold_out, lengths, graded).overall | hold_out.counts() | lists.faults

    if not isinstance(model, Model | Ranker):
        raise SettingsError(f"evaluate takes a fitted model first, or lists, not {type(model).__name__}.")
    known = fitted(model).data if isinstance(model, Model) else model.data
    if train is not None:
        raise SettingsError(f"A model knows its training data. {option('train')} goes with a table of lists.")
    goal = fitted(model).goal if isinstance(model, Model) else None
    hold_out = lined_up(known, as_more_of(known, test), goal=goal)
    return judge(model, hold_out, lengths, graded).overall | hold_out.counts()


def list_lengths(k: int | Iterable[int]) -> list[int]:
    """The distinct lengths that ``k`` asks for, ascending."""
    lengths = list(k) if isinstance(k, Iterable) else [k]
    if not lengths:
        raise SettingsError(f"k must be a whole number of at least 1, or several, not {k!r}.")
    return sorted({whole(1, 2**63 - 1)("k", length) for length in lengths})


def judge(
    ranker: Ranker | AnyModel,
    hold_out: HoldOut,
    lengths: list[int],
    graded: bool = False,
    keep_lists: bool = False,
) -> Accuracy:
    """Score the lists of a ranker or a fitted model at each of the ``lengths``, ranking only once."""
    new_items = hold_out.new_items
    if isinstance(ranker, Model):
        state = fitted(ranker)
        if hold_out.had is not None or state.goal is not None:
            state = replace(state, given_had=hold_out.numbered_as(state.data, hold_out.seen_pairs))
        ranker = ModelRanker(state, None if new_items is None else listable(state.data, new_items))
    n_columns = hold_out.relevant.n_items
    blocks: dict[int, dict[str, list[np.ndarray]]] = {k: defaultdict(list) for k in lengths}
    listed = {k: np.zeros(n_columns, bool) for k in lengths}
    kept: list[np.ndarray] = []
    for top, relevant in _ranked_blocks(ranker, hold_out, min(max(lengths), n_columns)):
        kept += [top[:, : max(lengths)].astype(np.int32)] if keep_lists else []
        for k in lengths:
            metrics = per_user_metrics(top[:, :k], relevant, graded)
            metrics["precision"] *= min(1, top.shape[1] / k)  # ranks past the whole catalogue are misses too
            for name, values in metrics.items():
                blocks[k][f"{name}@{k}"].append(values)
            listed[k] |= listed_items(top[:, :k], n_columns)

    catalogue = np.arange(hold_out.train.n_items) if new_items is None else hold_out.columns(new_items)
    per_user = {}
    overall = {}
    for k in lengths:
        for key, values_by_block in blocks[k].items():
            per_user[key] = np.concatenate(values_by_block)
            overall[key] = float(per_user[key].mean())
        overall[f"coverage@{k}"] = float(listed[k][catalogue].mean())
    return Accuracy(per_user, overall, np.concatenate(kept) if keep_lists else None)


def _ranked_blocks(ranker: Ranker, hold_out: HoldOut, n: int) -> Iterator[tuple[np.ndarray, Pairs]]:
    """For each block of the judged users, lists of at least n places and the test pairs, numbered alike."""
    columns = None
    if ranker.data.items is not hold_out.train.items:  # a fit may add items that have only features
        columns = np.append(hold_out.columns(ranker.data.items), -1)  # the last serves empty places
    for first, stop in spans(hold_out.relevant.n_users, max(1, _BLOCK_ENTRIES // n)):
        block = hold_out.take(np.arange(first, stop))
        top = _top(ranker, block, n)
        top = np.pad(top, [(0, 0), (0, max(0, n - top.shape[1]))], constant_values=-1)
        yield top if columns is None else columns[top], block.relevant


def _top(ranker: Ranker, hold_out: HoldOut, n: int) -> np.ndarray:
    """A ranker's lists. Under a goal, one that takes any event for seen ranks them all, and is filtered."""
    batch, seen = hold_out.batch(ranker.data), hold_out.target.seen
    is_direct = hold_out.had is None or batch.users is None or isinstance(ranker, ModelRanker | GivenLists)
    if is_direct or seen is Seen.KEEP:
        return ranker.rank(batch, n, seen).items
    had = hold_out.seen_pairs.take(hold_out.users)
    if seen is Seen.ONLY:
        top = ranker.rank(batch, max(1, int(batch.histories.user_degrees().max())), seen).items
    else:
        top = ranker.rank(batch, n + int(had.user_degrees().max()), Seen.KEEP).items
    return filtered(top, had, seen is Seen.ONLY)[:, :n]
