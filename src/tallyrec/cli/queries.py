"""The commands that ask a model, made from the table of queries."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tallyrec.cli.console import warn
from tallyrec.cli.flags import flag_of, read_flag
from tallyrec.cli.items import SideFiles, resolve_items
from tallyrec.cli.options import ClusterOptions, ModelFile, flag_for, with_parameters
from tallyrec.cli.output import Output
from tallyrec.cli.reading import Decimal, Encoding
from tallyrec.errors import SettingsError
from tallyrec.query.request import (
    REQUIRED,
    AnyRequest,
    Cost,
    Kind,
    first_parameter,
    parameters_of,
    refuse_others,
)

if TYPE_CHECKING:
    import numpy as np

    from tallyrec.data.dataset import Dataset
    from tallyrec.data.table import Table
    from tallyrec.query.fitted import Fitted

_OWNERS = {Kind.USERS: ("user", "User ids."), Kind.ITEMS: ("item", "Item ids or names.")}
_NAME_USERS = (Kind.HISTORY, Kind.CANDIDATES)  # files whose users can stand in for named ones
_BLOCK_ROWS = 2**17  # of a table that is held at a time
# Each block of lists that is sent to a cluster, or that passes over all users, has a cost of its own.
_CLUSTER_BLOCK_SCALE = 64
_ALL_USERS_BLOCK_SCALE = 32


def query_command(request_types: Sequence[type[AnyRequest]]) -> Callable[..., None]:
    """The command that asks any of these requests. The first is the usual one."""
    flags = _flags_of(request_types)

    def command(
        model_file: Path,
        output: Output,
        owners: list[str] | None = None,
        everyone: bool = False,
        encoding: str | None = None,
        decimal: str | None = None,
        client: ClusterOptions = ClusterOptions(),  # noqa: B008 (it is frozen)
        **values: object,
    ) -> None:
        given = {name: value for name, value in values.items() if value not in (flags[name].default, [])}
        call = _Call.of(request_types, owners or [], everyone, given, client)
        output.check(model_file, *(value for value in given.values() if isinstance(value, Path)))

        from tallyrec.models.loading import load
        from tallyrec.query.fitted import fitted

        fit = fitted(load(model_file))
        output.write(call.tables(fit, SideFiles(fit.data, encoding, decimal)))

    summaries = [inspect.cleandoc(each.__doc__ or "").partition("\n")[0] for each in request_types]
    command.__doc__ = summaries[0] + "".join(
        f"\n\nWith {flag_for(first_parameter(other).name)}: {summary}"
        for other, summary in zip(request_types[1:], summaries[1:], strict=True)
    )
    return with_parameters(command, list(flags.values()))


def _flags_of(request_types: Sequence[type[AnyRequest]]) -> dict[str, inspect.Parameter]:
    """The command's arguments and flags, as Typer reads them."""
    flags: dict[str, inspect.Parameter] = {}

    def add(name: str, annotation: object, default: object = REQUIRED) -> None:
        keyword = inspect.Parameter.KEYWORD_ONLY
        flags.setdefault(name, inspect.Parameter(name, keyword, default=default, annotation=annotation))

    add("model_file", ModelFile)
    for request_type in request_types:
        for parameter in parameters_of(request_type).values():
            if parameter.kind is Kind.CLIENT:
                add("client", ClusterOptions)
            elif parameter.kind not in _OWNERS:
                add(
                    parameter.name,
                    flag_of(parameter, request_type),
                    None if parameter.default is REQUIRED else parameter.default,
                )
            elif request_type is request_types[0]:
                noun, text = _OWNERS[parameter.kind]
                add(
                    "owners",
                    Annotated[list[str] | None, typer.Argument(metavar=f"{noun.upper()}...", help=text)],
                    None,
                )
                add(
                    "everyone",
                    Annotated[bool, typer.Option("--all", help=f"Make a list for every {noun}.")],
                    False,
                )
            else:
                text = f"Take {_OWNERS[parameter.kind][0]}s instead."
                add(parameter.name, Annotated[bool, typer.Option(flag_for(parameter.name), help=text)], False)
    kinds = {parameter.kind for each in request_types for parameter in parameters_of(each).values()}
    if kinds & {Kind.FILTER, *_NAME_USERS}:
        add("encoding", Encoding, None)
    if Kind.HISTORY in kinds:
        add("decimal", Decimal, None)
    add("output", Output)
    return flags


@dataclass(frozen=True)
class _Call:
    """What one command line asks."""

    request_type: type[AnyRequest]
    owners: list[str]  # as typed
    everyone: bool
    given: dict[str, object]  # the other parameters that are not at their defaults, as typed
    cluster: ClusterOptions

    @classmethod
    def of(
        cls,
        request_types: Sequence[type[AnyRequest]],
        owners: list[str],
        everyone: bool,
        given: dict[str, object],
        cluster: ClusterOptions,
    ) -> "_Call":
        """Choose the request, and refuse flags that contradict each other before a model is loaded."""
        usual, *others = request_types
        chosen = next((other for other in others if first_parameter(other).name in given), usual)
        refuse_others(chosen, given)
        parameters = parameters_of(chosen)
        files = [name for name in given if name in parameters and parameters[name].kind in _NAME_USERS]
        subject = first_parameter(chosen)
        if cluster.requested and (
            Kind.CLIENT not in {each.kind for each in parameters.values()} or "candidates" in files
        ):
            raise SettingsError("A cluster ranks for known users, and not with --history or --candidates.")
        if subject.kind in _OWNERS:
            given = {name: value for name, value in given.items() if name != subject.name}
            if everyone and (histories := [name for name in files if parameters[name].kind is Kind.HISTORY]):
                raise SettingsError(
                    f"{flag_for(histories[0])} goes with named users or its own, and not with --all."
                )
            if (owners and everyone) or not (owners or everyone or files):
                raise SettingsError(
                    f"Name one or more {_OWNERS[subject.kind][0]}s, or give --all; only one of them."
                )
        elif owners or everyone:
            raise SettingsError(
                f"Name whose lists to make, or give --all or {flag_for(subject.name)}; only one of them."
            )
        return cls(
            chosen, owners, everyone, {name: given[name] for name in given if name in parameters}, cluster
        )

    def tables(self, fit: "Fitted", files: SideFiles) -> Iterator["Table"]:
        """The answer in pieces that are small enough to write. Each notice is shown once."""
        parameters = parameters_of(self.request_type)
        arguments = {
            name: read_flag(parameters[name], value, self.request_type, files)
            for name, value in self.given.items()
        }
        shown: set[str] = set()
        with self.cluster.client() as client:
            if client is not None:
                arguments["client"] = client
            for subject in self._subjects(fit.data):
                result = self.request_type(**subject, **arguments).answer(fit)
                for notice in result.notices:
                    if notice not in shown:
                        warn(notice)
                shown.update(result.notices)
                yield from _pieces(result.table)

    def _subjects(self, data: "Dataset") -> "list[dict[str, list[str] | np.ndarray | None]]":
        """The first argument of each request. Named owners go together, so a mistake precedes any output."""
        subject = first_parameter(self.request_type)
        if subject.kind not in _OWNERS:
            return [{}]
        if self.owners:
            return [
                {
                    subject.name: resolve_items(self.owners, data)
                    if subject.kind is Kind.ITEMS
                    else self.owners
                }
            ]
        if not self.everyone or "candidates" in self.given:
            return [{subject.name: None}]
        length = self.given.get("n") or parameters_of(self.request_type)["n"].default
        assert isinstance(length, int)
        rows_per_id: float = min(length, data.n_items if self.request_type.entry == "item" else data.n_users)
        if self.cluster.requested:
            rows_per_id /= _CLUSTER_BLOCK_SCALE
        elif self.request_type.cost is Cost.ALL_USERS:
            rows_per_id /= _ALL_USERS_BLOCK_SCALE
        ids = data.items.ids if subject.kind is Kind.ITEMS else data.users.ids
        step = max(1, int(_BLOCK_ROWS / rows_per_id))
        return [{subject.name: ids[first : first + step]} for first in range(0, len(ids), step)]


def _pieces(table: "Table") -> Iterator["Table"]:
    """An empty table stays, for its header."""
    return (table[first : first + _BLOCK_ROWS] for first in range(0, max(len(table), 1), _BLOCK_ROWS))
