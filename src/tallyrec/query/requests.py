"""From the rules as a caller gives them, by ids and column names, to `Rules`."""

import logging
import math
from collections.abc import Collection, Iterable, Mapping, Sized
from decimal import Decimal
from itertools import chain, islice
from numbers import Real
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.events import sum_pairs
from tallyrec.data.pairs import Pairs
from tallyrec.data.vocabulary import Ids, Vocabulary, id_text
from tallyrec.errors import DataError, SettingsError
from tallyrec.io.columns import NEWCOMER
from tallyrec.io.interactions import Interactions
from tallyrec.io.types import Frame
from tallyrec.messages import counted, listed, option, shown
from tallyrec.query.conditions import AtMost, Where, caps_of, matching
from tallyrec.query.ids import filter_indices, find, id_list, refuse_file
from tallyrec.query.own_nodes import denying_own
from tallyrec.query.rules import NO_RULES, PerList, Rules
from tallyrec.query.unknown import note_unknown

logger = logging.getLogger(__name__)

FilterLike: TypeAlias = Ids | Mapping[Any, Ids] | Frame | Interactions
"""Ids for every list, or a mapping or a table that gives each list its own."""

Boost: TypeAlias = Mapping[Any, float]
"""A positive factor for each of some ids."""

_MAX_EXAMINED = 1000  # of the fields or tags in a mapping's values, for whether they are ids
_MAX_BOOST = 1e100  # past any ratio of two float32 scores, so a larger one orders alike


class ListIds(NamedTuple):
    """Whose lists are asked for, and what they are lists of."""

    owner: str  # the result's column of owners: "user", "query" or "item"
    owners: np.ndarray  # the id of each list's owner
    known_owners: Vocabulary | None  # the model's ids of that kind, unless the owners are from outside
    entries: Vocabulary

    @property
    def entry(self) -> str:
        return "user" if self.owner == "item" else "item"

    def own_nodes(self) -> np.ndarray:
        """In a graph, each owner's index among the entries, or -1."""
        is_nameless = self.known_owners is None and self.owners.tolist() == [NEWCOMER]
        return np.array([-1]) if is_nameless else self.entries.indices(self.owners)

    def are_owners(self, ids: list[object]) -> np.ndarray:
        """Mark the ids that have a list in this call, or could have one in another."""
        marks = np.zeros(len(ids), bool) if self.known_owners is None else self.known_owners.indices(ids) >= 0
        return marks if marks.all() else marks | (Vocabulary.of(self.owners).indices(ids) >= 0)


def rules_of(
    data: Dataset,
    list_ids: ListIds,
    allow: FilterLike | None,
    deny: FilterLike | None,
    where: Where | None = None,
    at_most: AtMost | None = None,
    boost: Boost | None = None,
) -> Rules:
    """Check a request's rules, and line them up with its lists."""
    if allow is None and deny is None and where is None and at_most is None and boost is None:
        return _for_graph(NO_RULES, data, list_ids)
    passes = None if where is None else matching(data, where)
    own: dict[str, PerList] = {}
    for keyword, given in (("allow", allow), ("deny", deny)):
        if given is None:
            continue
        chosen = _filter(list_ids, keyword, given)
        if isinstance(chosen, PerList):
            own[keyword] = chosen
        else:
            kept = np.full(
                len(list_ids.entries) + 1, keyword == "deny"
            )  # unknown ids land in the extra place
            kept[chosen] = keyword == "allow"
            passes = kept[:-1] if passes is None else passes & kept[:-1]
    caps = None if at_most is None else caps_of(data, at_most)
    boosts = None if boost is None else _boosts(list_ids, boost)
    return _for_graph(Rules(passes, own.get("allow"), own.get("deny"), caps, boosts), data, list_ids)


def _for_graph(rules: Rules, data: Dataset, list_ids: ListIds) -> Rules:
    return denying_own(rules, list_ids.own_nodes(), data.n_items) if data.is_graph else rules


