"""A model behind an HTTP API. ``docs/serving.md`` lists the routes."""

import logging
import os
import socket
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from tallyrec.errors import SettingsError, TallyrecError, needing_extra
from tallyrec.messages import option
from tallyrec.server.origins import is_loopback
from tallyrec.settings import whole

if TYPE_CHECKING:
    from tallyrec.io.features import FeaturesLike

logger = logging.getLogger(__name__)

TOKEN_VARIABLE = "TALLYREC_TOKEN"
MAX_WORKERS = 256


def serve(
    path: str | os.PathLike[str],
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    n_threads: int | None = None,
    workers: int = 1,
    access_log: str | os.PathLike[str] | None = None,
    live: bool = False,
    store: str | os.PathLike[str] | None = None,
    refit_every: str | None = None,
    against: str | os.PathLike[str] | None = None,
    item_features: "FeaturesLike | None" = None,
) -> None:
    """Answer requests from the model file at ``path`` until interrupted, following it when it is replaced.

    If the environment variable ``TALLYREC_TOKEN`` is set, requests need it as a bearer token.

    Parameters
    ----------
    path
        A model file. A replacement that cannot be loaded leaves the previous model in service.
    host
        The address to listen on. Any but loopback requires a token.
    port
        The port to listen on. 0 takes a free one.
    n_threads
        The threads that one request may use, in place of the model's own setting.
    workers
        The processes that answer, each with its own copy of the model. Of several, one that dies or hangs
        is replaced.
    access_log
        A file that gets a line of JSON for each request, without ids or tokens. "-" is standard output.
    live
        Also take events, which count at once, refit the file with them, and show a console. The options below
        need this. ``TALLYREC_EVENT_KEY`` may hold a key with which browsers can send events.
    store
        A SQLite file or a PostgreSQL URL. By default it is the model's path with ``.live.db`` added.
    refit_every
        Such as ``"30m"`` or ``"1d"``, or ``"never"``. By default 6 hours.
    against
        Another model file, or ``"popular"``. Half of the users get its lists.
    item_features
        A catalogue for a new store. With one, the model file need not exist yet.

    Examples
    --------
    >>> model.save("plays.tally")
    >>> tallyrec.serve("plays.tally", port=8000)  # doctest: +SKIP
    """
    port = whole(0, 65535)("port", port)
    workers = whole(1, MAX_WORKERS)("workers", workers)
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not (token or is_loopback(host)):
        raise SettingsError(
            f"Serving on {host!r} would show users' histories to the network. Set {TOKEN_VARIABLE} to a long "
            "secret, which clients then send as a bearer token."
        )
    if workers > 1 and threading.current_thread() is not threading.main_thread():
        raise SettingsError(
            f"{option('workers', workers)} needs the main thread, which receives the signals."
        )
    with needing_extra("serve", "Serving"):
        from tallyrec.server import logs, processes
    from tallyrec.models.loading import load

    options = None
    if live:
        with needing_extra("serve", "Serving"):
            from tallyrec.server import console, live_options  # noqa: F401 (the console needs more of the extra)
        options = live_options.LiveOptions.of(Path(path), store, refit_every, against, token)
        options.prepare(Path(path), item_features)
    given = {"store": store, "refit_every": refit_every, "against": against, "item_features": item_features}
    for name in [name for name, value in given.items() if value is not None and not live]:
        raise SettingsError(f"{option(name)} goes with {option('live', True)}.")
    service = processes.Service(
        Path(path), n_threads, _checked_log(access_log, Path(path)), token, live=options
    )
    if workers == 1:
        with service.app() as app, _listener(host, port) as listener:
            _announce(path, host, listener)
            processes.run_here(app, listener)
    else:
        if Path(path).exists() or not live:
            load(path, n_threads=n_threads)  # so that a bad file is one plain error
        with logs.error_log(), _listener(host, port) as listener:
            _announce(path, host, listener)
            processes.run_workers(service, listener, workers)


def _announce(path: str | os.PathLike[str], host: str, listener: socket.socket) -> None:
    address = f"[{host}]" if ":" in host else host
    logger.info("Serving %s at http://%s:%d. Stop with Ctrl-C.", path, address, listener.getsockname()[1])


def _checked_log(access_log: str | os.PathLike[str] | None, model_file: Path) -> Path | None:
    """The access log's path, once it is known that it can be written."""
    from tallyrec.server.logs import STANDARD_OUTPUT
    from tallyrec.storage.locking import refusing_unwritable

    if access_log is None:
        return None
    path = Path(access_log)
    if path.exists() and model_file.exists() and path.samefile(model_file):
        raise SettingsError(f"{option('access_log')} names the model file. Give it a file of its own.")
    if path != STANDARD_OUTPUT and not path.is_fifo():  # opening a pipe waits for its reader
        with refusing_unwritable(path):
            path.open("a").close()
    return path


def _listener(host: str, port: int) -> socket.socket:
    """A socket that already listens, so that a busy port is one plain error and a free one can be shown."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise TallyrecError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener
