"""Requests to an app in this process."""

import asyncio
from contextlib import contextmanager

import httpx

from tallyrec.server.processes import Service


def client_of(app):
    return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1")


def asking(app):
    def ask(route, body=None, method=None, **options):
        options["content" if isinstance(body, bytes) else "json"] = body
        method = method or ("GET" if body is None else "POST")
        return asyncio.run(client_of(app).request(method, route, **options))

    return ask


@contextmanager
def asking_model(model, folder):
    model.save(folder / "m.tally")
    with Service(folder / "m.tally", None, None, "").app() as app:
        yield asking(app)


def items_of(answer):
    return [row["item"] for row in answer["items"]]