def _filter(list_ids: ListIds, keyword: str, given: FilterLike) -> np.ndarray | PerList:
    """The indices that hold for all lists, or each list's own."""
    if isinstance(given, Mapping):
        if not _stands_for_its_keys(list_ids, keyword, given):
            return _own_of_mapping(list_ids, keyword, given)
        given = list(given)
    elif isinstance(given, Interactions):
        return _own_of_log(list_ids, keyword, given)
    elif len(getattr(given, "columns", ())) > 1:
        return _own_of_table(list_ids, keyword, cast(Frame, given))
    refuse_file(list_ids.entries, given)
    return filter_indices(list_ids.entries, id_list(cast(Ids, given)), keyword)


def _stands_for_its_keys(list_ids: ListIds, keyword: str, given: Mapping[object, object]) -> bool:
    """Whether a mapping is of ids to numbers or notes, as a history is, and not of owners to their ids."""
    keys = list(given)
    values = list(given.values())
    if any(isinstance(value, Iterable) and not isinstance(value, str | bytes) for value in values):
        return _is_catalogue(list_ids, keys, values)
    are_owners = list_ids.are_owners(keys)
    are_entries = find(list_ids.entries, id_list(cast(Ids, keys))) >= 0
    name_entries = list_ids.entries.indices(list(map(id_text, values))) >= 0
    if not all(isinstance(value, Real | Decimal | np.bool_) for value in values):
        return bool(are_entries.any() and not (are_owners & name_entries).any())
    doubtful = are_owners & (~are_entries | name_entries)
    if doubtful.any():
        place = int(doubtful.argmax())
        logger.warning(
            "%s is a mapping to numbers, so its keys are taken as ids for every list. "
            "To bind only the list of %s, put its value in a list: [%s].",
            option(keyword),
            shown(keys[place]),
            id_text(values[place]),
        )
    return True


def _is_catalogue(list_ids: ListIds, keys: list[object], values: list[object]) -> bool:
    """Whether the keys are entries, and the values their records or tags, in which no entry is named."""
    collections = [value for value in values if isinstance(value, Collection)]
    contents = [id_text(each) for each in islice(chain.from_iterable(collections), _MAX_EXAMINED)]
    if len(collections) < len(values) or not contents or (list_ids.entries.indices(contents) >= 0).any():
        return False
    are_records = all(isinstance(value, Mapping) for value in values)
    if not are_records and list_ids.are_owners(keys).any():
        return False
    return bool((find(list_ids.entries, id_list(cast(Ids, keys))) >= 0).any())


def _own_of_mapping(list_ids: ListIds, keyword: str, mapping: Mapping[object, Ids | None]) -> PerList:
    """Only the entries of the lists that are asked for are read. None sets no rule, as for a whole call."""
    given = {owner: ids for owner, ids in mapping.items() if ids is not None}
    owners, codes = Vocabulary.encode(list(given))
    if (codes < 0).any():
        raise DataError(f"{option(keyword)} has a blank in the place of an id among its keys.")
    is_asked = np.isin(codes, owners.indices(list_ids.owners))
    lists = [ids for ids, asked in zip(given.values(), is_asked.tolist(), strict=True) if asked]
    for ids in lists:
        refuse_file(list_ids.entries, ids)
    vectors = [id_list(ids) for ids in lists]
    rows = np.repeat(codes[is_asked], [len(ids) for ids in vectors])
    columns = filter_indices(list_ids.entries, id_list([id_ for ids in vectors for id_ in ids]), keyword)
    return _own_items(list_ids, keyword, owners, _known_pairs(rows, columns, len(owners), list_ids))


def _own_of_table(list_ids: ListIds, keyword: str, table: Frame) -> PerList:
    if isinstance(table, Sized) and len(table) == 0:
        n_lists = len(list_ids.owners)
        return PerList(Pairs.empty(n_lists, len(list_ids.entries)), np.zeros(n_lists, bool))
    owner = "query" if list_ids.owner == "query" else None
    try:
        log = Interactions.from_frame(table, user=owner, value="none", time="none", event="none")
    except DataError as error:
        finding = str(error).partition(". ")[0].rstrip(".")  # its remedy names keywords that no query has
        raise DataError(
            f"{option(keyword)} takes one column of ids, such as table[{list_ids.entry!r}], or a table with "
            f"the columns {list_ids.owner} and {list_ids.entry}. {finding}."
        ) from None
    return _own_of_log(list_ids, keyword, log)


