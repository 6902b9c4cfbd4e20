"""``--threads``, which every command takes."""

import functools
import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tallyrec.cli.options import ThreadCount, with_parameters

# Libraries read these as they load, and start a thread for each core if they are not set.
_BLAS_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def with_threads(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flag, unless it declares it itself, and keep all its work to that many threads."""
    parameters = dict(inspect.signature(command).parameters)
    is_declared = "threads" in parameters
    flag = inspect.Parameter("threads", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=ThreadCount)
    parameters.setdefault("threads", flag)

    @functools.wraps(command)
    def run(threads: int | None, **arguments: object) -> None:
        if is_declared:
            arguments["threads"] = threads
        if threads is None:
            command(**arguments)
            return
        with _kept_to(threads):
            command(**arguments)

    return with_parameters(run, list(parameters.values()))


@contextmanager
def _kept_to(n_threads: int) -> Iterator[None]:
    """Run the library on so many threads, to which BLAS adds none."""
    before = {name: os.environ[name] for name in _BLAS_VARIABLES if name in os.environ}
    os.environ.update(dict.fromkeys(_BLAS_VARIABLES, "1"))
    try:
        from tallyrec.numerics.thread_limit import limited_threads
        from tallyrec.numerics.threads import serial_blas
        from tallyrec.settings import thread_number

        with limited_threads(thread_number("--threads", n_threads)), serial_blas():
            yield
    finally:
        for name in _BLAS_VARIABLES:
            del os.environ[name]
        os.environ.update(before)
