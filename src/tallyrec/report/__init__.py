"""One self-contained page about a fitted model."""

import os

from tallyrec.errors import needing_extra
from tallyrec.models.base import AnyModel
from tallyrec.storage.atomic import atomic_path


def write_report(model: AnyModel, path: str | os.PathLike[str]) -> None:
    """Write an HTML page on a model's data, fit, factors and checks. It needs the extra ``report``.

    Parameters
    ----------
    model
        A fitted model. The page shows parts of its users' histories.
    path
        The file to write. An earlier one stays whole until the new one is complete.

    Examples
    --------
    >>> tallyrec.write_report(model, "report.html")
    """
    with needing_extra("report", "A report"):
        from tallyrec.report.page import render_page

    with atomic_path(path) as temporary:
        temporary.write_text(render_page(model), "utf-8", "replace")
