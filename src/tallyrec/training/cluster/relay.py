"""One call on all of a fit's workers at once. The client asks the first, which asks the others.

These calls are not Dask's tasks. They wait for each other, so they could not share a worker's threads with
another fit's, and a round trip through the scheduler would take much of an epoch.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from cloudpickle import dumps, loads
from distributed import Worker

from tallyrec.training.backend import WorkerLostError
from tallyrec.training.cluster.workers import Workers, watched

logger = logging.getLogger(__name__)

_relays: dict[tuple[str, int], "Relay"] = {}


class Relay:
    """Takes one fit's calls on the worker at ``addresses[number]``, and gives them to ``run``."""

    def __init__(
        self, worker: Worker, fit: str, number: int, addresses: Sequence[str], run: Callable[..., object]
    ) -> None:
        self.worker = worker
        self.fit = fit
        self.number = number
        self.addresses = addresses
        self.run = run
        self._thread = ThreadPoolExecutor(1, "tallyrec")
        _relays[fit, number] = self
        worker.handlers["tallyrec_call"] = _take_call

    def close(self) -> None:
        """Take no more calls."""
        _relays.pop((self.fit, self.number), None)
        self._thread.shutdown(wait=False)

    async def answer(self, request: bytes) -> object:
        """Make the call here and, if this is the first worker, on the others. The first fault ends it."""
        if self.number > 0:
            await self._call_here(request)
            return None
        there = [self._call_there(number, request) for number in range(1, len(self.addresses))]
        everywhere = asyncio.gather(*there, self._call_here(request))
        return (await watched(everywhere, self.worker.scheduler, self.addresses))[-1]

    async def _call_here(self, request: bytes) -> object:
        return await asyncio.wrap_future(self._thread.submit(lambda: self.run(*loads(request))))

    async def _call_there(self, number: int, request: bytes) -> object:
        peer = self.worker.rpc(self.addresses[number])
        return _opened(await peer.tallyrec_call(fit=self.fit, number=number, request=request))


def call_together(workers: Workers, first: str, fit: str, *arguments: object) -> object:
    """Have every `Relay` of a fit run these arguments. Returns the answer of the one at ``first``."""
    message = {"fit": fit, "number": 0, "request": dumps(arguments)}

    def ask() -> Awaitable[bytes | None]:
        reply: Awaitable[bytes | None]
        if workers.direct:
            reply = workers.client.rpc(first).tallyrec_call(**message)
        else:
            reply = workers.client.scheduler.proxy(msg={"op": "tallyrec_call"} | message, worker=first)
        return reply

    return _opened(workers.wait_for(ask, first))


async def _take_call(fit: str, number: int, request: bytes) -> bytes | None:
    """Runs on a worker's event loop. Returns the pickled answer or error, or None if the fit is not here."""
    if (fit, number) not in _relays:
        return None
    answer: object
    try:
        answer = await _relays[fit, number].answer(request)
    except OSError as error:
        answer = WorkerLostError(f"A worker did not answer another ({type(error).__name__}).")
    except Exception as error:
        logger.debug("A step of the fit failed.", exc_info=True)
        answer = error
    return dumps(answer)


def _opened(reply: bytes | None) -> object:
    """The answer in a reply of `_take_call`. Its error is raised."""
    if reply is None:
        raise WorkerLostError("A worker has restarted.")
    answer = loads(reply)
    if isinstance(answer, Exception):
        raise answer
    return answer
