"""The request of each query, with its parameters and its documentation."""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Annotated

from tallyrec.query.list_requests import (
    AudienceRequest,
    Context,
    ItemListRequest,
    Length,
    PersonalListRequest,
)
from tallyrec.query.request import About, Cost, Kind, Request, Result, answered_by

if TYPE_CHECKING:
    from collections.abc import Iterable

    import numpy as np
    from distributed import Client

    from tallyrec.data.table import Table  # noqa: F401 (named in the base classes)
    from tallyrec.data.vocabulary import Id, Ids
    from tallyrec.query.arguments import CandidatesLike, HistoryLike, Where

PairedUsers = Annotated["Ids", About(Kind.IDS, "The user of each pair, or one for all the items.")]
PairedItems = Annotated["Ids", About(Kind.IDS, "The item of each pair, or one for all the users.")]


@dataclass(frozen=True, eq=False)
class Recommend(PersonalListRequest):
    """List each user's best items.

    The columns are ``user``, ``item``, ``rank`` and ``score``. A model whose scores are probabilities adds
    ``probability``.

    Examples
    --------
    >>> model.recommend(["cy", "di"], n=1)["item"].tolist()
    ['cups', 'filters']
    """

    command = "recommend"
    route = "/recommend"
    owner = "user"
    cost = Cost.ONE_LIST
    answer = answered_by("recommending:recommend")

    users: Annotated["Ids | None", About(Kind.USERS, "Whose lists to make.")] = None
    n: Length = 10
    _: KW_ONLY
    cold_start: Annotated[
        bool, About(Kind.FLAG, "Give unknown users the most popular items, marked as such, not an error.")
    ] = False
    candidates: Annotated[
        "CandidatesLike | None",
        About(
            Kind.CANDIDATES,
            "Rank only each user's own candidates. Name no users to rank for all who have any.",
        ),
    ] = None
    visit: Annotated[
        "HistoryLike",
        About(
            Kind.HISTORY,
            "Events since the fit, which join the user's history for this call and count as seen. "
            "If they name their users, you need not.",
        ),
    ] = None
    interval: Annotated[
        float | None,
        About(
            Kind.NUMBER, "Add each pair's expected count, with its credible interval at a level such as 0.95."
        ),
    ] = None
    client: Annotated["Client | None", About(Kind.CLIENT, "Each worker ranks for a share of the users.")] = (
        None
    )


@dataclass(frozen=True, eq=False)
class RecommendFor(PersonalListRequest):
    """List the best items for someone known only by their history. The model does not change.

    Unknown items are left out with a warning. Whoever has no other gets the most popular items, marked in
    the column ``cold_start``.

    Examples
    --------
    >>> model.recommend_for({"beans": 3, "mill": 1}, n=1)["item"].tolist()
    ['filters']
    """

    command = "recommend"
    route = "/recommend"
    owner = "user"
    cost = Cost.ONE_LIST
    implied = ("cold_start",)
    answer = answered_by("recommending:recommend_for")

    history: Annotated[
        "HistoryLike", About(Kind.HISTORY, "All the items of someone who is not in the model.")
    ]
    n: Length = 10


@dataclass(frozen=True, eq=False)
class RecommendNext(ItemListRequest):
    """List what comes next in a visit, for known users and for strangers.

    The columns are ``user``, ``item``, ``rank`` and ``score``. AutoPF adds ``probability``: the chance that
    the item is among the visit's next ten, given that the visit goes on. Without a visit, the list is for the
    start of the user's next one. Any other model lists new items by taste. Someone of whom nothing is known
    gets what is popular, marked in the column ``cold_start``.

    Examples
    --------
    >>> model.recommend_next(visit=["beans", "mill"], n=1)["item"].tolist()
    ['filters']
    """

    command = "next"
    route = "/next"
    owner = "user"
    takes_strangers = True
    answer = answered_by("next_items:recommend_next")

    users: Annotated["Ids | None", About(Kind.USERS, "Whose lists to make. Unknown users are welcome.")] = (
        None
    )
    n: Length = 10
    _: KW_ONLY
    visit: Annotated[
        "HistoryLike",
        About(
            Kind.HISTORY,
            "The visit so far, oldest first. Its items are never listed. For a stranger, or if it names its "
            "users, name none.",
        ),
    ] = None


