"""The routes that a live server adds: three that write, and the monitor."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from tallyrec.data.id_text import id_text
from tallyrec.errors import DataError, LimitError
from tallyrec.live.events import Event
from tallyrec.live.monitoring import monitored
from tallyrec.server.guard import BODY, BY_KEY
from tallyrec.server.limits import MAX_BROWSER_EVENTS, MAX_LIST_LENGTH, SMALL_BODY_BYTES, parsed_json
from tallyrec.server.live import LiveWorker
from tallyrec.server.queries import JsonObject
from tallyrec.server.schemas import Id


class GivenEvent(BaseModel):
    """One event."""

    user: Id
    item: Id
    time: str | float | None = Field(None, description="ISO 8601, or seconds since 1970. By default, now.")
    event: str | None = Field(None, description="Its type, such as view or purchase.")
    count: float | None = None
    rating: float | None = None
    basket: Id | None = None
    id: Id | None = Field(None, description="Makes a retry harmless.")
    list_id: str | None = Field(None, description="Of the list that the item was taken from.")


class GivenEvents(BaseModel):
    """Store events, all or none. The body may also be the list alone, or one event."""

    events: list[GivenEvent]


class GivenItems(BaseModel):
    """Change cells of the item table, or add items. Each record has the key item."""

    items: list[dict[str, object]]


class GivenUsers(BaseModel):
    """Remove users from the store, the lists and the model."""

    users: list[Id]


class LiveRoute(NamedTuple):
    """The ``shape`` of its body only describes it, since the library checks what comes."""

    method: str
    path: str
    shape: type[BaseModel] | None
    handler: Callable[[LiveWorker, Request], Awaitable[JsonObject]]


async def _events(worker: LiveWorker, request: Request) -> JsonObject:
    def checked() -> tuple[int, list[Event]]:
        records = _entries(
            request, "events", MAX_BROWSER_EVENTS if request.scope.get(BY_KEY) else MAX_LIST_LENGTH
        )
        return len(records), worker.service.checked(records)  # type: ignore[arg-type]

    is_small = len(request.scope[BODY]) <= SMALL_BODY_BYTES
    n_given, events = checked() if is_small else await run_in_threadpool(checked)
    n_added = await worker.add(events)
    return {"added": n_added, "duplicates": len(events) - n_added, "ignored": n_given - len(events)}


async def _items(worker: LiveWorker, request: Request) -> JsonObject:
    def changed() -> int:
        rows: dict[str, dict[str, object]] = {}
        for number, record in enumerate(_entries(request, "items", MAX_LIST_LENGTH), 1):
            if not isinstance(record, dict) or not _is_id(record.get("item")) or len(record) < 2:
                raise DataError(
                    f"Item {number:,} needs the key item, and a cell such as name. Nothing was changed."
                )
            rows.setdefault(id_text(record.pop("item")), {}).update(record)
        return worker.service.change_items(rows) if rows else 0

    return {"changed": await run_in_threadpool(changed)}


async def _remove(worker: LiveWorker, request: Request) -> JsonObject:
    def removed() -> int:
        entries = _entries(request, "users", MAX_LIST_LENGTH)
        users = [
            each["user"] if isinstance(each, dict) and list(each) == ["user"] else each for each in entries
        ]
        if not all(map(_is_id, users)):
            raise DataError('Give the ids of users, as in {"users": ["ana"]}. Nobody was removed.')
        return worker.service.remove_users(list(map(id_text, users)))

    return {"removed": await run_in_threadpool(removed)}


async def _monitor(worker: LiveWorker, request: Request) -> JsonObject:
    """Expected against actual hits by day, coverage, strangers, traffic and any experiment."""
    days = request.query_params.get("days", "14")
    if not (days.isdecimal() and len(days) < 9):
        raise DataError("days must be a whole number.")
    return (await run_in_threadpool(monitored, worker.service.store, int(days))).summary()


LIVE_ROUTES = (
    LiveRoute("POST", "/events", GivenEvents, _events),
    LiveRoute("POST", "/items", GivenItems, _items),
    LiveRoute("POST", "/users/remove", GivenUsers, _remove),
    LiveRoute("GET", "/monitor", None, _monitor),
)


def _entries(request: Request, name: str, limit: int) -> list[object]:
    """The entries of a body that is a list, an object with only that list under a name, or one entry."""
    body = parsed_json(request.scope[BODY])
    if isinstance(body, dict) and list(body) == [name]:
        body = body[name]
    entries = body if isinstance(body, list) else [body]
    if len(entries) > limit:
        raise LimitError(f"The request has {len(entries):,} {name}, and the limit is {limit:,}.")
    return entries


def _is_id(given: object) -> bool:
    return type(given) in (str, int) and bool(id_text(given))
