"""The shapes of HTTP requests, made from the parameters of the queries."""

from collections.abc import Mapping, Sequence
from typing import Annotated, ClassVar, NamedTuple, Self, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
    create_model,
    model_validator,
)

from tallyrec.query.declarations import Recommend
from tallyrec.query.request import OWNER_NOUNS, REQUIRED, AnyRequest, Kind, Parameter, parameters_of
from tallyrec.server.limits import (
    MAX_BATCH_ROWS,
    MAX_CART_LENGTH,
    MAX_HISTORY_LENGTH,
    MAX_LIST_LENGTH,
    MAX_RULE_COLUMNS,
)

_MAX_FIELDS = 64

# Each collection stops at its first fault, because a list of all of them could fill the memory.
EntryT = TypeVar("EntryT")
ListOf = Annotated[list[EntryT], Field(fail_fast=True)]
ObjectOf = Annotated[dict[str, EntryT], Field(fail_fast=True)]

Id = StrictStr | StrictInt
Ids = ListOf[Id]
SomeIds = Annotated[Ids, Field(min_length=1, max_length=MAX_LIST_LENGTH)]
Length = Annotated[int, Field(ge=1, le=MAX_LIST_LENGTH)]
Cell = StrictStr | StrictInt | StrictFloat | StrictBool

JSON_KINDS = (Kind.WHERE, Kind.AT_MOST, Kind.AT_LEAST, Kind.BOOST)  # which a query string gives as JSON text


class Shape(BaseModel):
    """Refuses unknown fields, so that a misspelt one is not ignored."""

    model_config = ConfigDict(extra="forbid")
    kinds: ClassVar[Mapping[str, Kind]] = {}  # of the fields that stand for parameters

    @model_validator(mode="before")
    @classmethod
    def _check_field_count(cls, given: object) -> object:
        if isinstance(given, dict) and len(given) > _MAX_FIELDS:
            raise ValueError(f"there are {len(given):,} fields, most of them unknown")
        return given


class HistoryRecord(Shape):
    """One event of a history."""

    item: Id
    count: StrictFloat | None = Field(None, description="By default, that of one ordinary event.")
    rating: StrictFloat | None = Field(None, description="For a model that was fitted to ratings.")
    event: Id | None = Field(
        None, description="Its type, such as view. By default, that of the model's goal."
    )
    time: StrictStr | StrictFloat | None = Field(
        None, description="ISO 8601, or seconds since 1970. Only a model that uses times reads it."
    )


History = (
    Annotated[ObjectOf[StrictFloat], Field(max_length=MAX_HISTORY_LENGTH)]
    | Annotated[ListOf[Id | HistoryRecord], Field(max_length=MAX_HISTORY_LENGTH)]
)

Range = ObjectOf[Cell | None]
Condition = Cell | ListOf[Cell | Range] | ObjectOf[Cell | ListOf[Cell | Range] | Range | None]

_IN_QUERY: dict[Kind, object] = {
    Kind.USERS: str,
    Kind.ITEMS: str,
    Kind.ITEM: str,
    Kind.CART: Annotated[list[str], Field(max_length=MAX_CART_LENGTH)],
    Kind.USER_OR_HISTORY: str,
    Kind.ID: Id,
    Kind.LENGTH: Length,
    Kind.OFFSET: Annotated[int, Field(ge=0, le=MAX_LIST_LENGTH)],
    Kind.NUMBER: float,
    Kind.FLAG: bool,
    Kind.FILTER: list[str],
    Kind.WHERE: Annotated[ObjectOf[Condition], Field(max_length=MAX_RULE_COLUMNS)],
    Kind.AT_MOST: Annotated[ObjectOf[StrictInt], Field(max_length=MAX_RULE_COLUMNS)],
    Kind.AT_LEAST: Annotated[ObjectOf[ObjectOf[StrictInt]], Field(max_length=MAX_RULE_COLUMNS)],
    Kind.COLUMNS: Annotated[list[str], Field(max_length=MAX_RULE_COLUMNS)],
    Kind.BOOST: ObjectOf[StrictFloat | ObjectOf[StrictFloat]],
}
_IN_BODY = {kind: Id if type_ is str else type_ for kind, type_ in _IN_QUERY.items()} | {
    Kind.IDS: SomeIds,
    Kind.FILTER: Ids,
    Kind.CART: Id | Annotated[Ids, Field(min_length=1, max_length=MAX_CART_LENGTH)],
    Kind.COLUMNS: StrictStr | Annotated[ListOf[StrictStr], Field(max_length=MAX_RULE_COLUMNS)],
    Kind.HISTORY: History,
}
_FORMS = {
    Kind.WHERE: "For each column a value, a list of values, or an object with any, all, not, min or max.",
    Kind.AT_LEAST: "For each column, an object of values and numbers.",
    Kind.BOOST: "An object of ids and factors. A column's name takes an object of values and factors.",
    Kind.HISTORY: "An object of items and counts, or a list of items or of records.",
}