@dataclass(frozen=True, eq=False)
class Together(ItemListRequest):
    """List what is taken in one basket with an item, or with a cart of several.

    The columns are ``query``, ``item``, ``rank``, ``score``, ``baskets``, ``confidence`` and ``lift``.
    ``baskets`` counts those that hold both the query and the item, and ``confidence`` is their share of the
    query's. ``lift`` is the confidence over the item's share of all baskets. In a cart's list, a row's query
    is the cart's item that raised it most.

    Examples
    --------
    >>> orders = {"order": [1, 1, 2, 2, 3], "item": ["tea", "pot", "tea", "pot", "tea"]}
    >>> shop = tallyrec.HPF(n_factors=2).fit(tallyrec.Table(orders))
    >>> row = shop.together("tea")[0]
    >>> str(row["item"]), int(row["baskets"])
    ('pot', 2)
    """

    command = "together"
    route = "/together"
    owner = "query"
    answer = answered_by("counting:together")

    items: Annotated["Ids | None", About(Kind.CART, "An item, or the items of a cart.")] = None
    n: Length = 10
    _: KW_ONLY
    each: Annotated[bool, About(Kind.FLAG, "Give each of the items a list of its own.")] = False


@dataclass(frozen=True, eq=False)
class Trending(ItemListRequest):
    """List the items that most people took lately, or those that rise fastest.

    The columns are ``item``, ``rank`` and ``score``. The score is the item's number of people in the window,
    which ends at the log's present.

    Examples
    --------
    >>> model.trending(days=30, n=1)["score"].tolist()
    [3.0]
    """

    command = "trending"
    route = "/trending"
    answer = answered_by("counting:trending")

    days: Annotated[float | None, About(Kind.NUMBER, "The length of the window: 7 days by default.")] = None
    n: Length = 10
    _: KW_ONLY
    hours: Annotated[float | None, About(Kind.NUMBER, "The length of the window, in place of days.")] = None
    rising: Annotated[
        bool,
        About(
            Kind.FLAG,
            "Score by the rise over the four windows before, in standard deviations.",
        ),
    ] = False


@dataclass(frozen=True, eq=False)
class Audience(AudienceRequest):
    """List each item's best users.

    The columns are ``item``, ``user``, ``rank`` and ``score``. A model whose scores are probabilities adds
    ``probability``. A call scores every user once, so ask for many items together.

    A mapping in place of the items is a condition on the item table, as in ``where``. The items that meet it
    get one list between them. A probability is then that of taking any of them, and any other score is a sum.

    Examples
    --------
    >>> model.audience("pot", n=1, keep_seen=False)["user"].tolist()
    ['ana']
    """

    answer = answered_by("audience:audience")

    items: Annotated["Ids | Where | None", About(Kind.ITEMS, "Whose audiences to list.")]
    n: Length = 10


@dataclass(frozen=True, eq=False)
class GroupAudience(AudienceRequest):
    """List the users who are likeliest to take any item of a group."""

    answer = answered_by("audience:group_audience")

    group: Annotated["Where", About(Kind.WHERE, "The values that the group's items have in the item table.")]
    n: Length = 10


@dataclass(frozen=True, eq=False)
class SimilarItems(ItemListRequest):
    """List the items most like each item.

    The columns are ``query``, ``item``, ``rank`` and ``score``. Scores run from 0 to 1. With an item table,
    half of a score comes from the categories, tags and words that the two items share.

    Examples
    --------
    >>> sorted(model.similar_items("tea", n=2)["item"])
    ['cups', 'pot']
    """

    command = "similar"
    route = "/similar"
    owner = "query"
    cost = Cost.ONE_LIST
    answer = answered_by("inspection:similar_items")

    items: Annotated["Ids | None", About(Kind.ITEMS, "Whose neighbours to list.")] = None
    n: Length = 10
    _: KW_ONLY
    same: Annotated[
        "str | Iterable[str] | None",
        About(
            Kind.COLUMNS,
            "List only items that share a value with the item, in this column of the item table.",
        ),
    ] = None


