"""How a query is declared: one `Request` in, one `Result` out.

The library's method, the command and the routes of a query are all made from its request class. The command
line reads those to print its help, so this module loads no numerical library.
"""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from pkgutil import resolve_name
from types import MappingProxyType
from typing import TYPE_CHECKING, ClassVar, Generic, NamedTuple, TypeVar, cast

from tallyrec.errors import SettingsError
from tallyrec.messages import option

if TYPE_CHECKING:
    from tallyrec.data.table import Table
    from tallyrec.query.fitted import Fitted

Returned = TypeVar("Returned", covariant=True)

REQUIRED = inspect.Parameter.empty  # as a parameter's default


class Kind(Enum):
    """What a parameter holds. Each entry point knows how its own users write each kind."""

    USERS = auto()  # that get a list each, or None for all
    ITEMS = auto()  # the same
    CART = auto()  # items that get one list between them, or None for a list for every item
    ITEM = auto()
    USER_OR_HISTORY = auto()
    IDS = auto()
    ID = auto()
    LENGTH = auto()
    OFFSET = auto()
    NUMBER = auto()
    FLAG = auto()
    HISTORY = auto()
    CANDIDATES = auto()
    FILTER = auto()
    WHERE = auto()
    AT_MOST = auto()
    AT_LEAST = auto()
    COLUMNS = auto()
    BOOST = auto()
    CLIENT = auto()


OWNER_NOUNS = {Kind.USERS: "user", Kind.ITEMS: "item", Kind.CART: "item"}


class Cost(Enum):
    """How much work one list or row of a query takes, which decides where and in what pieces it runs."""

    ONE_LIST = auto()  # as much as a user's recommendations
    ORDINARY = auto()
    ALL_USERS = auto()  # a pass over all the users, which many lists can share


class About(NamedTuple):
    """The annotation that makes a field of a request a parameter.

    ``text`` must suit every entry point. In it, ``{entry}`` stands for what the lists hold.
    """

    kind: Kind
    text: str


class Parameter(NamedTuple):
    """One field of a request class."""

    name: str
    kind: Kind
    text: str
    default: object


class Result(NamedTuple):
    """The answer to a request."""

    table: "Table"
    notices: Sequence[str] = ()  # warnings about the request
    unknown_ids: Sequence[str] = ()  # of its histories and rules, which changed nothing
    cold_starts: int = 0  # how many of the lists are merely the most popular items
    list_ids: Mapping[str, str] = MappingProxyType({})  # of recorded lists, by their owner's id as text


@dataclass(frozen=True, eq=False)
class Request(ABC, Generic[Returned]):
    """A question to a fitted model. A subclass is a dataclass whose fields are annotated with `About`.

    Its name in lower case is that of the method, and its docstring is the method's. Requests may share a
    command or a route. The first is then the usual one, and each other is chosen by its first parameter.
    """

    command: ClassVar[str | None] = None
    route: ClassVar[str | None] = None
    owner: ClassVar[str | None] = None  # the result's column that says whose list a row is in
    entry: ClassVar[str] = "item"  # what the lists hold: "item" or "user"
    cost: ClassVar[Cost] = Cost.ORDINARY
    implied: ClassVar[tuple[str, ...]] = ()  # flags of the usual request that always hold for this one
    takes_strangers: ClassVar[bool] = False  # whether it gives a list even if no owner is named

    @abstractmethod
    def answer(self, fit: "Fitted") -> Result:
        """Check the request against a fit, and answer it."""

    def returned(self, result: Result) -> Returned:
        """What the library's method returns."""
        return cast(Returned, result.table)


AnyRequest = Request[object]


@cache
def parameters_of(request_type: type[AnyRequest]) -> dict[str, Parameter]:
    """A request's parameters by name, in the order of its constructor."""
    found = {}
    for name, declared in inspect.signature(request_type).parameters.items():
        (about,) = declared.annotation.__metadata__
        found[name] = Parameter(
            name, about.kind, about.text.replace("{entry}", request_type.entry), declared.default
        )
    return found


def first_parameter(request_type: type[AnyRequest]) -> Parameter:
    """The parameter that says what a request is about."""
    return next(iter(parameters_of(request_type).values()))


def refuse_others(request_type: type[AnyRequest], given: Iterable[str]) -> None:
    """Refuse a parameter that only another request of the same command or route takes."""
    for name in given:
        if name not in parameters_of(request_type) and name not in request_type.implied:
            raise SettingsError(
                f"{option(name)} does not go with {option(first_parameter(request_type).name)}."
            )


def answered_by(name: str) -> Callable[..., Result]:
    """An `answer` method that calls the function "module:name" of this package, importing it on first use."""
    function = cache(lambda: resolve_name(f"{__package__}.{name}"))
    return lambda request, fit: function()(request, fit)
