"""The parameters that requests for lists share: the rules, the page and the context."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from tallyrec.query.request import About, Cost, Kind, Request

if TYPE_CHECKING:
    from tallyrec.data.table import Table  # noqa: F401 (named in the base class)
    from tallyrec.data.vocabulary import Id
    from tallyrec.query.arguments import AtLeast, AtMost, Boost, FilterLike, Where

Length = Annotated[int, About(Kind.LENGTH, "The greatest length of each list.")]
Context = Annotated[
    "Id | None",
    About(Kind.ID, "Score within this context, if the model has contexts. Without it, scores sum over all."),
]


@dataclass(frozen=True, eq=False, kw_only=True)
class ListRequest(Request["Table"]):
    """A request for ranked lists, with the rules that suit lists of items and of users alike."""

    allow: Annotated["FilterLike | None", About(Kind.FILTER, "List only these {entry}s.")] = None
    deny: Annotated["FilterLike | None", About(Kind.FILTER, "Never list these {entry}s.")] = None
    boost: Annotated[
        "Boost | None",
        About(
            Kind.BOOST,
            "Order some {entry}s as if their scores were multiplied by a factor. No score changes.",
        ),
    ] = None
    where: Annotated[
        "Where | None", About(Kind.WHERE, "List only {entry}s that have these values in the {entry} table.")
    ] = None
    offset: Annotated[int, About(Kind.OFFSET, "Skip this many places of each list, for a later page.")] = 0


@dataclass(frozen=True, eq=False, kw_only=True)
class ItemListRequest(ListRequest):
    """A request for lists of items, with the rules that count their values in the item table."""

    at_most: Annotated[
        "AtMost | None",
        About(Kind.AT_MOST, "For columns of the item table, how many items of one list may share a value."),
    ] = None
    at_least: Annotated[
        "AtLeast | None",
        About(Kind.AT_LEAST, "For values in the item table, how many places of each page to reserve."),
    ] = None


@dataclass(frozen=True, eq=False, kw_only=True)
class PersonalListRequest(ItemListRequest):
    """A request for people's lists of items. An item that they have in any context counts as seen."""

    keep_seen: Annotated[bool, About(Kind.FLAG, "Let the items that the user already has compete.")] = False
    only_seen: Annotated[
        bool, About(Kind.FLAG, 'Rank only the items that the user already has, for a "buy again" list.')
    ] = False
    context: Context = None


@dataclass(frozen=True, eq=False, kw_only=True)
class AudienceRequest(ListRequest):
    """A request for lists of users."""

    command = "audience"
    route = "/audience"
    owner = "item"
    entry = "user"
    cost = Cost.ALL_USERS

    keep_seen: Annotated[bool, About(Kind.FLAG, "Let the users who already have the item compete.")] = True
    only_seen: Annotated[bool, About(Kind.FLAG, "Rank only the users who already have the item.")] = False
    context: Context = None
