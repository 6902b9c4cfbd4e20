"""What a caller can say about how to read a table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Self, TypeAlias

from tallyrec.data.values import ValueKind
from tallyrec.errors import SettingsError
from tallyrec.io.roles import ID_ROLES, ROLES
from tallyrec.io.times import DATE_ORDERS
from tallyrec.messages import option, shown
from tallyrec.settings import flag

ColumnChoice: TypeAlias = str | int | None
"""A column's name or its number from 1. None asks for a guess; False or "none" says there is none."""

WeightsLike: TypeAlias = Mapping[str, float] | Mapping[int, float]
"""Each event type's weight. Types may be numbered."""


def says_none(choice: ColumnChoice) -> bool:
    """Whether a choice says that no column has the role."""
    return choice is False or choice == "none"


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The keywords of `tallyrec.read` that apply to each file. They are checked when reading starts."""

    user: ColumnChoice = None
    item: ColumnChoice = None
    value: ColumnChoice = None
    value_kind: str | None = None
    time: ColumnChoice = None
    event: ColumnChoice = None
    context: ColumnChoice = None
    basket: ColumnChoice = None
    weights: WeightsLike | None = None
    edges: bool = False
    sep: str | None = None
    header: bool | None = None
    skip: int = 0
    quotes: bool | None = None
    sheet: str | None = None
    table: str | None = None
    query: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    drop_invalid: bool = False
    literal_ids: bool = False
    n_threads: int | None = None

    @classmethod
    def among(cls, arguments: Mapping[str, object], **fixed: object) -> Self:
        """The options among a call's arguments, and any that the call itself fixes."""
        build: Callable[..., Self] = cls
        return build(
            **{each.name: arguments[each.name] for each in fields(cls) if each.name in arguments}, **fixed
        )

    def chosen_columns(self) -> dict[str, ColumnChoice]:
        """The choice for each role."""
        return {role: getattr(self, role) for role in ROLES}

    def stated_kind(self) -> ValueKind | None:
        """The kind of value, if the caller gave one."""
        if self.value_kind not in (None, "count", "quantity", "rating"):
            raise SettingsError(
                f"{option('value_kind')} must be count, quantity or rating, not {shown(self.value_kind)}."
            )
        return None if self.value_kind is None else ValueKind(self.value_kind)

    def layout(self) -> "Layout":
        """The options that a source needs to open a table."""
        texts = [choice for choice in self.chosen_columns().values() if isinstance(choice, str)]
        return Layout(
            sep=self.sep,
            header=self.header,
            encoding=self.encoding,
            quotes=self.quotes,
            skip=self.skip,
            sheet=self.sheet,
            table=self.table,
            query=self.query,
            decimal=self.decimal,
            chosen_names=tuple(text for text in texts if text != "none" and not text.strip().isdecimal()),
            chosen_item=self.item,
            edges=bool(flag("edges", self.edges)),
        )


@dataclass(frozen=True)
class CellFormat:
    """How a table writes numbers and dates. None leaves it to be inferred from the cells."""

    decimal: str | None = None
    date_order: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise SettingsError(f"{option('decimal')} must be '.' or ',', not {shown(self.decimal)}.")
        if self.date_order not in (None, *DATE_ORDERS):
            raise SettingsError(
                f"{option('date_order')} must be dmy, mdy or ymd, not {shown(self.date_order)}."
            )


@dataclass(frozen=True, kw_only=True)
class Layout:
    """What a source is told of a table. None leaves it to be inferred from the input."""

    sep: str | None = None
    header: bool | None = None
    encoding: str | None = None
    quotes: bool | None = None
    skip: int = 0
    sheet: str | None = None
    table: str | None = None
    query: str | None = None
    decimal: str | None = None
    chosen_names: tuple[str, ...] = ()  # column names that the caller gave, which mark a row as the header
    chosen_item: ColumnChoice = None  # the caller's choice of the item, which may lie in a list of records
    edges: bool = False  # the names of an edge's two ends mark a row as the header
    is_list: bool = False  # one column is enough, and so is no row
    is_catalogue: bool = False  # a row for each item, whose cells may be lists
    is_id: Callable[[str], bool] | None = None  # whether a text is a known id, and so no header and no total
    ids_in_index: tuple[str, ...] = ID_ROLES  # the roles that a pandas index may fill if no column does
    noun: str | None = None  # what messages call a table in memory, such as "table of names"
    span: tuple[int, int] | None = None  # the rows to read of a Parquet file

    def __post_init__(self) -> None:
        if not isinstance(self.skip, int) or self.skip < 0:
            raise SettingsError(f"{option('skip')} must be a number of lines, not {shown(self.skip)}.")
        for name, setting in (("header", self.header), ("quotes", self.quotes)):
            if not isinstance(setting, bool | None):
                raise SettingsError(f"{option(name)} must be True, False or None, not {shown(setting)}.")
