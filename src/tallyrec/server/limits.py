"""How large a request may be, and the check of its JSON before that is parsed."""

import json

import numpy as np

from tallyrec.errors import DataError, LimitError

MAX_BODY_BYTES = 2**22
MAX_QUERY_BYTES = 2**13
MAX_HEADER_BYTES = 2**16  # of all headers together
MAX_HELD_BYTES = 2**25  # of all the large bodies that one process has at a time
SMALL_BODY_BYTES = 2**14

MAX_TEXT_BYTES = 2**13  # of an id, or any other string, as it is written in JSON
MAX_DEPTH = 8  # lists and objects within each other. No valid request has more than 5
MAX_CONTAINERS = 60_000  # lists and objects
MAX_KEYS = 200_000
MAX_VALUES = 600_000

MAX_LIST_LENGTH = 10_000  # n, the users of a batch, the pairs to predict, and the entries of a write
MAX_BROWSER_EVENTS = 100  # in a request that has only the event key
MAX_BATCH_ROWS = 1_000_000
MAX_HISTORY_LENGTH = 50_000
MAX_CART_LENGTH = 1000
MAX_RULE_COLUMNS = 64


def parsed_json(content: bytes, origin: str = "The body") -> object:
    """Parse JSON within the limits. Past them, a few megabytes could take seconds and gigabytes."""
    try:
        text = content.decode(json.detect_encoding(content), "surrogatepass")
        if len(content) > MAX_TEXT_BYTES or text.count("[") + text.count("{") > MAX_DEPTH:
            _check_shape(text.encode(errors="surrogatepass"))
        return json.loads(text)
    except ValueError as error:
        raise DataError(f"{origin} is not valid JSON: {error}.") from error


def _check_shape(content: bytes) -> None:
    """Measure strings, nesting and entries, without building any of them."""
    characters = np.frombuffer(content.replace(b"\\\\", b"__").replace(b'\\"', b"__"), np.uint8)
    is_quote = characters == ord('"')
    outside = characters[~np.logical_xor.accumulate(is_quote)]
    opens = (outside == ord("[")) | (outside == ord("{"))
    closes = (outside == ord("]")) | (outside == ord("}"))
    _require(np.count_nonzero(opens), MAX_CONTAINERS, "lists and objects")
    _require(np.count_nonzero(outside == ord(":")), MAX_KEYS, "keys")
    _require(np.count_nonzero(outside == ord(",")) + 1, MAX_VALUES, "entries")
    steps = np.where(opens[opens | closes], np.int8(1), np.int8(-1))
    _require(steps.cumsum(dtype=np.int32).max(initial=0), MAX_DEPTH, "levels of nesting")
    lengths = np.diff(np.flatnonzero(is_quote))[::2] - 1
    _require(lengths.max(initial=0), MAX_TEXT_BYTES, "bytes in one id or other string")


def _require(found: int | np.integer, limit: int, what: str) -> None:
    if found > limit:
        raise LimitError(f"The request has {found:,} {what}, and the limit is {limit:,}.")
