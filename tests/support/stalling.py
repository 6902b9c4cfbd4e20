"""A server with two more routes: one that blocks its event loop, and one that is long but honest."""

import asyncio
import logging
import os
import socket
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

from starlette.responses import JSONResponse

from tallyrec.server import processes

HUNG_SECONDS = 1.5


class Stalling(processes.Service):
    @contextmanager
    def app(self, is_worker=False):
        async def answer(scope, receive, send):
            if scope["type"] != "http":
                return await usual(scope, receive, send)
            if scope["path"] == "/stuck":
                threading.Event().wait()
            if scope["path"] == "/long":
                await asyncio.to_thread(time.sleep, 2 * HUNG_SECONDS)
            await JSONResponse(os.getpid())(scope, receive, send)

        with super().app(is_worker) as usual:
            yield answer


def serve(path):
    """One worker, under a supervisor."""
    logging.basicConfig()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        print(f"http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr)
        processes.run_workers(Stalling(Path(path), 1, None, "", HUNG_SECONDS), listener, 1)
