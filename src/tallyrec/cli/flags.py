"""How each kind of a query's parameter is typed on the command line, and read."""

import inspect
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, NamedTuple, TypeVar

import typer

from tallyrec.cli.items import SideFiles, resolve_names
from tallyrec.cli.options import ClusterOptions, ModelFile, flag_for
from tallyrec.cli.output import Output
from tallyrec.cli.reading import Decimal, Encoding
from tallyrec.errors import SettingsError
from tallyrec.messages import shown
from tallyrec.query.request import OWNER_NOUNS, REQUIRED, AnyRequest, Kind, Parameter, parameters_of

if TYPE_CHECKING:
    from tallyrec.data.dataset import Dataset

FILE_KINDS = {Kind.FILTER, Kind.HISTORY, Kind.CANDIDATES}  # whose flags take a file or a database

_CONDITION = re.compile(r"([^=]+?)\s*([<>!&]?=)(.*)", re.S)
_RANGE_ENDS = {">=": "min", "<=": "max"}
_KEYS = {"=": "any", "!=": "not", "&=": "all"}

_Number = TypeVar("_Number", int, float)


class _Form(NamedTuple):
    type: object
    metavar: str | None = None
    text: str = ""


_FORMS = {
    Kind.FLAG: _Form(bool),
    Kind.LENGTH: _Form(int, "N"),
    Kind.OFFSET: _Form(int, "N"),
    Kind.NUMBER: _Form(float | None, "X"),
    Kind.ID: _Form(str | None, "ID"),
    Kind.HISTORY: _Form(
        str | None, "FILE", "A file of items, with counts or without; or a log of several users."
    ),
    Kind.CANDIDATES: _Form(str | None, "FILE", "A table of users and items."),
    Kind.FILTER: _Form(str | None, "FILE", "A table may give each list its own."),
    Kind.WHERE: _Form(
        list[str] | None,
        "COL=VALUE",
        "A range is price=5..20. COL!=VALUE rules a value out, and COL&=VALUE needs it. May be repeated.",
    ),
    Kind.AT_MOST: _Form(list[str] | None, "COL=N", "May be repeated."),
    Kind.AT_LEAST: _Form(list[str] | None, "COL=VALUE=N", "May be repeated."),
    Kind.COLUMNS: _Form(list[str] | None, "COL", "May be repeated."),
    Kind.BOOST: _Form(list[str] | None, "{ENTRY}=X", "COL=VALUE=X boosts by a column. May be repeated."),
}


def flags_of(request_types: Sequence[type[AnyRequest]]) -> dict[str, inspect.Parameter]:
    """The arguments and flags of the command that asks any of these requests, as Typer reads them."""
    flags: dict[str, tuple[object, object]] = {"model_file": (ModelFile, REQUIRED)}
    kinds = set()
    for request_type in request_types:
        for parameter in parameters_of(request_type).values():
            kinds.add(parameter.kind)
            for name, flag in _flags_for(parameter, request_type, request_type is request_types[0]).items():
                flags.setdefault(name, flag)
    if kinds & FILE_KINDS:
        flags["encoding"] = Encoding, None
    if Kind.HISTORY in kinds:
        flags["decimal"] = Decimal, None
    flags["output"] = Output, REQUIRED
    return {
        name: inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
        for name, (annotation, default) in flags.items()
    }


def _flags_for(
    parameter: Parameter, request_type: type[AnyRequest], is_usual: bool
) -> dict[str, tuple[object, object]]:
    """The annotation and the default of each argument or flag that stands for one parameter."""
    if parameter.kind is Kind.CLIENT:
        return {"cluster": (ClusterOptions, REQUIRED)}
    if parameter.kind not in OWNER_NOUNS:
        default = None if parameter.default is REQUIRED else parameter.default
        return {parameter.name: (_option(parameter, request_type), default)}
    noun = OWNER_NOUNS[parameter.kind]
    if not is_usual:
        switch = typer.Option(flag_for(parameter.name), help=f"The ids are those of {noun}s.")
        return {parameter.name: (Annotated[bool, switch], False)}
    text = "Item ids or names." if noun == "item" else "User ids."
    owners = typer.Argument(metavar=f"{noun.upper()}...", help=text)
    everyone = typer.Option("--all", help=f"Make a list for every {noun}.")
    return {
        "owners": (Annotated[list[str] | None, owners], None),
        "everyone": (Annotated[bool, everyone], False),
    }


