"""``tallyrec explain``"""

from typing import Annotated, Protocol, runtime_checkable

import typer

import tallyrec
from tallyrec.cli.console import notice
from tallyrec.cli.items import SideFiles, resolve_items
from tallyrec.cli.options import ModelFile, models_that_are
from tallyrec.cli.output import Output
from tallyrec.cli.reading import Decimal, Encoding, HistoryFile
from tallyrec.errors import SettingsError


@runtime_checkable
class Discounting(Protocol):
    """A model that gives less weight to the counts that it finds excessive."""

    def discounted(self, n: int, *, users: list[str] | None) -> "tallyrec.Table":
        """The ``n`` pairs discounted most, of some users or of all."""


def explain(
    model_file: ModelFile,
    subjects: Annotated[
        list[str] | None,
        typer.Argument(metavar="[USER] [ITEM]", help="A user's id, and an item's id or name."),
    ] = None,
    *,
    history: HistoryFile = None,
    visit: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Explain what comes next in this visit. A stranger's needs no USER."
        ),
    ] = None,
    factors: Annotated[bool, typer.Option("--factors", help="List each factor's top items instead.")] = False,
    discounted: Annotated[
        bool,
        typer.Option("--discounted", help="List the pairs discounted most, of all users or those named."),
    ] = False,
    n: Annotated[
        int, typer.Option("-n", min=1, metavar="N", help="Length of the lists of --factors and --discounted.")
    ] = 10,
    encoding: Encoding = None,
    decimal: Decimal = None,
    output: Output,
) -> None:
    """Show the history behind a score, the factors, or the counts that the model discounted."""
    subjects = subjects or []
    if visit is None:
        _check_mode(len(subjects), history is not None, factors, discounted)
    elif history or factors or discounted or len(subjects) not in (1, 2):
        raise SettingsError("With --visit, give an ITEM, or a USER and an ITEM.")
    output.check(model_file, history, visit)

    from tallyrec.query.fitted import fitted

    model = tallyrec.load(model_file)
    if factors:
        output.write([model.top_items(n)])
    elif discounted:
        if not isinstance(model, Discounting):
            raise SettingsError(
                f"{type(model).__name__} has no dispersion.",
                f"Fit with --model {models_that_are(Discounting)}.",
            )
        output.write([model.discounted(n, users=subjects or None)])
    else:
        data = fitted(model).data
        files = SideFiles(data, encoding, decimal)
        user = files.history(history) if history else subjects[0] if len(subjects) == 2 else None
        table = model.explain(user, resolve_items(subjects[-1:], data), visit=visit and files.history(visit))
        output.write([table])
        notice(_totals(table))


def _totals(table: "tallyrec.Table") -> str:
    """The score that an explanation adds up to, and each part's total where there is more than taste."""
    from tallyrec.query.explanations import part_totals

    text = f"The contributions add up to the score, {table['contribution'].sum():.6g}"
    if "part" in table:
        text += ": " + ", ".join(f"{part} {total:.3g}" for part, total in part_totals(table).items())
    return f"{text}."


def _check_mode(n_subjects: int, history: bool, factors: bool, discounted: bool) -> None:
    """Refuse arguments that do not ask for exactly one kind of explanation."""
    if discounted:
        valid = not factors and not history
    elif factors:
        valid = n_subjects == 0 and not history
    else:
        valid = n_subjects == (1 if history else 2)
    if not valid:
        raise SettingsError(
            "Give a USER and an ITEM, or --history FILE and an ITEM, or --factors, or --discounted."
        )
