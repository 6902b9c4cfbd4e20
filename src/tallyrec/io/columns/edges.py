"""Which two columns of an edge list hold the ends of each edge."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise

from tallyrec.errors import DataError, OptionNeededError
from tallyrec.io.columns import contents
from tallyrec.io.columns.matcher import ColumnMatcher
from tallyrec.io.columns.names import EVENT_NAMES, KEY, USUAL_NAMES, normalized_name, roles_named
from tallyrec.io.options import ColumnChoice
from tallyrec.io.roles import ID_ROLES
from tallyrec.messages import option

_NODE = "node|vertex|user|person|author|member|account"
_END = "source|src|from|start|head|sender|follower|target|tgt|dst|dest|destination|to|end|tail|receiver"
_PEER = "friend|neighbou?r|coauthor|recipient|followee|followed"
_PLAIN_END = f"({_END}|{_PEER})({_NODE})?{KEY}?|({_NODE})({_END})?{KEY}?"
_NUMBERED_END = f"({_NODE}|friend|id){KEY}?[12ab]{KEY}?"
# Two names, joined by a space, that differ as item1 and item2 do, or are a pair of usual letters.
_TWINS = r"(\D{3,})1(\D*) \1[2]\2|u v|i j"
_OTHER_NAME = "|".join([*EVENT_NAMES, *USUAL_NAMES["id"], f"edge{KEY}?|type|label"])


def is_edge_header(row: Sequence[str], body: Sequence[Sequence[str]]) -> bool:
    """Whether a row names two ends. ``node1,node2`` is data if ids like these follow it."""
    names = list(map(normalized_name, row))
    ids = {normalized_name(cell) for cells in body for cell in cells}
    ends = [name for name in names if re.fullmatch(f"{_PLAIN_END}|{_NUMBERED_END}", name)]
    if len(ends) >= 2:
        return set(map(_stem, ends)).isdisjoint(map(_stem, ids))
    twins = _twins(names)
    return bool(twins) and not any(_is_like(names[twins[0]], id_) for id_ in ids)


def _stem(name: str) -> str:
    return re.sub(r"\d+", "0", name)


def _twins(names: Sequence[str]) -> list[int]:
    """The positions of two neighbouring names such as ``protein1,protein2``, if there is one such pair."""
    firsts = [at for at, pair in enumerate(pairwise(names)) if re.fullmatch(_TWINS, " ".join(pair))]
    return [firsts[0], firsts[0] + 1] if len(firsts) == 1 else []


def _is_like(twin: str, id_: str) -> bool:
    """Whether an id could be of the same series as a twin, as ``item17`` is of ``item1``."""
    return _stem(id_) == _stem(twin) or (len(twin) == 1 and len(id_) == 1 and id_.isalpha())


class EndMatcher(ColumnMatcher):
    """Finds the ends, and leaves the other roles to `LogMatcher`."""

    def with_ends(self, chosen: Mapping[str, ColumnChoice]) -> dict[str, ColumnChoice]:
        """The caller's choices, with a column for each end that they leave open."""
        open_roles = [role for role in ID_ROLES if chosen.get(role) is None]
        for role, choice in chosen.items():
            with suppress(DataError):  # it may name a folder, and otherwise `LogMatcher` refuses it
                self._assign_chosen({role: choice})
        if not open_roles or len(self._names) < 2:
            return dict(chosen)
        for positions in self._candidates(len(open_roles)):
            if len(positions) == len(open_roles):
                return {**chosen, **dict(zip(open_roles, map(self._choice_of, positions), strict=True))}
        raise OptionNeededError(
            f"{self._origin}: cannot tell which columns are the two ends of an edge.",
            f"Choose with {' and '.join(map(option, open_roles))}. {self._describe_columns()}",
            open_roles,
        )

    def _candidates(self, count: int) -> list[list[int]]:
        """Sets of columns that could be the ends, the surest first."""
        free = self._unassigned()
        if not self._has_header:
            return [[at for at in free if not contents.are_dates(self._cells(at))][:count]]
        others = self._matching(_OTHER_NAME)
        possible = [at for at in free if not {"value", "time"} & roles_named([self._names[at]])]
        unexplained = [at for at in possible if at not in others]
        numbered = [at for at in free if self._names[at].isdecimal()]  # as a frame without names has them
        named = self._matching(f"{_PLAIN_END}|{_NUMBERED_END}")
        twins = [at for at in _twins(list(map(normalized_name, self._names))) if at in possible]
        return [named, unexplained, possible, twins, numbered[:count]]

    def _choice_of(self, position: int) -> ColumnChoice:
        """By name where that is unique, since a number could be another column's name."""
        name = self._names[position]
        return name if self._names.count(name) == 1 else position + 1