def _option(parameter: Parameter, request_type: type[AnyRequest]) -> object:
    form = _FORMS[parameter.kind]
    words = {"entry": request_type.entry, "ENTRY": request_type.entry.upper()}
    flag = flag_for(parameter.name)
    option = typer.Option(
        f"{flag}/--no-{flag[2:]}" if parameter.default is True else flag,
        metavar=form.metavar and form.metavar.format(**words),
        min=1 if parameter.kind is Kind.LENGTH else None,
        help=f"{parameter.text} {form.text.format(**words)}".strip(),
    )
    return Annotated[form.type, option]


def read_flag(
    parameter: Parameter, value: object, request_type: type[AnyRequest], files: SideFiles
) -> object:
    """The argument that a flag's value stands for."""
    match parameter.kind, value:
        case Kind.HISTORY, str() as path:
            return files.history(path)
        case Kind.CANDIDATES, str() as path:
            return files.candidates(path)
        case Kind.FILTER, str() as path:
            return files.filter(path, parameter.name, request_type.owner or "user", request_type.entry)
        case Kind.WHERE, list() as texts:
            return _parse_conditions(texts, flag_for(parameter.name))
        case Kind.AT_MOST, list() as texts:
            return _parse_numbers(texts, int, "--at-most takes COL=N, such as brand=2")
        case Kind.BOOST, list() as texts:
            usage = f"--boost takes {request_type.entry.upper()}=X, with a factor such as 1.5"
            side = request_type.entry
            by_column, by_id = _by_column(_parse_numbers(texts, float, usage), files.data, side)
            ids = resolve_names(list(by_id), files.data) if side == "item" else by_id
            return dict(zip(ids, by_id.values(), strict=True)) | by_column
        case Kind.AT_LEAST, list() as texts:
            usage = "--at-least takes COL=VALUE=N, such as brand=Acme=2"
            quotas, others = _by_column(_parse_numbers(texts, int, usage), files.data, "item")
            if others:
                raise SettingsError(f"{usage}, and {shown(next(iter(others)))} names no column and value.")
            return quotas
    return value


def _by_column(
    numbers: dict[str, _Number], data: "Dataset", side: str
) -> tuple[dict[str, dict[str, _Number]], dict[str, _Number]]:
    """Part the names that are COL=VALUE or COL:VALUE from the others, such as ids that look like that."""
    ids, table = (data.users, data.user_table) if side == "user" else (data.items, data.item_table)
    columns = {name.casefold() for name in table.features.columns} if table.features else set()
    by_column: dict[str, dict[str, _Number]] = {}
    others = {}
    for name, number in numbers.items():
        column, sign, value = name.partition("=" if "=" in name else ":")
        is_known = ids.has(name) or (table.names is not None and name in table.names)
        if not is_known and (sign == "=" or (sign and column.casefold() in columns)):
            by_column.setdefault(column.strip(), {})[value] = number
        else:
            others[name] = number
    return by_column, others


def _parse_numbers(texts: list[str], kind: type[_Number], usage: str) -> dict[str, _Number]:
    """The pairs of a repeated NAME=NUMBER. The name may hold an equals sign."""
    numbers = {}
    for text in texts:
        name, _, number = text.rpartition("=")
        with suppress(ValueError):
            if name.strip():
                numbers[name.strip()] = kind(number)
                continue
        raise SettingsError(f"{usage}, not {shown(text)}.")
    return numbers


def _parse_conditions(texts: list[str], flag: str) -> dict[str, object]:
    """Each column's condition. Its ``>=`` and ``<=`` are the ends of one range."""
    values: dict[str, dict[str, list[object]]] = {}
    ranges: dict[str, dict[str, str]] = {}
    for text in texts:
        match = _CONDITION.fullmatch(text.strip())
        if match is None:
            raise SettingsError(
                f"{flag} takes COL=VALUE, COL!=VALUE, COL&=VALUE, COL=MIN..MAX, COL>=MIN or COL<=MAX, "
                f"not {shown(text)}."
            )
        name, sign, value = match.groups()
        if sign in _KEYS:
            values.setdefault(name, {}).setdefault(_KEYS[sign], []).append(value)
        else:
            ranges.setdefault(name, {})[_RANGE_ENDS[sign]] = value
    for name, ends in ranges.items():
        values.setdefault(name, {}).setdefault("any", []).append(ends)
    return {name: own["any"] if own.keys() == {"any"} else own for name, own in values.items()}
