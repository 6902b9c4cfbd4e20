"""Logs that never hold a request up, whatever becomes of their readers.

A write to a full pipe or a lost disk waits for good. So lines wait in memory for a thread of their own, and
are dropped when too many wait. That thread takes no lock of ``logging`` or of a Python stream: Python needs
those in order to exit.
"""

import io
import logging
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

STANDARD_OUTPUT = Path("-")

_MAX_WAITING_LINES = 20_000
_PAUSE_SECONDS = 0.02  # a thread that woke for each line would take the GIL from the requests
_PIECE_BYTES = 4096  # Linux writes this much to a pipe at once, so several workers' lines do not mix
_DRAIN_SECONDS = 1


class Log(io.RawIOBase):
    """A stream to a path or a descriptor, whose writes return at once. ``on_loss`` counts unwritten lines."""

    def __init__(self, target: Path | int, on_loss: Callable[[int], None] | None = None) -> None:
        self.name = str(target)
        self._target = target
        self._file: io.FileIO | None = None
        self._on_loss = on_loss or (lambda n_lines: None)
        self._waiting: deque[bytes] = deque()
        self._is_writing = False
        threading.Thread(target=self._keep_writing, daemon=True).start()

    def writable(self) -> bool:
        return True

    def write(self, line: "ReadableBuffer") -> int:
        content = bytes(line)
        if len(self._waiting) < _MAX_WAITING_LINES:
            self._waiting.append(content)
        else:
            self._on_loss(1)
        return len(content)

    def drain(self) -> None:
        """Give the lines that wait a moment to be written."""
        deadline = time.monotonic() + _DRAIN_SECONDS
        while (self._waiting or self._is_writing) and time.monotonic() < deadline:
            time.sleep(_PAUSE_SECONDS)

    def close(self) -> None:
        if not self.closed:
            self.drain()
        super().close()

    def _keep_writing(self) -> None:
        while not self.closed:
            self._is_writing = True
            while self._waiting and not self.closed:
                piece = self._waiting.popleft()
                while self._waiting and len(piece) + len(self._waiting[0]) <= _PIECE_BYTES:
                    piece += self._waiting.popleft()
                self._write_piece(piece)
            self._is_writing = False
            time.sleep(_PAUSE_SECONDS)
        if self._file:
            self._file.close()

    def _write_piece(self, piece: bytes) -> None:
        try:
            # A file is opened anew, since it may have been rotated. A named pipe must stay open meanwhile.
            earlier, self._file = self._file, io.FileIO(self._target, "a", isinstance(self._target, Path))
            if earlier:
                earlier.close()
            while piece:
                piece = piece[self._file.write(piece) or 0 :]
                if piece:  # the process that made the pipe may have made it non-blocking
                    time.sleep(_PAUSE_SECONDS)
        except OSError:
            self._on_loss(piece.count(b"\n"))


def access_log(path: Path, on_loss: Callable[[int], None]) -> Log:
    """A log that is added to a file, or to standard output."""
    return Log(1 if path == STANDARD_OUTPUT else path.absolute(), on_loss)


@contextmanager
def error_log() -> Iterator[Log]:
    """Send standard error through a log within the block, with the handlers that already write to it.

    A program that has put a stream of its own in its place keeps that.
    """
    stream = sys.__stderr__
    loggers = [logging.root, logging.getLogger("tallyrec")]
    handlers = [
        handler
        for logger in loggers
        for handler in logger.handlers
        if isinstance(handler, logging.StreamHandler) and handler.stream is stream
    ]
    with Log(2) as log, ExitStack() as stack:
        if stream is not None and sys.stderr is stream:
            text = io.TextIOWrapper(log, stream.encoding, "backslashreplace", line_buffering=True)
            stack.enter_context(redirect_stderr(text))
            for handler in handlers:
                handler.setStream(text)
                stack.callback(handler.setStream, stream)
        yield log
