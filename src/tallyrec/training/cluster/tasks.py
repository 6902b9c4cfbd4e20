"""Independent tasks that all need one large object: blocks of users to rank for."""

from collections.abc import Callable, Sequence
from itertools import cycle

from distributed import Client

from tallyrec.errors import TallyrecError
from tallyrec.numerics.threads import serial_blas
from tallyrec.training.backend import Result, Shared, Task, WorkerLostError
from tallyrec.training.cluster.workers import Opaque, Workers


def map_with_retries(
    client: Client, function: Callable[[Shared, Task], Result], shared: Shared, tasks: Sequence[Task]
) -> list[Result]:
    """Run tasks that change nothing, and so can simply be run again after the loss of a worker."""
    for _ in range(3):
        try:
            return _map(Workers(client), function, shared, tasks)
        except WorkerLostError as error:
            lost = error
    raise TallyrecError(f"{lost} That has happened three times. See the workers' logs.")


def _map(
    workers: Workers, function: Callable[[Shared, Task], Result], shared: Shared, tasks: Sequence[Task]
) -> list[Result]:
    """Send ``shared`` to every worker once, and deal the tasks out by the workers' threads."""
    copies = dict(zip(workers.addresses, workers.send(shared, workers.addresses), strict=True))
    futures = [
        workers.submit(_apply, Opaque(function), copies[address], Opaque(task), on=address)
        for task, address in zip(tasks, cycle(workers.slots))
    ]
    return [answer.content for answer in workers.results(futures)]


def _apply(
    function: Opaque[Callable[[Shared, Task], Result]], shared: Opaque[Shared], task: Opaque[Task]
) -> Opaque[Result]:
    with serial_blas():
        return Opaque(function.content(shared.content, task.content))
