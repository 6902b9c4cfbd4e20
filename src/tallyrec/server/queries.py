"""The routes of the queries: from a request's fields, through its `Result`, to the answer's content."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np

from tallyrec.data.id_text import id_text
from tallyrec.data.table import Table
from tallyrec.data.vocabulary import Ids
from tallyrec.errors import SettingsError
from tallyrec.numerics.threads import spans
from tallyrec.query.declarations import Explain, Predict, PredictInterval, Recommend
from tallyrec.query.explanations import PRIOR, part_totals, row_parts
from tallyrec.query.methods import requests_by
from tallyrec.query.notes import MAX_UNKNOWN_IDS
from tallyrec.query.rankings import page_of
from tallyrec.query.recommending import known_users
from tallyrec.query.request import AnyRequest, Cost, Kind, first_parameter, parameters_of, refuse_others
from tallyrec.server import answers, schemas
from tallyrec.server.watch import Served

JsonObject = dict[str, object]
Handler = Callable[[Served, JsonObject], JsonObject]
"""Takes the fields that a client gave, and returns the content of the answer."""

_ROWS_AT_A_TIME = 50_000  # of a batch
_ALL = slice(None)
_ONE_ID = (Kind.USERS, Kind.ITEMS, Kind.ITEM)


class QueryRoute(NamedTuple):
    """A route that asks the model."""

    method: str
    path: str
    shape: type[schemas.Shape]
    answer: type[answers.Answer]
    handler: Handler
    cost: Cost


def query_routes() -> list[QueryRoute]:
    """A POST for each route in the table of queries, and a GET where a query string can hold the request."""
    routes = []
    for path, request_types in requests_by("route").items():
        usual = request_types[0]
        answer, handler = _NO_LISTS.get(usual) or (_list_answer(usual), partial(_one_list, request_types))
        for method in ("GET", "POST"):
            if shape := schemas.shape_of(path.title().replace("/", ""), request_types, method):
                routes.append(QueryRoute(method, path, shape, answer, handler, usual.cost))
    batch = QueryRoute(
        "POST", "/recommend/batch", schemas.batch_shape(), answers.Batch, _batch, Cost.ORDINARY
    )
    return [*routes, batch]


def _request(request_type: type[AnyRequest], fields: JsonObject) -> AnyRequest:
    """A request of this type, from those of the fields that it takes."""
    arguments = {}
    for name, parameter in parameters_of(request_type).items():
        value = fields.get(schemas.field_name(parameter))
        if value is None:
            continue
        if parameter.kind is Kind.HISTORY:
            value = _history(value)
        arguments[name] = [value] if parameter.kind in _ONE_ID else value
    if request_type.takes_strangers and first_parameter(request_type).name not in arguments:
        arguments.setdefault("visit", {})  # or it would be a list for every user
    return request_type(**arguments)


def _history(given: object) -> object:
    """A history as the library takes it. An id becomes a record, since a list of ids could name users."""
    if not isinstance(given, list):
        return given
    return [dict(each) if isinstance(each, schemas.HistoryRecord) else {"item": each} for each in given] or {}


def _list_answer(request_type: type[AnyRequest]) -> type[answers.Answer]:
    if request_type.entry == "user":
        return answers.Users
    return answers.Recommendations if _has_cold_starts(request_type) else answers.Items


def _has_cold_starts(request_type: type[AnyRequest]) -> bool:
    return request_type.takes_strangers or "cold_start" in parameters_of(request_type)


def _one_list(request_types: Sequence[type[AnyRequest]], served: Served, fields: JsonObject) -> JsonObject:
    """The content of `_list_answer`."""
    usual = chosen = request_types[0]
    if len(request_types) > 1:
        names = [schemas.field_name(first_parameter(each)) for each in request_types]
        _require_one_of(names, fields)
        chosen = next(each for each, name in zip(request_types, names, strict=True) if name in fields)
        refuse_others(chosen, fields.keys() - names)
    result = served.answer(_request(chosen, fields))
    entries = f"{chosen.entry}s"
    content: JsonObject = {entries: _entries(result.table, chosen), f"unknown_{entries}": result.unknown_ids}
    if _has_cold_starts(usual):
        content["cold_start"] = result.cold_starts > 0
    if served.live is not None:
        content["list_id"] = next(iter(result.list_ids.values()), None)
    return content | {"notices": result.notices}


def _batch(served: Served, fields: JsonObject) -> JsonObject:
    """The content of `answers.Batch`. Its lists are ranked as they are sent, so they are never all held."""
    users = cast(list[str | int], fields.pop("users"))
    fit = served.fit
    if not fields.get("cold_start"):
        known_users(fit, users)  # an unknown one is refused before any list is sent
    is_cold = (fit.data.users.indices(users) < 0) & (not fields.get("only_seen"))
    make_request: Callable[..., Recommend] = Recommend
    n, offset = page_of(make_request(**fields))
    unknown: list[str] = []  # these two are complete once the lists have been read
    notices: list[str] = []

    def lists() -> Iterator[JsonObject]:
        """A user may be asked for twice, and a list may be empty."""
        for first, stop in spans(len(users), _ROWS_AT_A_TIME // (offset + n)):
            texts = list(map(id_text, users[first:stop]))
            result = served.answer(make_request(list(dict.fromkeys(texts)), **fields))
            unknown[:] = list(dict.fromkeys([*unknown, *result.unknown_ids]))[:MAX_UNKNOWN_IDS]
            notices[:] = dict.fromkeys([*notices, *result.notices])
            table = result.table
            edges = [*np.flatnonzero(table["rank"] == offset + 1).tolist(), len(table)]
            rows_of = {id_text(table["user"][start]): slice(start, end) for start, end in pairwise(edges)}
            for place, text in enumerate(texts, first):
                items = _entries(table, Recommend, rows_of.get(text, slice(0)))
                recorded = {} if served.live is None else {"list_id": result.list_ids.get(text)}
                yield {"user": users[place], "items": items, "cold_start": bool(is_cold[place]), **recorded}

    return {"lists": lists(), "cold_starts": int(is_cold.sum()), "unknown_items": unknown, "notices": notices}


def _predict(served: Served, fields: JsonObject) -> JsonObject:
    """The content of `answers.Predictions`."""
    result = served.answer(_request(Predict, fields))
    content: JsonObject = {"scores": result.table["score"].tolist()}
    if "probability" in result.table:
        content["probabilities"] = result.table["probability"].tolist()
    if "interval" in fields:
        bounds = served.answer(_request(PredictInterval, fields)).table
        content |= {name: bounds[name].tolist() for name in PredictInterval.COLUMNS}
    return content | {"notices": result.notices}


def _explain(served: Served, fields: JsonObject) -> JsonObject:
    """The content of `answers.Explanation`."""
    if "visit" not in fields or "history" in fields:
        _require_one_of(["user", "history"], fields)
    user = [fields["user"]] if "user" in fields else _history(fields.get("history"))
    visit = _history(fields.get("visit"))
    result = served.answer(Explain(cast(Ids, user), [cast(str, fields["item"])], visit=cast(Ids, visit)))
    table = result.table
    parts = part_totals(table)
    is_item = table["item"] != [f"({part})" for part in row_parts(table)]
    return {
        "score": float(table["contribution"].sum()),
        "prior": parts.get(PRIOR, 0.0),
        "parts": parts,
        "items": _rows(table, ["part"] if visit is None else [], is_item),
        "notices": result.notices,
    }


_NO_LISTS: Mapping[type[AnyRequest], tuple[type[answers.Answer], Handler]] = {
    Predict: (answers.Predictions, _predict),
    Explain: (answers.Explanation, _explain),
}


def _require_one_of(names: Sequence[str], fields: JsonObject) -> None:
    if sum(name in fields for name in names) != 1:
        raise SettingsError(f"Give either a {' or a '.join(names)}.")


def _entries(table: Table, request_type: type[AnyRequest], rows: slice = _ALL) -> list[JsonObject]:
    """The rows of one list, without the columns that describe its owner."""
    owners_name = "name" if request_type.entry == "user" else None
    return _rows(table, [request_type.owner, "cold_start", owners_name], rows)


def _rows(table: Table, left_out: Sequence[str | None], rows: slice | np.ndarray) -> list[JsonObject]:
    """One object for each of some rows of a table."""
    names = [name for name in table.columns if name not in left_out]
    columns = [table[name][rows].tolist() for name in names]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
