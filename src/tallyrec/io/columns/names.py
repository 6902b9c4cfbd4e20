"""What the name of a column says about its role.

A *usual* name, such as ``customer_id``, is matched whole. Any other is split into words, so that
``Lineitem sku`` and ``properties.product_id`` are items although no list holds them.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tallyrec.io.roles import ROLES

_USER = (
    "user|customer|cust|client|visitor|member|account|listener|player|reader|viewer|buyer|shopper|reviewer"
)
_ITEM = (
    "item|product|artist|track|song|album|movie|film|game|book|article|paper|video|venue|business|stock|"
    "app|anime|course|recipe|podcast|show|content"
)
_ITEM_CODE = "sku|isbn|asin|ean|upc|gtin"
KEY = "(id|code|no|nr|number|key|uuid|idx|index)"
_ACTION = "play|listen|click|view|purchase|visit|stream|download|checkin|interaction|event"
_WHEN = (
    "event|order|invoice|purchase|transaction|play|played|listened|rating|rated|review|created|click|visit"
)

ITEM_CODE_NAME = f"(item|product)?({_ITEM_CODE}){KEY}?"
ITEM_ID_NAME = f"({_ITEM}){KEY}|id({_ITEM})|iid|{ITEM_CODE_NAME}|items?"
ITEM_LIST_NAME = f"(line|order|cart)?({_ITEM}|{_ITEM_CODE}){KEY}?(s|list|seq)|item|product"
_PERSONAL_NAME = "(customer|cust|client|buyer|shopper|reviewer)name"  # which people share, unlike a login
# An id or an e-mail address that is found by its words goes before these.
LAST_RESORT_USERS = (_PERSONAL_NAME, f"(author|session){KEY}?")

# For each role, patterns of normalized names, the surest first. Two columns that match one are ambiguous.
USUAL_NAMES = {
    "user": (
        f"({_USER}){KEY}|id({_USER})|uid|({_USER})s?",
        f"(?!{_PERSONAL_NAME})({_USER})name",
        f"person{KEY}?",
        *LAST_RESORT_USERS,
    ),
    "item": (
        ITEM_ID_NAME,
        f"(?!(stock|content)$)({_ITEM})s?",  # those two are as often a stock level and a review's text
        f"({_ITEM})(name|title)|title",
    ),
    "value": (
        f"(n|num|numberof|total)?(({_ACTION})s|({_ACTION})s?(count|cnt)|count|counts|cnt|weight|value|rating|"
        "stars|playtime|frequency|freq|timesplayed|(order)?(quantity|qty|units|hours|minutes)"
        "(played|watched|listened|sold|ordered)?)",
    ),
    "time": (
        f"({_WHEN})?(timestamp|datetime|ts)(utc|ms|s)?|({_WHEN})(at|on)|unix(review)?time(stamp)?|epoch",
        f"({_WHEN})?date(utc)?",
        f"({_WHEN})?time(utc)?|when|day",
    ),
    "name": (f"({_ITEM})?(name|title)", f"({_ITEM})?(label|description|desc)|displayname"),
    "id": ("id|ids|code|key",),
}
GUESSED_ROLES = tuple(role for role in ROLES if role in USUAL_NAMES)  # the others are read only on request
EVENT_NAMES = (
    "(event|action|behaviou?r|interaction|activity|engagement|feedback)(type|name|kind)",
    "(user|event)?(event|action|behaviou?r|interaction|activity|verb)",
)
ITEM_LABEL_NAME = f"({_ITEM})(label|description|desc)"
ORDER_NAME = f"(order|basket|cart|invoice|transaction|receipt){KEY}?"
BASKET_NAME = (
    f"(sales|ga|user|event)?(order|basket|cart|invoice|transaction|txn|receipt|session|visit|bill|checkout)"
    f"({KEY}|num|ref|reference)|usersession|salesorder"
)
BARE_BASKET_NAME = "order|basket|invoice|transaction|receipt|session"
YEAR_OR_MONTH_NAME = f"(date|{_WHEN})?(year|month|yr|yyyy)"

_MAX_NAME_LENGTH = 79
_TYPE_SUFFIX = re.compile(r":(token|float)(_seq)?\s*$")  # as in RecBole's user_id:token
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+")


class _Wording(NamedTuple):
    """How a role's names are worded. Each pattern is matched against the words, joined by spaces."""

    cores: tuple[str, ...]  # the words that say the role, the surest first
    qualifiers: str  # the words that may stand beside them and change nothing


