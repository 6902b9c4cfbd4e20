"""When a live server refits, and the process that does it. Of a server's workers, one takes this on."""

import json
import logging
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

from filelock import FileLock, Timeout

from tallyrec.live.follower import Follower
from tallyrec.live.refit import MIN_EVENTS
from tallyrec.server.live_options import LiveOptions
from tallyrec.storage.locking import hidden_name

logger = logging.getLogger(__name__)

_MAX_TAIL = 200_000  # events since the fit, unless that is under a tenth of the model's pairs
_REMOVAL_SECONDS = 60  # for which more removals are awaited, since each refit for them starts afresh
_RETRY_SECONDS = 60  # after a failure, doubled for each further one
_SWAP_SECONDS = 2  # in which a new file is noticed


class Refits:
    """One thread calls `step` now and then."""

    def __init__(self, paths: Sequence[Path], options: LiveOptions) -> None:
        self.refusal = ""  # why the last refit failed, if it did
        self._paths = paths
        self._options = options
        self._lock = FileLock(paths[0].with_name(f"{hidden_name(paths[0])}.refits"), thread_local=False)
        self._running: tuple[subprocess.Popen[str], IO[str]] | None = None
        self._files = ExitStack()
        self._not_before = 0.0
        self._n_failures = 0
        self._started = time.time()
        self._removal_seen = math.inf

    @property
    def is_running(self) -> bool:
        return self._running is not None

    def step(self, followers: Sequence[Follower]) -> None:
        """Finish a refit that has ended, or start one that is due."""
        if self._running is not None:
            if self._running[0].poll() is not None:
                self._finish(*self._running)
        elif time.time() >= self._not_before and self._is_due(followers) and self._is_ours():
            output = self._files.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115 (the stack closes it)
            command = [sys.executable, "-m", "tallyrec.live.refit"]
            process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=output, text=True, start_new_session=True
            )
            self._running = process, output
            assert process.stdin is not None
            with process.stdin:
                json.dump(
                    {"store": self._options.store, "models": list(map(str, self._paths))}, process.stdin
                )
            logger.info("Refitting.")

    def close(self) -> None:
        """End a refit in progress. The model file stays whole."""
        if self._running is not None:
            self._running[0].terminate()
            self._running[0].wait()
        self._files.close()
        self._lock.release(force=True)

    def _is_ours(self) -> bool:
        with suppress(Timeout):
            self._lock.acquire(blocking=False)
        return self._lock.is_locked

    def _is_due(self, followers: Sequence[Follower]) -> bool:
        period, now, first = self._options.refit_seconds, time.time(), followers[0]
        has_removal = any(follower.removals.fitted_users for follower in followers)
        self._removal_seen = min(self._removal_seen, now) if has_removal else math.inf
        if period == math.inf:
            return False
        n_new, n_pairs = first.position - first.mark.position, first.fit.data.n_pairs
        is_old = n_new > 0 and n_pairs > 0 and now - (first.fit.fit_time or self._started) >= period
        has_grown = n_new >= min(max(MIN_EVENTS, 2 * n_pairs), max(_MAX_TAIL, n_pairs / 10))
        return is_old or has_grown or now - self._removal_seen >= min(_REMOVAL_SECONDS, period)

    def _finish(self, process: subprocess.Popen[str], output: IO[str]) -> None:
        output.seek(0)
        self.refusal = (
            f"It ended with the status {process.returncode}." if process.returncode else output.read().strip()
        )
        self._files.close()
        self._running, self._n_failures = None, self._n_failures + 1 if self.refusal else 0
        pause = min(_RETRY_SECONDS * 2 ** min(self._n_failures - 1, 16), self._options.refit_seconds)
        self._not_before = time.time() + max(pause if self.refusal else 0, _SWAP_SECONDS)
        if self.refusal:
            logger.warning("The refit was not swapped in. %s", self.refusal)