class _Field(NamedTuple):
    type: object
    kind: Kind
    text: str
    default: object


def field_name(parameter: Parameter) -> str:
    """What a parameter is called over HTTP, where a route gives the list of one owner."""
    return OWNER_NOUNS.get(parameter.kind, parameter.name)


def shape_of(name: str, request_types: Sequence[type[AnyRequest]], method: str) -> type[Shape] | None:
    """The shape of the query string or body that asks any of these requests. None if it cannot hold one."""
    usual, *others = (_fields_of(request_type, method) for request_type in request_types)
    if usual is None:
        return None
    for other in filter(None, others):
        usual = {key: field if key in other else _optional(field) for key, field in usual.items()}
        usual |= {key: field._replace(default=None) for key, field in other.items() if key not in usual}
    return _shape(name + ("Body" if method == "POST" else "Query"), usual, Shape)


def _fields_of(request_type: type[AnyRequest], method: str) -> dict[str, _Field] | None:
    types = _IN_BODY if method == "POST" else _IN_QUERY
    fields = {}
    for parameter in parameters_of(request_type).values():
        name, kind, text, default = parameter
        if kind is Kind.FLAG and name == "each":  # a route gives one list
            continue
        if kind in types:
            is_required = kind in OWNER_NOUNS and not request_type.takes_strangers
            fields[field_name(parameter)] = _Field(
                types[kind], kind, text, REQUIRED if is_required else default
            )
        elif default is REQUIRED:
            return None
        if kind is Kind.USER_OR_HISTORY and method == "POST":
            fields[name] = _optional(fields[name])
            fields["history"] = _Field(History, Kind.HISTORY, "In place of a user.", None)
    return fields


def _optional(field: _Field) -> _Field:
    return field._replace(default=None) if field.default is REQUIRED else field


def _shape(name: str, fields: Mapping[str, _Field], base: type[Shape]) -> type[Shape]:
    definitions = {
        key: (
            type_ | None if default is None else type_,  # type: ignore[operator]
            Field(
                ... if default is REQUIRED else default, description=f"{text} {_FORMS.get(kind, '')}".strip()
            ),
        )
        for key, (type_, kind, text, default) in fields.items()
    }
    shape: type[Shape] = create_model(name, __base__=base, **definitions)  # type: ignore[call-overload]
    shape.kinds = {key: field.kind for key, field in fields.items()}
    return shape


class _Batch(Shape):
    users: SomeIds
    n: Length = 10
    offset: Annotated[int, Field(ge=0, le=MAX_LIST_LENGTH)] = 0
    allow: Ids | ObjectOf[Ids] | None = Field(None, description="Items to keep to, for all or for each user.")
    deny: Ids | ObjectOf[Ids] | None = Field(
        None, description="Items to leave out, for all or for each user."
    )

    @model_validator(mode="after")
    def _check_row_count(self) -> Self:
        if len(self.users) * (self.offset + self.n) > MAX_BATCH_ROWS:
            raise ValueError(f"the number of users times n, with any offset, is over {MAX_BATCH_ROWS:,}")
        return self


def batch_shape() -> type[Shape]:
    """The body of /recommend for many users, who have no visits."""
    fields = _fields_of(Recommend, "POST") or {}
    replaced = {"user", "visit", *_Batch.model_fields}
    return _shape("BatchBody", {key: field for key, field in fields.items() if key not in replaced}, _Batch)
