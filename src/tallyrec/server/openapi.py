"""The OpenAPI document of the routes."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import TYPE_CHECKING

from pydantic import BaseModel
from pydantic.json_schema import JsonSchemaValue, models_json_schema

from tallyrec.server.answers import Health, Refusal
from tallyrec.server.queries import QueryRoute
from tallyrec.server.schemas import JSON_KINDS

if TYPE_CHECKING:
    from tallyrec.server.live_routes import LiveRoute

_REFERENCE = "#/components/schemas/{model}"


def openapi_document(
    routes: Sequence[QueryRoute], has_token: bool, has_metrics: bool, live_routes: "Sequence[LiveRoute]" = ()
) -> JsonSchemaValue:
    """The routes of the queries, and those of the server's own state."""
    shapes: set[type[BaseModel]] = {
        Health,
        Refusal,
        *(shape for route in routes for shape in (route.shape, route.answer)),
    }
    shapes |= {route.shape for route in live_routes if route.shape}
    _, found = models_json_schema([(shape, "validation") for shape in shapes], ref_template=_REFERENCE)
    paths: dict[str, JsonSchemaValue] = {}
    for route in routes:
        operation = _query_operation(route, found["$defs"][route.shape.__name__])
        paths.setdefault(route.path, {})[route.method.lower()] = operation
    for live in live_routes:
        name = live.method.lower() + live.path.replace("/", "_")
        operation = _operation(name, (live.shape or live.handler).__doc__ or "", {"application/json": {}})
        if live.shape is not None:
            operation["requestBody"] = {"required": True, "content": _json_content(live.shape)}
        paths[live.path] = {live.method.lower(): operation}
    health = _operation("get_health", "The one route that needs no token.", _json_content(Health))
    paths["/health"] = {"get": health | {"security": []}}
    if has_metrics:
        paths["/metrics"] = {"get": _operation("get_metrics", "Metrics for Prometheus.", {"text/plain": {}})}
    document: JsonSchemaValue = {
        "openapi": "3.1.0",
        "info": {"title": "tallyrec", "version": version("tallyrec")},
        "paths": paths,
        "components": {"schemas": found["$defs"]},
    }
    if has_token:
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"token": []}]
    return document


def _operation(name: str, about: str, content: JsonSchemaValue) -> JsonSchemaValue:
    answer = {"description": "The answer", "content": content}
    return {"operationId": name, "description": about, "responses": {"200": answer}}


def _query_operation(route: QueryRoute, shape: JsonSchemaValue) -> JsonSchemaValue:
    name = route.method.lower() + route.path.replace("/", "_")
    operation = _operation(name, route.answer.__doc__ or "", _json_content(route.answer))
    for status, about in (("404", "An unknown user or item"), ("422", "Any other fault")):
        operation["responses"][status] = {"description": about, "content": _json_content(Refusal)}
    if route.method == "POST":
        return operation | {"requestBody": {"required": True, "content": _json_content(route.shape)}}
    parameters = []
    for name, field in shape["properties"].items():
        value = {"schema": field}
        if route.shape.kinds[name] in JSON_KINDS:
            value = {"content": {"application/json": value}}
        parameters.append(
            {"name": name, "in": "query", "required": name in shape.get("required", ()), **value}
        )
    return operation | {"parameters": parameters}


def _json_content(shape: type[BaseModel]) -> JsonSchemaValue:
    return {"application/json": {"schema": {"$ref": _REFERENCE.format(model=shape.__name__)}}}
