"""The loop around a fit: its history, callbacks and progress bar."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tallyrec.inference.run import Progress, Record, Run
from tallyrec.models.table import Table

Callback = Callable[[Record], Any]


def drive(run: Run, callbacks: Sequence[Callback], show_progress: bool) -> Table:
    """Advance ``run`` to its end, and return its history."""
    records: list[Record] = []
    with _progress_bar(show_progress) as show:
        while not run.finished:
            show(run.progress())
            started = time.perf_counter()
            record = run.advance()
            if record is not None:
                records.append(record | {"seconds": time.perf_counter() - started})
                answers = [callback(dict(records[-1])) for callback in callbacks]
                if any(isinstance(answer, bool | np.bool_) and answer for answer in answers):
                    run.wind_up()
    return Table({name: np.array([record[name] for record in records]) for name in records[0]})


@contextmanager
def _progress_bar(shown: bool) -> Iterator[Callable[[Progress], None]]:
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
        yield lambda now: bar.update(task, description=now.stage, completed=now.done, total=now.most)
