"""Kernels that cut delimited bytes into fields, number the distinct ones, and read plain numbers and times.

``text`` is uint8, and ends with a line feed and then PADDING zeros. A column's ``spans`` (rows, 2) have the
start and the end of each field, without its quotes.
"""

import numpy as np

from tallyrec.numerics.primitives.bytewise import N_BYTES, equal_bits, lowest_bit
from tallyrec.numerics.primitives.hashing import mix
from tallyrec.numerics.primitives.jit import inlined, kernel
from tallyrec.numerics.primitives.lanes import prefetch

PADDING = N_BYTES
QUOTE, LINE_FEED, RETURN, SPACE, POINT, MINUS, PLUS, COLON, ZERO, T, Z = b'"\n\r .-+:0TZ'

_MAX_EXACT = 2**53  # up to which a float64 holds every whole number
_AHEAD = 8  # rows between a prefetch and its use
_at = np.uint64  # an unsigned index, which saves Numba's test for a negative one


@kernel
def split(text: np.ndarray, is_quoted: bool, sep: np.ndarray, marks: np.ndarray, spans: np.ndarray) -> int:
    """Fill ``spans`` (columns, rows, 2), and return the number of rows, or -1 if one has another width.

    Any quoting must be standard. Empty lines are no rows. ``marks`` has a place for each byte.
    """
    n_marks = 0
    for offset in range(0, len(text) - PADDING, N_BYTES):
        bits = equal_bits(text, offset, LINE_FEED) | equal_bits(text, offset, RETURN)
        bits |= equal_bits(text, offset, sep[0]) | equal_bits(text, offset, QUOTE if is_quoted else RETURN)
        while bits:
            marks[_at(n_marks)] = offset + lowest_bit(bits)
            n_marks += 1
            bits &= bits - np.uint64(1)

    row = column = start = n_quotes = 0
    for place in marks[:n_marks]:
        byte = text[_at(place)]
        n_quotes += byte == QUOTE
        if byte == QUOTE or n_quotes & 1 or place < start:
            continue
        is_break = byte in (LINE_FEED, RETURN)
        is_end = True
        for offset in range(1, 1 if is_break else len(sep)):
            is_end &= text[_at(place + offset)] == sep[offset]
        if not is_end:
            continue
        if not (is_break and column == 0 and place == start):
            if is_break != (column == len(spans) - 1) or row == spans.shape[1]:
                return -1
            spans[column, row, 0] = start + (n_quotes > 0)
            spans[column, row, 1] = place - (n_quotes > 0)
            row += is_break
            column = 0 if is_break else column + 1
        start, n_quotes = place + (1 if is_break else len(sep)), 0
    return row


@inlined
def _word(words: np.ndarray, start: int, stop: int) -> np.uint64:
    """Up to eight bytes from ``start`` on, in little-endian order."""
    n_beyond = max(start + 8 - stop, 0)
    return words[_at(start)] & (np.uint64(2**64 - 1) >> np.uint64(8 * n_beyond))


@kernel
def hash_fields(words: np.ndarray, spans: np.ndarray, hashes: np.ndarray) -> None:
    """``words`` has the eight bytes from each place of the text on. No hash is 0."""
    for row in range(len(spans)):
        start, stop = spans[row, 0], spans[row, 1]
        bits = np.uint64(stop - start)
        for place in range(start, stop, 8):
            bits = (bits ^ _word(words, place, stop)) * np.uint64(0x9E3779B97F4A7C15)
            bits ^= bits >> np.uint64(29)
        hashes[row] = mix(bits, 0) | np.uint64(1)


@kernel
def encode(
    words: np.ndarray,
    spans: np.ndarray,
    hashes: np.ndarray,
    table: np.ndarray,
    store: np.ndarray,
    sizes: np.ndarray,
    codes: np.ndarray,
) -> None:
    """Give each field its code in a dictionary, which gains the unseen ones. An empty field gets -1.

    ``table`` (a power of two, 2) has each slot's hash and its place in ``store``. There an entry is a word
    with its code and its length, and then its bytes. ``sizes`` has the numbers of entries and of words.
    """
    last_slot = np.uint64(len(table) - 1)
    for row in range(len(spans)):
        start, stop = spans[row, 0], spans[row, 1]
        if stop == start:
            codes[row] = -1
            continue
        prefetch(
            table, 2 * np.int64(hashes[min(row + 2 * _AHEAD, len(spans) - 1)] >> np.uint64(1) & last_slot)
        )
        prefetch(
            store, np.int64(table[hashes[min(row + _AHEAD, len(spans) - 1)] >> np.uint64(1) & last_slot, 1])
        )

        slot = hashes[row] >> np.uint64(1) & last_slot
        while table[slot, 0] != 0:
            entry = np.int64(table[slot, 1])
            if table[slot, 0] == hashes[row] and store[entry] >> np.uint64(32) == np.uint64(stop - start):
                differences = np.uint64(0)
                for place in range(start, stop, 8):
                    differences |= store[_at(entry + 1 + (place - start >> 3))] ^ _word(words, place, stop)
                if differences == 0:
                    break
            slot = slot + np.uint64(1) & last_slot
        if table[slot, 0] == 0:
            table[slot, 0], table[slot, 1] = hashes[row], sizes[1]
            store[sizes[1]] = np.uint64(stop - start) << np.uint64(32) | np.uint64(sizes[0])
            for place in range(start, stop, 8):
                sizes[1] += 1
                store[sizes[1]] = _word(words, place, stop)
            sizes[0] += 1
            sizes[1] += 1
        codes[row] = np.int32(store[table[slot, 1]] & np.uint64(2**32 - 1))


