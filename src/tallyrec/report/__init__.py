"""One self-contained page about a fitted model, or about a backtest."""

import os

from tallyrec.data.table import Table
from tallyrec.errors import SettingsError, needing_extra
from tallyrec.evaluation.findings import Backtest
from tallyrec.models.base import AnyModel, Model
from tallyrec.settings import whole
from tallyrec.storage.atomic import atomic_path, check_writable


def write_report(model: AnyModel | Table, path: str | os.PathLike[str], *, folds: int = 1) -> None:
    """Write an HTML page on a model or on a backtest. It needs the extra ``report``.

    Parameters
    ----------
    model
        A fitted model, or the whole table that `backtest` returned. The page shows parts of users' histories.
    path
        The file to write. An earlier one stays whole until the new one is complete.
    folds
        AutoPF's page leads with a backtest on the model's own events, and each fold takes as long as a fit.
        0 leaves that out.

    Examples
    --------
    >>> tallyrec.write_report(model, "report.html")
    """
    with needing_extra("report", "A report"):
        from tallyrec.report.backtest import render_backtest
        from tallyrec.report.page import render_page
    n_folds = whole(0, 10**4)("folds", folds)
    check_writable(path)
    if isinstance(model, Backtest):
        page = render_backtest(model.findings)
    elif isinstance(model, Model):
        page = render_page(model, n_folds)
    else:
        raise SettingsError("A report takes a fitted model, or a backtest's table just as it was returned.")
    with atomic_path(path) as temporary:
        temporary.write_text(page, "utf-8", "replace")