def _own_of_log(list_ids: ListIds, keyword: str, log: Interactions) -> PerList:
    owners, entries, pairs = log.users, log.items, log.pairs
    if list_ids.owner == "item":
        owners, entries, pairs = entries, owners, pairs.transposed()
    if entries is not list_ids.entries:
        columns = filter_indices(list_ids.entries, entries.ids, keyword)[pairs.indices]
        pairs = _known_pairs(pairs.pair_users(), columns, len(owners), list_ids)
    return _own_items(list_ids, keyword, owners, pairs)


def _known_pairs(rows: np.ndarray, columns: np.ndarray, n_rows: int, list_ids: ListIds) -> Pairs:
    known = columns >= 0
    ones = np.ones(np.count_nonzero(known), np.float32)
    return sum_pairs(rows[known], columns[known], ones, (n_rows, len(list_ids.entries)))


def _own_items(list_ids: ListIds, keyword: str, owners: Vocabulary, pairs: Pairs) -> PerList:
    """Each list's row of ``pairs``, which has one for each of ``owners``."""
    rows = owners.indices(list_ids.owners)
    is_named = rows >= 0
    if np.count_nonzero(np.bincount(rows[is_named])) < len(owners):
        strangers = owners.ids[~list_ids.are_owners(owners.ids.tolist())].tolist()
        if strangers:
            whose = (
                "history" if list_ids.known_owners is None else "user" if list_ids.owner == "user" else "item"
            )
            logger.warning(
                "%s has %s for no known %s, which changed nothing: %s.",
                option(keyword),
                counted(len(strangers), "list"),
                whose,
                listed(strangers, 5),
            )
    with_empty_row = Pairs(np.append(pairs.indptr, pairs.n_pairs), pairs.indices, pairs.values, pairs.n_items)
    return PerList(with_empty_row.take(np.where(is_named, rows, len(owners))), is_named)


def _boosts(list_ids: ListIds, boost: Boost) -> np.ndarray | None:
    """A factor for each entry, or None if no id is boosted."""
    if getattr(boost, "ndim", None) == 1 and hasattr(boost, "items"):  # a pandas Series, indexed by id
        boost = dict(boost.items())
    if not isinstance(boost, Mapping):
        raise SettingsError(
            f"{option('boost')} takes a mapping of {list_ids.entry} to factor, not {shown(boost)}."
        )
    if not boost:
        return None
    factors = [_checked_factor(id_, factor) for id_, factor in boost.items()]
    ids = id_list(list(boost))
    indices = find(list_ids.entries, ids)
    if indices.min() < 0:
        unknown = ids[indices < 0].tolist()
        note_unknown(unknown)
        count = counted(len(unknown), list_ids.entry)
        logger.warning(
            "%s names %s that the model does not have: %s.", option("boost"), count, listed(unknown, 5)
        )
    boosts = np.ones(len(list_ids.entries) + 1)  # unknown ids land in the extra place
    boosts[indices] = factors
    return boosts[:-1]


def _checked_factor(id_: object, factor: object) -> float:
    if isinstance(factor, Decimal) and factor.is_finite():
        factor = float(factor)
    is_number = isinstance(factor, float | int | Real) and not isinstance(factor, bool)
    if not is_number or not 0 < cast(float, factor) < math.inf:
        found = f"the text {shown(factor)}" if isinstance(factor, str) else shown(factor)
        raise SettingsError(f"The boost of {shown(id_)} must be a positive, finite number, not {found}.")
    exact = factor.item() if isinstance(factor, np.generic) else factor
    return float(max(1 / _MAX_BOOST, min(cast(float, exact), _MAX_BOOST)))
