"""Opening a model file of any family."""

import os
from collections.abc import Callable

from tallyrec.errors import ModelFileError
from tallyrec.models.base import AnyModel
from tallyrec.models.registry import MODELS, model_class
from tallyrec.numerics.thread_limit import limited_threads
from tallyrec.settings import thread_number
from tallyrec.storage import model_file
from tallyrec.storage.archive import refusing_inconsistent


def load(path: str | os.PathLike[str], *, n_threads: int | None = None) -> AnyModel:
    """Open a saved model. Nothing in the file is run as code.

    Parameters
    ----------
    path
        A file written by a model's ``save`` or by ``tallyrec fit``, in this release or an earlier one.
    n_threads
        The threads for the model's queries and updates, in place of the setting that it was saved with.

    Examples
    --------
    >>> model.save("plays.tally")
    >>> tallyrec.load("plays.tally")
    FastHNBF(n_factors=2)
    """
    return restored(model_file.read(path), path, n_threads)


def restored(
    saved: model_file.SavedModel, path: str | os.PathLike[str], n_threads: int | None = None
) -> AnyModel:
    """The model that was read from ``path``, with any ``n_threads`` in place of its own setting."""
    if n_threads is not None:
        n_threads = thread_number("n_threads", n_threads)
        saved = saved._replace(settings={**saved.settings, "n_threads": n_threads})
    if saved.name not in MODELS:
        raise ModelFileError(
            f"{path} holds a model {saved.name!r} that this release lacks: upgrade tallyrec."
        )
    with limited_threads(n_threads), refusing_inconsistent(path, "model file"):
        build: Callable[..., AnyModel] = model_class(saved.name)
        model = build(**saved.settings)
        model._restore(saved)
    return model
