"""Finding a text table's header and column names, from its first rows."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import TypeAlias

from tallyrec.io.columns.edges import is_edge_header
from tallyrec.io.columns.names import normalized_name, roles_named, words_of
from tallyrec.io.numbers import looks_like_number
from tallyrec.io.options import Layout
from tallyrec.io.times import looks_like_date

Line: TypeAlias = tuple[int, list[str]]
"""A row's line number from 1, and its cells."""

MAX_TITLE_ROWS = 30  # a header is looked for among this many rows
_MISSING_NUMBER = re.compile(r"#?n/?a|nan|null|-?inf(inity)?|#div/0!", re.I)


def count_filled(cells: Sequence[str]) -> int:
    """How many of a row's cells are not blank."""
    return sum(1 for cell in cells if cell.strip())


def count_names(cells: Sequence[str], layout: Layout) -> int:
    """How many different column names, usual or chosen by the caller, a row holds."""
    chosen_names = {normalized_name(name) for name in layout.chosen_names}
    chosen = [cell for cell in cells if normalized_name(cell) in chosen_names]
    others = [cell for cell in cells if cell not in chosen]
    n_names = len(chosen) + len(roles_named(others, by_words=True))
    if n_names > 1:
        return n_names
    # Alone, a word such as "login" or "overall" is as likely to be an id.
    phrases = [cell for cell in others if len(words_of(cell)) > 1]
    return len(chosen) + len(roles_named(others) | roles_named(phrases, by_words=True))


def find_header(head: Sequence[Line], layout: Layout) -> tuple[int, bool]:
    """How many of a file's first rows are titles, and whether the next is a header."""
    rows = [cells for _, cells in head]
    if not rows:
        return 0, False

    # The surest header is a row with two or more known names.
    if layout.header is not False:
        n_names = [count_names(cells, layout) for cells in rows[:MAX_TITLE_ROWS]]
        best = n_names.index(max(n_names))
        if n_names[best] >= 2 and (best == 0 or _are_titles(head[:best], head[best])):
            return best, True

    # A single column has no titles.
    if max(map(len, rows)) == 1:
        if layout.header is None:
            return 0, count_names(rows[0], layout) > 0 and not _is_id(rows[0][0], layout)
        return 0, layout.header

    if layout.header is None and _numbers_its_columns(rows):
        return 1, False

    # Otherwise only the first row of several cells can be the header.
    uncommented = [index for index, cells in enumerate(rows) if not _is_comment(cells)]
    candidate = next((index for index in uncommented if count_filled(rows[index]) > 1), 0)
    has_header = layout.header
    if has_header is None:
        has_header = _is_header(rows[candidate], rows[candidate + 1 :], layout)
    if has_header:
        return candidate, True
    return min(uncommented, default=0), False


def header_names(header: Sequence[str], body: Sequence[Sequence[str]]) -> list[str]:
    """The column names, allowing for a separator at the end of the header only, or of the body's rows."""
    names = [cell.strip() for cell in header]
    if not body:
        return names
    width = _usual_width(body)
    has_extra_names = any(names[width:])
    has_extra_cells = any(count_filled(cells[len(names) :]) for cells in body)
    if has_extra_names or has_extra_cells:
        return names
    return (names + [""] * width)[:width]


def numbered_names(body: Sequence[Sequence[str]]) -> list[str]:
    """The column names of a table without a header: their numbers from 1, and "" for empty columns."""
    if not body:
        return ["1"]
    names = []
    for position in range(_usual_width(body)):
        is_used = any(count_filled(cells[position : position + 1]) for cells in body)
        names.append(str(position + 1) if is_used else "")
    return names


def _usual_width(rows: Sequence[Sequence[str]]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]


def _numbers_its_columns(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the first row is the 0,1,2 that pandas writes for unnamed columns, above ids that are words."""
    first, *body = rows
    if len(body) < 2 or list(first) != list(map(str, range(len(first)))):
        return False
    columns = list(zip(*body, strict=False))
    return any(not any(map(looks_like_number, cells)) for cells in columns[:2])


def _is_id(cell: str, layout: Layout) -> bool:
    """Whether the caller knows an id that is spelled like this cell, as a shop may sell a "Book"."""
    return layout.is_id is not None and layout.is_id(cell.strip())


def _is_comment(cells: Sequence[str]) -> bool:
    return cells[0].startswith(("# ", "% ")) or cells[0] in ("#", "%")


def _are_titles(above: Sequence[Line], header: Line) -> bool:
    """Rows above a header are titles when a blank line sets them apart, or they do not fill its columns."""
    header_number, names = header
    if any(map(looks_like_number, names)):
        return False
    last_number, _ = above[-1]
    if len(above) <= 10 and header_number > last_number + 1:
        return True
    return all(
        count_filled(cells) != count_filled(names) or _is_comment(cells) or cells[0].strip().endswith(":")
        for _, cells in above
    )


def _is_header(row: Sequence[str], body: Sequence[Sequence[str]], layout: Layout) -> bool:
    """A header holds no number and no cell of the data, and has a known name or words above numbers."""
    if layout.edges and not any(map(_is_number_or_date, row)) and is_edge_header(row, body):
        return True
    if any(cells != row and _share_a_cell(row, cells) for cells in body):
        return False
    if any(map(_is_number_or_date, row)):
        return False
    if count_names(row, layout):
        return True
    for position, cell in enumerate(row):
        below = [cells[position] for cells in body if len(cells) == len(row) and cells[position].strip()]
        could_be_id = len(row) < 3 and re.search(r"\d", cell)
        if cell.strip() and not could_be_id and below and all(map(_is_number_or_date, below)):
            return True
    return False


def _share_a_cell(row: Sequence[str], other: Sequence[str]) -> bool:
    """Whether two rows have the same text in some column."""
    return any(cell and cell == other_cell for cell, other_cell in zip(row, other, strict=False))


def _is_number_or_date(cell: str) -> bool:
    """What programs write for a missing number counts too."""
    return looks_like_number(cell) or looks_like_date(cell) or bool(_MISSING_NUMBER.fullmatch(cell.strip()))