@dataclass(frozen=True, eq=False)
class SimilarUsers(Request["Table"]):
    """List the users most like each user.

    The columns are ``query``, ``user``, ``rank`` and ``score``. Scores run from 0 to 1.

    Examples
    --------
    >>> sorted(model.similar_users("ana", n=2)["user"])
    ['bo', 'cy']
    """

    command = "similar"
    owner = "query"
    entry = "user"
    answer = answered_by("inspection:similar_users")

    users: Annotated["Ids | None", About(Kind.USERS, "Whose neighbours to list.")] = None
    n: Length = 10


@dataclass(frozen=True, eq=False)
class Predict(Request["np.ndarray"]):
    """Give the score of each pair. A score ranks items, and forecasts no count.

    Examples
    --------
    >>> pot, mill = model.predict("ana", ["pot", "mill"])
    >>> bool(pot > mill)
    True
    """

    route = "/predict"
    answer = answered_by("inspection:predict")

    users: PairedUsers
    items: PairedItems
    _: KW_ONLY
    probability: Annotated[
        bool, About(Kind.FLAG, "Give probabilities, which not every model has. Each says what its own mean.")
    ] = False
    context: Context = None

    def returned(self, result: Result) -> "np.ndarray":
        return result.table["probability" if self.probability else "score"]


@dataclass(frozen=True, eq=False)
class PredictInterval(Request["Table"]):
    """Give each pair's expected count and its credible interval, from a variational model.

    The columns are ``user``, ``item``, ``score``, ``low``, ``high`` and ``expected``. The interval is of
    ``expected``: the pair's mean count in another log like the training one. The first call draws from the
    posterior, which takes a few times as long as the fit.

    Examples
    --------
    >>> row = model.predict_interval("ana", "pot")[0]
    >>> bool(row["low"] < row["expected"] < row["high"])
    True
    """

    COLUMNS = ("low", "high", "expected")  # that a list gains

    route = "/predict"
    answer = answered_by("inspection:predict_interval")

    users: PairedUsers
    items: PairedItems
    _: KW_ONLY
    interval: Annotated[
        float, About(Kind.NUMBER, "The share of the posterior that lies between low and high, such as 0.95.")
    ] = 0.95


@dataclass(frozen=True, eq=False)
class Explain(Request["Table"]):
    """Split one score into the contributions of the user's items, largest first, and last the prior's.

    The contributions add up to the score. A model that has more to it than taste adds rows such as
    ``(trend)`` before the prior's, and a column ``part`` that gives each row's kind. Its contributions may be
    negative.

    With a ``visit``, the score is the probability of `recommend_next`. The visit's items then have a row for
    each signal through which they raised it.

    Examples
    --------
    >>> model.explain("ana", "pot")["item"].tolist()
    ['tea', 'cups', '(prior)']
    """

    route = "/explain"
    answer = answered_by("inspection:explain")

    user: Annotated["Id | HistoryLike", About(Kind.USER_OR_HISTORY, "Whose score to explain.")]
    item: Annotated["Ids", About(Kind.ITEM, "The item whose score to explain.")]
    _: KW_ONLY
    visit: Annotated[
        "HistoryLike",
        About(
            Kind.HISTORY,
            "Explain what comes next in this visit, which may be empty. A stranger's needs no user.",
        ),
    ] = None


@dataclass(frozen=True, eq=False)
class TopItems(Request["Table"]):
    """List each factor's largest items, scored by their share of it.

    The largest factor is number 1. A model of several chains shows the first chain's factors.

    Examples
    --------
    >>> sorted(model.top_items(1)["item"])
    ['beans', 'tea']
    """

    owner = "factor"
    answer = answered_by("inspection:top_items")

    n: Length = 10
