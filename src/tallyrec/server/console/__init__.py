"""The pages of a live server. They hold no script, only read, and load nothing from elsewhere."""

from functools import cache
from urllib.parse import urlencode

import jinja2
from starlette.datastructures import QueryParams
from starlette.responses import HTMLResponse

from tallyrec.data.table import printable
from tallyrec.server.console import figures, people
from tallyrec.server.live import LiveWorker

PAGES = {
    "": figures.overview,
    "/console/experiment": figures.experiment,
    "/console/trending": people.trending,
    "/console/customer": people.customer,
    "/console/product": people.product,
    "/console/cart": people.cart,
    "/console/search": people.search,
}
"""What fills the template of the same name, by path."""

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def page(worker: LiveWorker, path: str, query: QueryParams) -> HTMLResponse:
    """One page. What it asks the model is not recorded as lists."""
    fill = PAGES[path]
    template = _environment().get_template(f"{fill.__name__}.html")
    html = template.render(fill(worker, query), page=fill.__name__, query=query, root="../" if path else "./")
    return HTMLResponse(html.encode(errors="replace"), headers=_HEADERS)


@cache
def _environment() -> jinja2.Environment:
    loader = jinja2.PackageLoader(__package__, ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {
        "text": printable,
        "number": figures.number,
        "ago": figures.ago,
        "fields": _fields,
    }
    return environment


def _fields(fields: dict[str, object]) -> str:
    return urlencode(fields, doseq=True, errors="replace")
