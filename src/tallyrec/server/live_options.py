"""The options of a live server, checked before any worker starts."""

import logging
import math
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from tallyrec.errors import DataError, SettingsError
from tallyrec.io.features import FeaturesLike
from tallyrec.live.follower import fit_of
from tallyrec.live.service import BASELINE, LiveService
from tallyrec.live.store import Store, default_store
from tallyrec.messages import option, shown
from tallyrec.models.loading import load

logger = logging.getLogger(__name__)

KEY_VARIABLE = "TALLYREC_EVENT_KEY"
USUAL_PERIOD = "6h"

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


@dataclass(frozen=True)
class LiveOptions:
    """What a worker needs, besides the model."""

    store: str = field(repr=False)
    refit_seconds: float = math.inf
    against: str | None = None  # a model file, or `BASELINE`
    event_key: str = field(default="", repr=False)

    @classmethod
    def of(
        cls,
        path: Path,
        store: str | os.PathLike[str] | None,
        refit_every: str | None,
        against: str | os.PathLike[str] | None,
        token: str,
    ) -> Self:
        key = os.environ.get(KEY_VARIABLE, "").strip()
        if key and key == token:
            raise SettingsError(
                f"{KEY_VARIABLE} is shown to every visitor, so it must differ from the token."
            )
        other = None if against is None else os.fspath(against)
        if other not in (None, BASELINE) and (
            not Path(str(other)).is_file() or Path(str(other)).resolve() == path.resolve()
        ):
            raise SettingsError(
                f"{option('against')} takes another model file or {BASELINE}, not {shown(other)}."
            )
        return cls(os.fspath(store or default_store(path)), _seconds(refit_every or USUAL_PERIOD), other, key)

    @property
    def other_file(self) -> Path | None:
        return None if self.against in (None, BASELINE) else Path(str(self.against))

    def prepare(self, path: Path, item_features: FeaturesLike | None) -> None:
        """Make the store, so that a fault is one plain error. A catalogue goes only into a new one."""
        is_first_start = self.store == default_store(path) and not Path(self.store).exists()
        if not path.exists() and is_first_start and item_features is None:
            raise DataError(
                f"There is no file {path}.",
                f"To start without a model, give a catalogue with {option('item_features')}.",
            )
        fit = fit_of(load(path) if item_features is not None and path.exists() else None)
        store = Store(self.store)
        try:
            if item_features is not None and store.head().position == 0:
                LiveService(store, [fit], None).change_items(item_features)
            elif item_features is not None:
                logger.info(
                    "The store is in use, so %s is not read again. Send changes to /items.",
                    option("item_features"),
                )
        finally:
            store.close()


def _seconds(period: str) -> float:
    text = str(period).strip().lower()
    if text == "never":
        return math.inf
    found = re.fullmatch(r"(\d+\.?\d*) ?([smhd])", text)
    if found is None or float(found[1]) == 0:
        raise SettingsError(
            f"{option('refit_every')} takes a time such as 30m, 6h or 1d, or never, not {shown(period)}."
        )
    return float(found[1]) * _UNITS[found[2]]
