"""What the name of a column says in a table of features. Each test takes the name as the table spells it."""

import re
from collections.abc import Callable

from tallyrec.io.columns.names import KEY, USUAL_NAMES, match_words, normalized_name, words_of

COMMON_NAMES = ("handle", "vendor", "brand", "category", "genre", "genres", "tags", "price", "stock")
"""Names that mark a row as the header of a table of features."""


def _named(pattern: str) -> Callable[[str], bool]:
    return lambda name: re.fullmatch(pattern, normalized_name(name)) is not None


def _worded(pattern: str) -> Callable[[str], bool]:
    return lambda name: re.search(rf"\b(?:{pattern})\b", " ".join(words_of(name))) is not None


_TITLE = (
    f"{USUAL_NAMES['name'][0]}|(display|post|lineitem|full|primary)(name|title)|"
    "(artikel|produkt)?(name|bezeichnung)|titel|titre|nom|nombre|nome|naam|t[ií]tulo|libell[ée]"
)
_DESCRIPTION = f"{USUAL_NAMES['name'][1]}|(short|prod|stock)(description|desc)|descripci[oó]n|descrizione"
_GROUP = "(url|product)?handle|itemgroupid"
_PARENT = f"parent(product|item)?(sku|asin|{KEY})?"
_QUANTITY = "stock|qty|quantity|inventory|on hand"
_MEASURE = f"{_QUANTITY}|price|cost|msrp|rrp|year|weight|grams|length|width|height|rating|count|rank|position"

is_title = _named(_TITLE)
is_description = _named(_DESCRIPTION)
is_prose = _named(f"{_TITLE}|{_DESCRIPTION}|summary|abstract|overview|synopsis|text|body")
is_plural = _named(".*(tags|genres|categories|keywords|labels|topics|collections|ids|skus)")
is_tag = _named("(tag|genre|keyword|topic)s?|categories|labels")
is_classification = _worded(
    "(sub)?category|categories|(tag|genre|keyword|label|topic|collection)s?|type|kind|department|aisle|"
    "section|colou?r|material"
)
is_code = _worded(
    f"({KEY}|ids|skus?|barcode|gtin|ean|upc|isbn|mpn|parent|(sub)?category|categories|genre|brand|type|kind|"
    "class|group|department|aisle)$"
)
ends_in_key = _worded(f"{KEY}$")
mixes_words_and_numbers = _worded("size|zip|postal|postcode|model|version|grade|edition")  # as 42 and XL
is_measure = _worded(_MEASURE)
is_quantity = _worded(f"^(?!.*(in stock|is ))(.* )?({_QUANTITY})")  # in_stock is a flag

is_group = _named(_GROUP)  # its cell is the same in the rows of one product's variants
is_product_id = _named(f"(product|item){KEY}")
is_parent = _named(_PARENT)  # a variant's cell holds the id of its product's row
names_variants = _worded("variant|variation|option")
is_variants_own = _worded(f"^variant|{_QUANTITY}|price|cost|barcode|gtin|mpn")


def id_rank(name: str, side: str) -> int | None:
    """How plainly a name stands for the ids of the ``side`` "user" or "item", from 0. None if it does not.

    Beside the ids, artist_id or isbn is a feature. So the plainest name comes first.
    """
    usual_id, *usual_others = USUAL_NAMES[side]
    patterns = (f"{side}s?|{side}id", usual_id, *USUAL_NAMES["id"], f"{_GROUP}|{_PARENT}|token")
    normalized = normalized_name(name)
    for rank, pattern in enumerate((*patterns, *usual_others)):
        if re.fullmatch(pattern, normalized):
            return rank
    return len(patterns) if match_words(side, name) else None


def is_key(name: str, side: str) -> bool:
    """Whether a name stands for ids that are codes, and not titles."""
    return id_rank(name, side) is not None and not is_title(name)
