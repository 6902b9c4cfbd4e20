"""What an event type does, as far as its name tells: a refund undoes a purchase, and never a view."""

import re
from enum import IntEnum
from typing import NamedTuple

UNTYPED = "untyped"  # in place of the type of a row that has none


class Action(IntEnum):
    """The events that can undo each other."""

    PURCHASE = 0  # also every row whose type is missing or unknown
    CART = 1
    LIKE = 2
    SAVE = 3
    FOLLOW = 4
    OTHER = 5  # such as a view, which nothing but a negative count of its own takes back


class Meaning(NamedTuple):
    """An event type's action, and whether it undoes that action or does it."""

    action: Action
    undoes: bool = False


_LIST = "wish|fav|bookmark|watchl|playlist|collect|^(un)?(save|pin|star)(ne|re|e)?d?$"
_REMOVAL = "remov|delet|^un|^(rm|del)|cancel|drop|clear"
_LOAN = "borrow|loan|^rent|rental|^lend|renew"
_PURCHASE = "purchas|buy|bought|order|sale|sold|invoice|transaction|paid|payment|charge|checkout"

# The first pattern found in a type's letters decides. A look at a page about returns is no return.
_MEANINGS = (
    (
        "(?<!re)view|click|impression|search|visit|brows|scroll|^pv$|checkout(start|step)|begincheckout|"
        f"info(entered)?$|policy|returning|{_LOAN}|(return|refund|cancel).*(reject|denied|declin)",
        Meaning(Action.OTHER),
    ),
    (f"^(?=.*({_REMOVAL})).*(cart|basket|bag)", Meaning(Action.CART, undoes=True)),
    ("cart|basket|bag", Meaning(Action.CART)),
    (f"^(?=.*({_REMOVAL})).*?({_LIST})", Meaning(Action.SAVE, undoes=True)),
    (_LIST, Meaning(Action.SAVE)),
    (
        "dislike|thumbs?down|downvote|votedown|notinterested|^(hide|skip|dismiss|block)(p?ed)?$|"
        f"^(?=.*({_REMOVAL})).*(like|love|upvote)",
        Meaning(Action.LIKE, undoes=True),
    ),
    ("like|love|thumbs?up|upvote|voteup", Meaning(Action.LIKE)),
    (f"^(?=.*({_REMOVAL})).*(follow|subscri)", Meaning(Action.FOLLOW, undoes=True)),
    ("follow|subscri", Meaning(Action.FOLLOW)),
    (
        "refund|return|cancel|chargeback|(?<!a)void|revers|^credit(note|memo)?$|^rma$|retour|storn",
        Meaning(Action.PURCHASE, undoes=True),
    ),
    ("^(product|item)?(remov|delet)ed?$", Meaning(Action.CART, undoes=True)),
    ("^(product|item)?add(ed)?$", Meaning(Action.CART)),
    (_PURCHASE, Meaning(Action.PURCHASE)),
    ("play|listen|watch|read|open|share|rate|rating|review|comment|select", Meaning(Action.OTHER)),
)


def known_meaning(event_type: str) -> Meaning | None:
    """What a type's name says that it does, in any letter case and with any punctuation."""
    letters = re.sub(r"[\W_]", "", event_type[:80].casefold())
    if letters == UNTYPED:
        return None
    return next((meaning for pattern, meaning in _MEANINGS if re.search(pattern, letters)), None)


def meaning_of(event_type: str) -> Meaning:
    """What a type does. One of an unknown name may be a purchase, so a return can undo it."""
    return known_meaning(event_type) or Meaning(Action.PURCHASE)