_ID_KEY = "id|uuid|guid|key|code|no|nr|number|ref|hash|sha|mboxsha|mbid|uri|token|identifier"
_PERSON = f"{_USER}|subscriber|patron|borrower|guest|student|learner|household|contact|profile"
_GOODS = f"{_ITEM}|lineitem|variant|listing|prod|goods|merchandise|episode|news|post|offer"
_ENVELOPE = "properties|property|params|context|traits|data|payload|attributes|event|ecommerce|mp|ga"
_LINE = "line|lineitem|item|items|product|products|order|ordered|purchased|sold|sales|variant"
_RATED = "(rating )?(value|score|stars|given|out)"
_WORDINGS = {
    "user": _Wording(
        (
            f"({_PERSON}) ?(pseudo |unique )?({_ID_KEY})",
            "(distinct|anonymous|anon|amplitude|steam) ?id",
            f"(({_PERSON}) ?)?(e ?mail|login)( ?address)?",
            "(device|cookie) ?id",
        ),
        f"{_ENVELOPE}|billing|order|full|external|hashed|unique|domain|master|loyalty",
    ),
    "item": _Wording(
        (
            f"(({_GOODS}) ?)?({_ITEM_CODE}|barcode)( ({_ID_KEY}))?",
            f"({_GOODS}) ?({_ID_KEY})",
            f"({_GOODS}) ?(name|title|handle|slug)",
        ),
        f"{_ENVELOPE}|line|lineitem|items|products|product|parent|external|musicbrainz|spotify|master|metadata",
    ),
    "value": _Wording(
        (
            f"(({_LINE}) ?)*(quantity|qty)( value| bought)?|(items|units) (sold|ordered|purchased|bought)",
            f"((stars?|reviews?|user|customer|overall|my|your|{_ITEM}) )+(rating|score|stars)( {_RATED})?|"
            f"(rating|stars)( {_RATED})?|overall",
            f"({_ACTION}|watch|scrobble) ?(count|cnt)|scrobbles",
        ),
        f"{_ENVELOPE}|{_LINE}|net|total|of",
    ),
    "time": _Wording(
        (
            "time ?stamp|date ?time|tstamp|ts|uts|unix ?time",
            f"({_WHEN}|placed|ordered|purchased|viewed|watched|clicked|occurred|received|sent) (at|on)",
            "date|dat|dt|created",
            "time",
        ),
        f"{_ENVELOPE}|{_WHEN}|t|trans|txn|placed|ordered|purchased|sale|sales|sold|view|viewed|watch|watched|"
        "added|listen|action|activity|interaction|client|server|collector|original|of|unix|epoch|utc|gmt|local|"
        "iso|ms|millis|micros|seconds",
    ),
}
# How the name of a user's or an item's column can end.
NAME_ENDINGS = tuple(
    f'{_PERSON}|{_GOODS}|{_ITEM_CODE}|{_ID_KEY}|name|title|mail|index|idx|person|users|items|)|"|#|.'.split(
        "|"
    )
)
# With one of these, a name is about something other than the user or the item: product_category_id.
_OTHER_SUBJECT = re.compile(
    "category|group|type|class|brand|list|status|agent|address|zip|postal|country|region|phone|tax|vat|"
    "seller|vendor|supplier|store|shop|manager|staff|order|cart|invoice|session|campaign|is|has|opt|"
    "sent|subject|verified|marketing|consent|count|price"
)


# Nor is a column with one of these words an id just because no other column is left.
_NO_ID = re.compile(
    f"(?!order|cart|invoice|session)({_OTHER_SUBJECT.pattern})|authors?|director|publisher|genres?|year|month|"
    "date|time|city|state|gender|age|colou?r|size|amount|total|cost|revenue|currency|discount|score|rank|"
    "position|comments?|notes?|review|text"
)


def may_be_id(name: str) -> bool:
    """Whether a name has no usual role, and does not say that its column holds some other fact."""
    return not roles_named([name]) and not any(map(_NO_ID.fullmatch, words_of(name)))


def is_about_books(names: Sequence[str]) -> bool:
    """Whether an author among these columns wrote the item, and so is no user."""
    return any(re.fullmatch(r"book(id|title|name)?|isbn\d*|title", normalized_name(name)) for name in names)


def id_names(role: str) -> tuple[str, ...]:
    """The names of a role's column in a table about that role alone, where a plain "id" comes second."""
    surest, *others = USUAL_NAMES[role]
    return (surest, *USUAL_NAMES["id"], *others)


def normalized_name(name: str) -> str:
    """A column's name without case, punctuation, a type after a colon or a unit in brackets."""
    name = _TYPE_SUFFIX.sub("", name.casefold())
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", name) or re.sub(r"[\W_]", "", name)


def words_of(name: str) -> list[str]:
    """The words of a name in lower case, however it parts them: ``userPseudoID`` has three."""
    return [word.casefold() for word in _WORD.findall(_TYPE_SUFFIX.sub("", name))]


class WordMatch(NamedTuple):
    """How well the words of a name fit a role. The smaller of two is the better."""

    n_strange: int  # the words that are neither the core nor a known qualifier
    core: int  # its place among the role's cores


def match_words(role: str, name: str) -> WordMatch | None:
    """How well a name's words fit a role, or None if they do not.

    Strange words may lead up to an id, as in ``shopify_customer_id``. A count or a time allows none, because
    ``stock_quantity`` and ``birth_date`` are not about the event.
    """
    if role not in _WORDINGS or len(name) > _MAX_NAME_LENGTH:
        return None
    wording = _WORDINGS[role]
    text = " ".join(words_of(name))
    matches = []
    for place, core in enumerate(wording.cores):
        for found in re.finditer(rf"\b(?:{core})\b", text):
            before, after = text[: found.start()].split(), text[found.end() :].split()
            strange = [word for word in before if not re.fullmatch(wording.qualifiers, word)]
            may_lead = role in ("user", "item") and not any(map(_OTHER_SUBJECT.fullmatch, strange))
            if (may_lead or not strange) and all(re.fullmatch(wording.qualifiers, word) for word in after):
                matches.append(WordMatch(len(strange), place))
    return min(matches, default=None)


def roles_named(cells: Sequence[str], by_words: bool = False) -> set[str]:
    """The roles for which a row holds a usual column name or, with ``by_words``, one of known words only."""
    cells = [cell for cell in cells if len(cell) <= _MAX_NAME_LENGTH]
    roles = set()
    for cell in cells:
        name = normalized_name(cell)
        if name == "author" and is_about_books(cells):
            continue
        usual = {role for role, patterns in USUAL_NAMES.items() if re.fullmatch("|".join(patterns), name)}
        roles |= usual
        if by_words and not usual and not re.search(r"[\d@]", cell):
            roles |= {role for role in _WORDINGS if (fit := match_words(role, cell)) and not fit.n_strange}
    return roles
