"""A model that follows its file."""

import hashlib
import logging
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from tallyrec.data.features import FeatureKind
from tallyrec.models.base import AnyModel
from tallyrec.models.loading import restored
from tallyrec.query import declarations
from tallyrec.query.fitted import Fitted, fitted
from tallyrec.query.request import AnyRequest, Result
from tallyrec.storage import model_file
from tallyrec.storage.archive import file_bytes
from tallyrec.storage.locking import file_version

if TYPE_CHECKING:
    from tallyrec.live.service import LiveService

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.25
_FINGERPRINT_DIGITS = 16


class Served(NamedTuple):
    """A model, and what tells it from the others that have been in its file."""

    model: AnyModel | None  # None while a live server has had no model
    fingerprint: str  # the start of the file's SHA-256
    fitted_at: str | None  # ISO 8601, if the file records it
    age_from: float  # the same in seconds since 1970, or else the time of the file's last change
    live: "LiveService | None" = None

    @property
    def name(self) -> str:
        return "Popularity" if self.model is None else type(self.model).__name__

    @property
    def fit(self) -> Fitted:
        """The model's fit, with the events since if it is live."""
        if self.live is not None:
            return self.live.views[0]
        if self.model is None:
            from tallyrec.live.follower import fit_of

            return fit_of(None)
        return fitted(self.model)

    def answer(self, request: AnyRequest) -> Result:
        return request.answer(self.fit) if self.live is None else self.live.answer(request)

    @classmethod
    def read(cls, path: Path, n_threads: int | None = None) -> "Served":
        """The model and its fingerprint, from one reading of the file."""
        content = file_bytes(path)
        fingerprint = hashlib.sha256(content).hexdigest()[:_FINGERPRINT_DIGITS]
        saved = model_file.from_bytes(content, path)
        del content  # as large as the model
        model = restored(saved, path, n_threads)
        if saved.fit_time is None:
            return cls(model, fingerprint, None, _change_time(path))
        fitted_at = datetime.fromtimestamp(saved.fit_time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        return cls(model, fingerprint, fitted_at, saved.fit_time)


class WatchedModel:
    """A model that is loaded anew whenever its file changes, for the length of a ``with`` block.

    A request reads ``served`` once and keeps it, so a swap never touches one in progress.
    """

    def __init__(self, path: Path, n_threads: int | None = None, may_be_missing: bool = False) -> None:
        self.path = path
        self._n_threads = n_threads
        self._version = file_version(path)
        is_missing = may_be_missing and self._version is None
        self.served = Served(None, "", None, time.time()) if is_missing else self._load()
        self.n_loads = int(not is_missing)
        self._settled_version = self._version
        self.stale = False  # whether the file has been replaced by one that could not be loaded
        self._stopped = threading.Event()

    @property
    def is_current(self) -> bool:
        """Whether the file as it is now has been loaded, or found to be bad."""
        return file_version(self.path) == self._settled_version

    def __enter__(self) -> Self:
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self._stopped.set()

    def _watch(self) -> None:
        """A file that fails gets a second try before it is reported, since it may be half written."""
        has_failed_once = False
        while not self._stopped.wait(_POLL_SECONDS):
            version = file_version(self.path)
            is_new = version != self._version
            if is_new or has_failed_once:
                self._version = version
                has_failed_once = not self._reload(is_last_try=not is_new) and is_new
            else:
                self._settled_version = version

    def _reload(self, is_last_try: bool) -> bool:
        """Whether the file could be loaded."""
        try:
            self.served = self._load()
        except Exception as error:  # whatever is wrong with the new file, the old model still answers
            if is_last_try:
                self.stale = True
                logger.warning("%s Still serving the earlier model.", error)
            return False
        self.n_loads += 1
        self.stale = False
        logger.info("Loaded the new %s, with the fingerprint %s.", self.path, self.served.fingerprint)
        return True

    def _load(self) -> Served:
        served = Served.read(self.path, self._n_threads)
        _warm_up(served.fit)
        return served


def _change_time(path: Path) -> float:
    with suppress(OSError):
        return path.stat().st_mtime
    return time.time()


def _warm_up(fit: Fitted) -> None:
    """Run each query once, so that no request waits for a kernel or an index."""
    user = fit.data.users.ids[0]
    item = fit.data.items.ids[0]
    for request in (
        declarations.Recommend([user, ""], cold_start=True),
        declarations.Recommend([user], only_seen=True),
        declarations.Recommend([user], boost={item: 2}, visit=[item]),
        declarations.RecommendFor([item]),
        declarations.Audience([item], allow=[user]),
        declarations.SimilarItems(item),
        declarations.Explain(user, item),
    ):
        request.answer(fit)
    table = fit.data.item_table
    for name, column in ({} if table.features is None else table.features.columns).items():
        if column.kind is not FeatureKind.TEXT:  # rules seldom read prose, whose index is large
            table.index(name)
