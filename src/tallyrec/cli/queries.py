"""The commands that ask a model, made from the table of queries."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, cast

import tallyrec
from tallyrec.cli.console import warn
from tallyrec.cli.flags import FILE_KINDS, flags_of, read_flag
from tallyrec.cli.items import SideFiles, resolve_items
from tallyrec.cli.options import ClusterOptions, flag_for, with_parameters
from tallyrec.cli.output import Output
from tallyrec.errors import SettingsError
from tallyrec.query.request import (
    OWNER_NOUNS,
    REQUIRED,
    AnyRequest,
    Cost,
    Kind,
    first_parameter,
    parameters_of,
    refuse_others,
)

if TYPE_CHECKING:
    from tallyrec.data.dataset import Dataset
    from tallyrec.data.vocabulary import Ids
    from tallyrec.query.fitted import Fitted

_BLOCK_ROWS = 2**17  # of a table that is held at a time
# Each block of lists that is sent to a cluster, or that passes over all users, has a cost of its own.
_CLUSTER_BLOCK_SCALE = 64
_ALL_USERS_BLOCK_SCALE = 32


def query_command(request_types: Sequence[type[AnyRequest]]) -> Callable[..., None]:
    """The command that asks any of these requests. The first is the usual one."""
    usual, *others = request_types
    other_ways = [
        parameter.name
        for each in request_types
        for parameter in parameters_of(each).values()
        if parameter.kind in (Kind.HISTORY, Kind.CANDIDATES)
        or (parameter.default is REQUIRED and parameter.kind not in OWNER_NOUNS)
    ]
    flags = flags_of(request_types)

    def command(
        model_file: Path,
        output: Output,
        owners: list[str] | None = None,
        everyone: bool = False,
        encoding: str | None = None,
        decimal: str | None = None,
        cluster: ClusterOptions = ClusterOptions(),  # noqa: B008 (it is frozen)
        **values: object,
    ) -> None:
        given = {name: value for name, value in values.items() if value not in (flags[name].default, [])}
        chosen = next((other for other in others if first_parameter(other).name in given), usual)
        call = _Call(chosen, owners or [], everyone, given, cluster.requested, other_ways)
        call.check()
        output.check(model_file, *(str(given[name]) for kind in FILE_KINDS for name in call.given_of(kind)))

        from tallyrec.query.fitted import fitted

        fit = fitted(tallyrec.load(model_file))
        arguments = call.arguments(SideFiles(fit.data, encoding, decimal))
        with cluster.client() as client:
            if client is not None:
                arguments["client"] = client
            output.write(_tables(call.requests(fit.data, arguments), fit))

    alternatives = [f"With {flag_for(first_parameter(other).name)}: {_summary(other)}" for other in others]
    command.__doc__ = "\n\n".join([_summary(usual), *alternatives])
    return with_parameters(command, list(flags.values()))


def _summary(request_type: type[AnyRequest]) -> str:
    return inspect.cleandoc(request_type.__doc__ or "").partition("\n")[0]


@dataclass(frozen=True)
class _Call:
    """What one command line asks."""

    request_type: type[AnyRequest]
    owners: list[str]  # as typed
    everyone: bool
    given: dict[str, object]  # the flags that are not at their defaults, as typed
    has_cluster: bool
    other_ways: list[str]  # the parameters whose files can name the owners

    def check(self) -> None:
        """Refuse flags that contradict each other, before a model is loaded."""
        refuse_others(self.request_type, self.given)
        subject = first_parameter(self.request_type)
        histories = self.given_of(Kind.HISTORY)
        candidates = self.given_of(Kind.CANDIDATES)
        if self.has_cluster and (subject.kind is Kind.HISTORY or candidates):
            raise SettingsError("A cluster ranks for known users, and not with --history or --candidates.")
        if subject.kind not in OWNER_NOUNS:
            if self.owners or self.everyone:
                flag = flag_for(subject.name)
                raise SettingsError(f"Give ids, --all or {flag}; only one of them.")
        elif self.everyone and histories:
            raise SettingsError(f"{flag_for(histories[0])} goes with named users or its own, not with --all.")
        elif (self.owners and self.everyone) or not (self.owners or self.everyone or histories or candidates):
            noun = OWNER_NOUNS[subject.kind]
            ways = " or ".join(["--all", *map(flag_for, self.other_ways)])
            choice = "--all; only one of them" if self.owners else ways
            raise SettingsError(f"Name one or more {noun}s, or give {choice}.")

    def arguments(self, files: SideFiles) -> dict[str, object]:
        """The request's arguments that flags give, with their files read."""
        return {
            name: read_flag(parameter, self.given[name], self.request_type, files)
            for name, parameter in parameters_of(self.request_type).items()
            if name in self.given and parameter.kind not in OWNER_NOUNS
        }

    def requests(self, data: "Dataset", arguments: dict[str, object]) -> Iterator[AnyRequest]:
        """One request, or with ``--all`` one for each block of owners."""
        subject = first_parameter(self.request_type)
        if subject.kind not in OWNER_NOUNS:
            yield self.request_type(**arguments)
            return
        if self.everyone and subject.kind is Kind.CART:
            arguments = arguments | {"each": True}
        for owners in self._blocks_of_owners(data, are_items=OWNER_NOUNS[subject.kind] == "item"):
            yield self.request_type(**{subject.name: owners}, **arguments)

    def _blocks_of_owners(self, data: "Dataset", are_items: bool) -> Sequence["Ids | None"]:
        """Named owners are one block, so that an unknown one is refused before any output."""
        if self.owners:
            return [resolve_items(self.owners, data) if are_items else self.owners]
        if not self.everyone or self.given_of(Kind.CANDIDATES):
            return [None]
        n = cast(int, self.given.get("n") or parameters_of(self.request_type)["n"].default)
        n += max(cast(int, self.given.get("offset", 0)), 0)
        n_rows = _BLOCK_ROWS
        if self.has_cluster:
            n_rows *= _CLUSTER_BLOCK_SCALE
        elif self.request_type.cost is Cost.ALL_USERS:
            n_rows *= _ALL_USERS_BLOCK_SCALE
        step = max(1, n_rows // min(n, data.n_items if self.request_type.entry == "item" else data.n_users))
        ids = data.items.ids if are_items else data.users.ids
        return [ids[first : first + step] for first in range(0, len(ids), step)]

    def given_of(self, kind: Kind) -> list[str]:
        """The given parameters of one kind."""
        parameters = parameters_of(self.request_type).values()
        return [each.name for each in parameters if each.kind is kind and each.name in self.given]


def _tables(requests: Iterable[AnyRequest], fit: "Fitted") -> Iterator["tallyrec.Table"]:
    """The answers, in pieces small enough to write. An empty one stays, for its header."""
    shown: set[str] = set()
    for request in requests:
        table, notices, *_ = request.answer(fit)
        for notice in notices:
            if notice not in shown:
                warn(notice)
        shown.update(notices)
        yield from (table[first : first + _BLOCK_ROWS] for first in range(0, max(len(table), 1), _BLOCK_ROWS))
