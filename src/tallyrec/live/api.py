"""`Live`, the library's form of a live service."""

import logging
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Self

from tallyrec.data.table import Table
from tallyrec.data.vocabulary import Ids
from tallyrec.errors import DatabaseError, SettingsError
from tallyrec.io.features import FeaturesLike
from tallyrec.live.batches import EventsLike
from tallyrec.live.follower import fit_of
from tallyrec.live.monitoring import Monitoring, monitored
from tallyrec.live.refit import refitted, tidy
from tallyrec.live.service import BASELINE, LiveService
from tallyrec.live.store import Store
from tallyrec.messages import shown
from tallyrec.models.base import AnyModel, Model
from tallyrec.query.fitted import Fitted, fitted
from tallyrec.query.methods import QueryMethods
from tallyrec.query.request import AnyRequest, Result

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.2  # for what other processes have added
_FLUSHED_LISTS = 1000


class RecordedLists(Table):
    """Lists that a `Live` has recorded. ``list_ids`` has each one's id, by its owner's id as text."""

    list_ids: Mapping[str, str] = {}


class Live(QueryMethods):
    """A model together with the events since its fit. It answers the model's queries, up to date.

    Parameters
    ----------
    model
        A fitted model. With None, everyone gets what is popular until `refit` has made one.
    store
        A SQLite file or a PostgreSQL URL, which other processes may share. By default, memory.
    against
        Another fitted model, or ``"popular"``. Half of the users get its lists, and `monitor` compares them.

    Examples
    --------
    >>> live = tallyrec.Live(model)
    >>> live.add([{"user": "gil", "item": "tea"}])
    1
    >>> live.recommend("gil", only_seen=True)["item"].tolist()
    ['tea']
    """

    def __init__(
        self,
        model: AnyModel | None = None,
        store: str | os.PathLike[str] | None = None,
        *,
        against: AnyModel | str | None = None,
    ) -> None:
        if not (model is None or isinstance(model, Model)):
            raise SettingsError(
                f"Live takes a fitted model, not {shown(model)}. Open a file with tallyrec.load."
            )
        if not (against is None or isinstance(against, Model) or against == BASELINE):
            raise SettingsError(f"against takes a fitted model or {BASELINE!r}, not {shown(against)}.")
        self._models = [model, against] if isinstance(against, Model) else [model]
        name = repr(against) if isinstance(against, Model) else against
        fits = self._fits()
        self._service = LiveService(Store(store), fits, name)
        self._polled = time.monotonic()

    def __repr__(self) -> str:
        return f"Live({self.model!r}, with {len(self._service.views[0].tail.rows):,} events since its fit)"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def model(self) -> AnyModel | None:
        """The model in service, without the events since its fit."""
        return self._models[0]

    def add(self, events: EventsLike) -> int:
        """Store a batch of events, all or none, and return how many were new.

        Parameters
        ----------
        events
            Records or a table, with ``user`` and ``item``, and perhaps ``time``, ``event``, ``count`` or
            ``rating``, ``basket``, ``id`` and ``list_id``. A file like the model's log will do too.

        Examples
        --------
        >>> live = tallyrec.Live(model)
        >>> event = {"user": "ana", "item": "pot", "id": "order-17"}
        >>> live.add(event), live.add(event)
        (1, 0)
        """
        service = self._service
        checked = service.checked(events)
        n_new = service.store.append([checked])[0][0] if checked else 0
        self._poll(is_due=n_new > 0)
        return n_new

    def update_items(self, items: FeaturesLike) -> int:
        """Change cells of the item table, such as stock or prices, or add items. Returns the number of items.

        Parameters
        ----------
        items
            A table of items, or a mapping of item to its cells. Cells that are not given stay as they are.

        Examples
        --------
        >>> live = tallyrec.Live(model)
        >>> live.update_items({"pot": {"stock": 0}, "beans": {"stock": 4}})
        2
        >>> live.recommend("ana", where={"stock": {"min": 1}})["item"].tolist()
        ['beans']
        """
        return self._service.change_items(items)

    def remove_users(self, users: Ids) -> int:
        """Delete users from the store and the lists now, and from the model at the next `refit`.

        Returns how many of them were known.

        Parameters
        ----------
        users
            One user's id, or several.

        Examples
        --------
        >>> tallyrec.Live(model).remove_users("ana")
        1
        """
        return self._service.remove_users(users)

    def refit(self) -> AnyModel | None:
        """Fit the store's events into a new model, check it, put it in service and return it.

        If it fails the check, a warning says why, and the old model stays.

        Examples
        --------
        >>> live = tallyrec.Live(model)
        >>> live.add({"user": "gil", "item": "tea"})
        1
        >>> "gil" in live.refit().user_ids
        True
        """
        service = self._service
        service.recorder.flush()
        for arm, model in enumerate(self._models):
            refit = refitted(model, service.store)
            if refit.refusal:
                logger.warning("The refit was not swapped in. %s", refit.refusal)
            if refit.model is not None:
                service.swap(arm, fitted(refit.model))
                self._models[arm] = refit.model
        tidy(service.store, self._fits())
        return self.model

    def monitor(self, days: int = 14) -> Monitoring:
        """Compare the lists that were given with what people then did.

        Parameters
        ----------
        days
            How many days to show, up to 35.

        Examples
        --------
        >>> live = tallyrec.Live(model)
        >>> best = live.recommend("ana", n=1)
        >>> live.add({"user": "ana", "item": best["item"][0], "list_id": best.list_ids["ana"]})
        1
        >>> live.monitor().days[["kind", "lists", "hits", "clicked"]]
        kind       lists  hits  clicked
        recommend      1     1        1
        (1 row)
        """
        self._service.recorder.flush()
        self._service.publish_facts()
        return monitored(self._service.store, days)

    def close(self) -> None:
        """Write the last recorded lists, and let go of the store.

        Examples
        --------
        >>> tallyrec.Live(model, store="shop.db").close()
        """
        try:
            self._service.recorder.flush()
        finally:
            self._service.store.close()

    def _answer(self, request: AnyRequest) -> Result:
        self._poll(is_due=False)
        result = self._service.answer(request)
        if not result.list_ids:
            return result
        table = RecordedLists(dict(result.table))
        table.list_ids = result.list_ids
        return result._replace(table=table)

    def _poll(self, is_due: bool) -> None:
        """Keep up with the store. While that is away, the lists go by what is known."""
        service = self._service
        if is_due or (service.store.is_shared and time.monotonic() - self._polled > _POLL_SECONDS):
            with suppress(DatabaseError):
                service.catch_up()
                service.recorder.flush()
            self._polled = time.monotonic()
        elif len(service.recorder) >= _FLUSHED_LISTS:
            with suppress(DatabaseError):
                service.recorder.flush()

    def _fits(self) -> list[Fitted]:
        return list(map(fit_of, self._models))