@kernel
def move_slots(old: np.ndarray, new: np.ndarray) -> None:
    """Enter all slots of one table of `encode` into a larger one, which is empty."""
    last_slot = np.uint64(len(new) - 1)
    for row in range(len(old)):
        slot = old[row, 0] >> np.uint64(1) & last_slot
        while old[row, 0] != 0 and new[slot, 0] != 0:
            slot = slot + np.uint64(1) & last_slot
        if old[row, 0] != 0:
            new[slot, 0], new[slot, 1] = old[row, 0], old[row, 1]


@inlined
def _digits(text: np.ndarray, start: int, stop: int) -> int:
    """The number that up to 18 digits spell, or -1 if there are none, more, or anything else."""
    if not 0 < stop - start <= 18:
        return -1
    number = 0
    for place in range(start, stop):
        if not ZERO <= text[_at(place)] <= ZERO + 9:
            return -1
        number = 10 * number + int(np.int64(text[_at(place)]) - ZERO)
    return number


@inlined
def _number(text: np.ndarray, start: int, stop: int, allows_point: bool) -> float:
    """Digits, perhaps with a minus or a point. The result is rounded once, or is infinite."""
    sign = -1.0 if text[_at(start)] == MINUS else 1.0
    start = start + 1 if sign < 0 else start
    if stop - start == 19:  # nanoseconds since 1970
        leading, last = _digits(text, start, stop - 1), _digits(text, stop - 1, stop)
        if leading >= 0 and last >= 0:
            return sign * np.float64(np.uint64(leading) * np.uint64(10) + np.uint64(last))
    whole = _digits(text, start, stop)
    if whole >= 0:
        return sign * whole
    point = start
    while point < stop and text[_at(point)] != POINT:
        point += 1
    whole, fraction = _digits(text, start, point), _digits(text, point + 1, stop)
    if not allows_point or whole < 0 or fraction < 0 or stop - start > 19:
        return np.inf
    scale = 10 ** (stop - point - 1)
    return sign * (whole * scale + fraction) / scale if whole * scale + fraction <= _MAX_EXACT else np.inf


@inlined
def _days(year: int, month: int, day: int) -> int:
    """Since 1970 by the Gregorian calendar. A year that starts in March has its leap day last."""
    year -= month <= 2
    return (
        365 * year
        + year // 4
        - year // 100
        + year // 400
        + (153 * ((month + 9) % 12) + 2) // 5
        + day
        - 719_469
    )


@inlined
def _iso_time(text: np.ndarray, start: int, stop: int) -> float:
    """Seconds since 1970, to the microsecond, or infinity for anything but plain ISO 8601."""
    year, month = _digits(text, start, start + 4), _digits(text, start + 5, start + 7)
    day = _digits(text, start + 8, start + 10)
    is_plain = stop - start >= 10 and text[start + 4] == MINUS and text[start + 7] == MINUS
    is_plain &= 1000 <= year < 3000 and 1 <= month <= 12 and day >= 1
    days = _days(year, month, day)
    is_plain &= day <= 28 or days < _days(year + month // 12, month % 12 + 1, 1)

    seconds = micros = 0
    place = start + 10
    if place < stop:
        hours, minutes = _digits(text, place + 1, place + 3), _digits(text, place + 4, place + 6)
        is_plain &= (
            text[place] in (T, SPACE) and text[place + 3] == COLON and 0 <= hours < 24 and 0 <= minutes < 60
        )
        seconds, place = 3600 * hours + 60 * minutes, place + 6
    if place < stop:
        own = _digits(text, place + 1, place + 3)
        is_plain &= text[place] == COLON and 0 <= own < 60
        seconds, place = seconds + own, place + 3
    if place < stop and text[place] == POINT:
        first = place = place + 1
        while place < stop and 0 <= np.int64(text[place]) - ZERO <= 9:
            place += 1
        n_read = min(place - first, 6)
        is_plain &= 0 < place - first <= 9
        micros = _digits(text, first, first + n_read) * 10 ** (6 - n_read)

    length = stop - place
    if length in (3, 5, 6) and text[place] in (PLUS, MINUS):
        hours, minutes = _digits(text, place + 1, place + 3), _digits(text, stop - 2, stop) * (length > 3)
        is_plain &= 0 <= hours <= 14 and 0 <= minutes < 60 and (length < 6 or text[place + 3] == COLON)
        seconds -= (3600 * hours + 60 * minutes) * (1 if text[place] == PLUS else -1)
    elif length == 4:
        is_plain &= (text[place], text[place + 1], text[place + 2], text[place + 3]) == (
            SPACE,
            85,
            T,
            67,
        )  # UTC
    else:
        is_plain &= length == 0 or (length == 1 and text[place] == Z)
    return ((86_400 * days + seconds) * 10**6 + micros) / 1e6 if is_plain else np.inf


@kernel
def read_numbers(
    text: np.ndarray, spans: np.ndarray, allows_point: bool, are_times: bool, out: np.ndarray
) -> None:
    """Fill ``out`` with each field's number or ISO time. An empty field is NaN, and any other infinite."""
    for row in range(len(spans)):
        start, stop = np.int64(spans[row, 0]), np.int64(spans[row, 1])
        if start == stop:
            out[row] = np.nan
            continue
        while start < stop and text[_at(start)] == SPACE:
            start += 1
        out[row] = _iso_time(text, start, stop) if are_times else _number(text, start, stop, allows_point)
