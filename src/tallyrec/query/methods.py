"""The table of queries. It is also the part of `Model` that answers them."""

import inspect
import logging
import re
import textwrap
from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, Concatenate, Literal, ParamSpec, TypeVar, cast

from tallyrec.query import declarations
from tallyrec.query.request import AnyRequest, Kind, Request, Result, parameters_of

if TYPE_CHECKING:
    from tallyrec.query.fitted import Fitted

logger = logging.getLogger(__name__)

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

_HISTORY = (
    "A mapping of item to count, a list of records with the keys ``item`` and perhaps ``count``, "
    "``time`` and ``event``, or a table or the ``Path`` of a file"
)
_FORMS = {  # how a Python caller writes each kind of parameter
    Kind.USERS: "One user's id, several, or None for all.",
    Kind.ITEMS: "One item's id, several, or None for all.",
    Kind.CART: "None gives every item a list.",
    Kind.USER_OR_HISTORY: f"One user's id, or the history of someone else. {_HISTORY} is a history.",
    Kind.HISTORY: f"{_HISTORY}, which may hold many users. A list of items or one item will do too. "
    "Only a model that uses times reads them.",
    Kind.CANDIDATES: "A table of users and items, or a mapping of user to items.",
    Kind.FILTER: "Unknown ids change nothing. A mapping of {owner} to a list of {entry}s, "
    "or a table with those two columns, gives each list that it names its own.",
    Kind.WHERE: "A mapping of column to a value, or to a list of which one must match. Numbers and dates "
    'also take a range, such as ``{{"min": 5, "max": 20}}``. A mapping with the key ``not`` rules '
    "values out, and one with ``all`` asks for every one of several.",
    Kind.AT_LEAST: 'Such as ``{{"brand": {{"Acme": 2}}}}``. A value may be a range: ``"2024-06-01.."``.',
    Kind.COLUMNS: "One column's name, or several.",
    Kind.AT_MOST: "A mapping of column to number.",
    Kind.BOOST: "A mapping of {entry} to a positive factor, or of a column to such a mapping of its values.",
    Kind.CLIENT: "A Dask ``Client``, whose workers each get the model.",
}


def as_method(
    make_request: Callable[Arguments, Request[Returned]],
) -> Callable[Concatenate[object, Arguments], Returned]:
    """The method that takes a request's parameters, logs the result's notices, and returns its table."""

    def method(model: object, /, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Returned:
        request = make_request(*arguments, **keywords)
        result = cast(QueryMethods, model)._answer(request)
        for notice in result.notices:
            logger.warning("%s", notice)
        return request.returned(result)

    request_type = cast(type[AnyRequest], make_request)
    method.__name__ = re.sub("(?<=.)([A-Z])", r"_\1", request_type.__name__).lower()
    method.__qualname__ = request_type.__init__.__qualname__ = f"Model.{method.__name__}"  # for a TypeError
    method.__doc__ = _docstring(request_type)
    vars(method).update(__signature__=_signature(request_type), request_type=request_type)
    return method


def _signature(request_type: type[AnyRequest]) -> inspect.Signature:
    parameters = [inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)]
    for parameter in inspect.signature(request_type).parameters.values():
        plain_type = parameter.annotation.__origin__
        parameters.append(parameter.replace(annotation=getattr(plain_type, "__forward_arg__", plain_type)))
    return inspect.Signature(parameters)


def _docstring(request_type: type[AnyRequest]) -> str:
    """The request's own, with a section of parameters before its examples."""
    lines = ["Parameters", "----------"]
    for parameter in parameters_of(request_type).values():
        form = _FORMS.get(parameter.kind, "").format(owner=request_type.owner, entry=request_type.entry)
        text = textwrap.fill(f"{parameter.text} {form}", 100, break_on_hyphens=False)
        lines += [parameter.name, textwrap.indent(text, "    ")]
    about, heading, examples = inspect.cleandoc(request_type.__doc__ or "").partition("\n\nExamples\n")
    return "\n".join([about, "", *lines]) + heading + examples


class QueryMethods:
    """One line here gives a query its method, and the command and routes that its request names."""

    _fitted: "Fitted | None" = None

    def _answer(self, request: AnyRequest) -> Result:
        from tallyrec.query.fitted import fitted

        return request.answer(fitted(self))

    recommend = as_method(declarations.Recommend)
    recommend_for = as_method(declarations.RecommendFor)
    recommend_next = as_method(declarations.RecommendNext)
    together = as_method(declarations.Together)
    trending = as_method(declarations.Trending)
    audience = as_method(declarations.Audience)
    _group_audience = as_method(declarations.GroupAudience)  # `audience` takes its place in the library
    similar_items = as_method(declarations.SimilarItems)
    similar_users = as_method(declarations.SimilarUsers)
    predict = as_method(declarations.Predict)
    predict_interval = as_method(declarations.PredictInterval)
    explain = as_method(declarations.Explain)
    top_items = as_method(declarations.TopItems)


def requests_by(place: Literal["command", "route"]) -> dict[str, list[type[AnyRequest]]]:
    """The requests of each command or of each route, in the order of the table."""
    found = defaultdict(list)
    for member in vars(QueryMethods).values():
        if hasattr(member, "request_type") and (name := getattr(member.request_type, place)):
            found[name].append(member.request_type)
    return dict(found)
