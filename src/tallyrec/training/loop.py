"""The loop around a fit: its trace, callbacks, checkpoints and progress bar."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import NamedTuple, TypeVar

import numpy as np

from tallyrec.data.table import Table
from tallyrec.messages import option
from tallyrec.numerics.interrupts import interrupt_deferred
from tallyrec.numerics.threads import serial_blas
from tallyrec.training.backend import Backend, WorkerLostError
from tallyrec.training.checkpoints import Checkpoints
from tallyrec.training.trainer import Progress, Record, Trainer, as_columns

logger = logging.getLogger(__name__)

Callback = Callable[[Record], object]
"""Gets each new row of the trace. Returning True ends the fit early."""

Result = TypeVar("Result")

_MAX_STEP_WAIT = 1.0  # seconds that Ctrl-C waits for a step to end, so that its state can be saved


class Monitors(NamedTuple):
    """Whatever follows a fit from outside."""

    progress: bool = False
    callbacks: Sequence[Callback] = ()
    checkpoints: Checkpoints | None = None


def train(start: Callable[[], Trainer[Result]], backend: Backend, monitors: Monitors) -> tuple[Result, Table]:
    """Run a fit to its end, from the last checkpoint if a worker is lost. Returns its scorer and trace."""
    while True:
        try:
            with serial_blas():
                trainer = start()
                records = monitors.checkpoints.restore(trainer) if monitors.checkpoints else []
                scorer = _run_steps(trainer, records, monitors)
                backend.gather()  # here, because a worker may be lost during this too
                return scorer, Table(as_columns(records))
        except WorkerLostError as error:
            logger.warning("%s Going back to the last checkpoint.", error)
            backend.recover()


def _run_steps(trainer: Trainer[Result], records: list[Record], monitors: Monitors) -> Result:
    """Advance until the trainer has finished, adding to ``records``, and return its result."""
    checkpoints = monitors.checkpoints
    consistent = True  # whether the trainer's state could be saved at this moment
    try:
        with _progress_bar(monitors.progress) as show:
            while not trainer.finished:
                show(trainer.progress())
                must_end = checkpoints is not None and not trainer.atomic_steps
                with interrupt_deferred(_MAX_STEP_WAIT) if must_end else nullcontext():
                    consistent = trainer.atomic_steps
                    started = time.perf_counter()
                    record = trainer.advance()
                    if record is not None:
                        records.append(record | {"seconds": time.perf_counter() - started})
                    consistent = True
                if checkpoints and checkpoints.is_due():
                    checkpoints.save(trainer, records)
                if record is not None and _any_asks_to_stop(monitors.callbacks, records[-1]):
                    trainer.stop_early()
        consistent = trainer.atomic_steps
        return trainer.result()
    except KeyboardInterrupt:
        if checkpoints and not checkpoints.is_temporary:
            _leave_checkpoint(checkpoints, trainer if consistent else None, records)
        raise


def _leave_checkpoint(
    checkpoints: Checkpoints, trainer: Trainer[object] | None, records: list[Record]
) -> None:
    """After Ctrl-C, save the ``trainer`` if there is one to save, and say how to go on."""
    resume = option("resume", True)
    if trainer is not None:
        with suppress(WorkerLostError):  # a terminal's Ctrl-C also reaches the workers of a `LocalCluster`
            checkpoints.save(trainer, records)
            logger.info("Saved the checkpoint %s. To go on, add %s.", checkpoints.path, resume)
            return
    if checkpoints.usable:
        logger.info(
            "Stopped within a step. To go on from the last checkpoint, %s, add %s.", checkpoints.path, resume
        )


def _any_asks_to_stop(callbacks: Sequence[Callback], record: Record) -> bool:
    """Call every callback. Only a real True stops the fit, so that one like ``file.write`` does not."""
    answers = [callback(dict(record)) for callback in callbacks]
    return any(isinstance(answer, bool | np.bool_) and answer for answer in answers)


@contextmanager
def _progress_bar(shown: bool) -> Iterator[Callable[[Progress], None]]:
    """Yields the function that updates the bar."""
    if not shown:
        yield lambda progress: None
        return
    from rich import console, progress

    columns = (
        "{task.description}",
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Fitting")
        yield lambda now: bar.update(task, description=now.stage, completed=now.done, total=now.total)
