"""The timed rows that overlapping exports share.

Rows are *alike* if they have the same user, item, time, value and event columns. Two like rows in one export
are two events, and the same row in two exports is one. So each kind of row counts as often as the export that
has it most often.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from tallyrec.data.actions import UNTYPED
from tallyrec.data.event_rows import OPTIONAL_COLUMNS, run_starts
from tallyrec.data.events import Events
from tallyrec.data.traffic import DAY, HOUR, MINUTE
from tallyrec.errors import DataError
from tallyrec.messages import counted, option
from tallyrec.numerics.sorting import lexsort

ROUNDING = 1e-6  # the share by which two float32 values may differ and be the same
_INSTANT = 0.000999  # seconds. File formats round times differently below a millisecond
_ZONE_STEP = 15 * MINUTE  # every time zone is a multiple of this from UTC
# Two exports write the same times differently if rows then match at so many instants, and are such a share.
_MIN_EVIDENCE = 8
_MIN_EVIDENCE_SHARE = 0.8
_MIN_REVISED_SHARE = 0.9
_MAX_SAMPLED_ROWS = 2**17


def shared_rows(old: Events, new: Events) -> tuple[np.ndarray, np.ndarray]:
    """Mark the rows of each side that the other has too. Both index the same users and items.

    One side may give its times only to the second, the minute or the day. Another time zone is refused.
    """
    in_old, in_new = _matches(old, new, _INSTANT)
    old_places = np.flatnonzero(~in_old & _within(old.times, new.times, DAY))
    new_places = np.flatnonzero(~in_new & _within(new.times, old.times[old_places], DAY))
    old, new = old.where(old_places), new.where(new_places)
    in_old[old_places], in_new[new_places] = _coarser_matches(old, new)
    if not in_new[new_places].any() and min(len(old), len(new)) >= _MIN_EVIDENCE:
        _refuse_other_zone(old, new)
    return in_old, in_new


def revised_rows(
    old: Events, new: Events, in_old: np.ndarray, in_new: np.ndarray, since: float, are_ratings: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The places of unshared rows that differ only in their values, as a day's total does while it grows.

    Two lines of one order may differ so too. So unless they ``are_ratings``, most of one side's rows
    in the common span must be on the other, as in two exports of one table.
    """
    in_span = _within(old.times, new.times, _INSTANT) & (old.times > since)  # earlier rows may be sums
    places = [np.flatnonzero(in_span & ~in_old), np.flatnonzero(~in_new)]
    sides = [each.where(own) for each, own in zip((old, new), places, strict=True)]
    old_signs, new_signs = (replace(each, values=np.sign(each.values)) for each in sides)
    marks = _matches(old_signs, new_signs, _INSTANT)
    n_held = np.count_nonzero(in_old) + np.count_nonzero(marks[0])
    n_rows = min(int(in_span.sum()), int(_within(new.times, old.times, _INSTANT).sum()))
    if not are_ratings and n_held < max(_MIN_EVIDENCE, _MIN_REVISED_SHARE * n_rows):
        return places[0][:0], places[1][:0]
    earlier, later = (
        own[marked][lexsort(tuple(key[marked] for key in (rows.values, rows.times, rows.items, rows.users)))]
        for own, marked, rows in zip(places, marks, sides, strict=True)
    )
    return earlier, later


def repeated_rows(rows: Events, file_sizes: Sequence[int]) -> np.ndarray:
    """Mark the rows, which come a file at a time, that an earlier file has too, if the files overlap.

    Files overlap if most of their rows are the same at the instants that they share. Otherwise they are the
    parts of one export, as Spark writes them, and like rows in two of them are two events.
    """
    marks = np.zeros(len(rows), bool)
    if len(file_sizes) < 2:
        return marks
    files = np.repeat(np.arange(len(file_sizes), dtype=np.min_scalar_type(len(file_sizes))), file_sizes)
    candidates = _in_shared_spans(np.split(rows.times, np.cumsum(file_sizes)[:-1]))
    step = 1 + np.count_nonzero(candidates) // _MAX_SAMPLED_ROWS
    sample = (
        candidates
        if step == 1
        else candidates & (rows.users % step == rows.users[candidates.argmax()] % step)
    )
    marks[sample] = _repeats(rows.where(sample), files[sample], _INSTANT)[0]
    if 2 * np.count_nonzero(marks) <= _n_at_shared_instants(rows.times[sample], files[sample]):
        return np.zeros(len(rows), bool)
    if step > 1:
        marks[candidates] = _repeats(rows.where(candidates), files[candidates], _INSTANT)[0]
    return marks


def _in_shared_spans(times: Sequence[np.ndarray]) -> np.ndarray:
    """Mark the times, given for each file, that lie between the first and the last of another file."""
    firsts = np.array([each.min(initial=np.inf) for each in times]) - _INSTANT
    lasts = np.array([each.max(initial=-np.inf) for each in times]) + _INSTANT
    marks = []
    for number, own in enumerate(times):
        others = np.arange(len(times)) != number
        end_of_earlier = lasts[others & (firsts <= firsts[number])].max(initial=-np.inf)
        start_of_later = firsts[others & (firsts > firsts[number])].min(initial=np.inf)
        marks.append((own <= end_of_earlier) | (own >= start_of_later))
    return np.concatenate(marks)


def _n_at_shared_instants(times: np.ndarray, files: np.ndarray) -> int:
    """The number of rows, less those of the file that has the most at each instant."""
    if not len(times):
        return 0
    order = lexsort((files, times))
    starts = np.flatnonzero(run_starts(times[order], files[order]))
    sizes = np.diff(starts, append=len(times))
    return len(times) - int(
        np.maximum.reduceat(sizes, np.flatnonzero(run_starts(times[order][starts]))).sum()
    )


def _matches(old: Events, new: Events, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """Mark the like rows of both sides, one for one."""
    in_old = _within(old.times, new.times, tolerance) & np.isin(old.users, new.users, kind="table")
    in_new = _within(new.times, old.times[in_old], tolerance)
    rows = old.where(in_old).followed_by(new.where(in_new))
    is_new = np.arange(len(rows)) >= np.count_nonzero(in_old)
    is_repeat, is_repeated = _repeats(rows, is_new, tolerance)
    in_old[in_old], in_new[in_new] = is_repeated[~is_new], is_repeat[is_new]
    return in_old, in_new


def _repeats(rows: Events, exports: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """Mark the rows that an earlier one of the ``exports`` has too, and those that a later one has too."""
    kinds = _kinds(rows, tolerance)
    order = lexsort((exports, kinds))
    places = np.arange(len(rows))
    # The second like row of one export is the same event as the second of another.
    copies = places - np.maximum.accumulate(places * run_starts(kinds[order], exports[order]))
    events = kinds[order] * len(rows) + copies
    by_event = lexsort((events,))
    follows = ~run_starts(events[by_event])
    is_repeat, is_repeated = np.empty((2, len(rows)), bool)
    is_repeat[order[by_event]], is_repeated[order[by_event]] = follows, np.roll(follows, -1)
    return is_repeat, is_repeated


def _kinds(rows: Events, tolerance: float) -> np.ndarray:
    """A number for each row, which like rows share. Times that are ``tolerance`` apart differ."""
    columns = dict(rows.compacted().columns)
    for name in OPTIONAL_COLUMNS:
        if name in columns and columns[name].vocabulary.has(UNTYPED):
            del columns[name]
    cells = rows.users.astype(np.int64) << 31 | rows.items
    instants = _clusters([cells, *(column.indices for column in columns.values())], rows.times, tolerance)
    values = rows.values.astype(np.float64)
    return _clusters([instants, values > 0], np.log(np.abs(values)), ROUNDING)


def _clusters(keys: list[np.ndarray], numbers: np.ndarray, gap: float) -> np.ndarray:
    """A label for each row, which it shares with rows of the same keys whose numbers are within the gap."""
    order = lexsort((numbers, *keys))
    starts = run_starts(*(key[order] for key in keys))
    starts[1:] |= np.diff(numbers[order]) >= gap
    labels = np.empty(len(order), np.int64)
    labels[order] = np.cumsum(starts)
    return labels


def _within(times: np.ndarray, span: np.ndarray, margin: float) -> np.ndarray:
    """Mark the times that lie less than the margin outside those of the ``span``."""
    return (times > span.min(initial=np.inf) - margin) & (times < span.max(initial=-np.inf) + margin)


def _coarser_matches(old: Events, new: Events) -> tuple[np.ndarray, np.ndarray]:
    """Mark the rows that match at the second, minute or day to which one of each two is cut or rounded."""
    sides = old, new
    marks = np.zeros(len(old), bool), np.zeros(len(new), bool)
    for unit, coarse in product((DAY, MINUTE, 1.0), (0, 1)):
        is_whole = [side.times % unit == 0 for side in sides]
        places = [np.flatnonzero(~marks[at] & (is_whole[at] == (at == coarse))) for at in (0, 1)]
        ours, theirs = (side.where(own) for side, own in zip(sides, places, strict=True))
        if unit == DAY:
            found = _most_matches(ours, theirs, _INSTANT, ours.times // DAY * DAY, theirs.times // DAY * DAY)
        else:  # a match so near is no chance, if many rows show that the times are whole
            is_plain = len(np.unique((ours, theirs)[coarse].times)) >= _MIN_EVIDENCE
            found = _most_matches(
                ours, theirs, unit, ours.times, theirs.times, 1 if is_plain else _MIN_EVIDENCE
            )
        for own_marks, own, matched in zip(marks, places, found or (), strict=False):
            own_marks[own] = matched
    return marks


def _most_matches(
    old: Events,
    new: Events,
    tolerance: float,
    old_times: np.ndarray,
    new_times: np.ndarray,
    min_instants: int = _MIN_EVIDENCE,
) -> tuple[np.ndarray, np.ndarray] | None:
    """`_matches` at other times. None unless they are most of one side's rows in the span that both cover."""
    in_old, in_new = _matches(replace(old, times=old_times), replace(new, times=new_times), tolerance)
    n_rows = min(
        _within(old_times, new_times, tolerance).sum(), _within(new_times, old_times, tolerance).sum()
    )
    n_instants = max(len(np.unique(old.times[in_old])), len(np.unique(new.times[in_new])))
    is_most = in_new.sum() >= _MIN_EVIDENCE_SHARE * n_rows
    return (in_old, in_new) if is_most and n_instants >= min_instants else None


def _refuse_other_zone(old: Events, new: Events) -> None:
    """Refuse new rows that lie among the old ones, and are those very rows some hours earlier or later."""
    if new.times.min() >= old.times.max() or new.times.max() <= old.times.min():
        return
    rows = old.followed_by(new)
    order = lexsort((rows.times, rows.items, rows.users))
    steps = np.diff((order >= len(old)).astype(np.int8))  # 1 from an old row to a new one, and -1 back
    shifts = (steps * np.diff(rows.times[order]))[
        ~run_starts(rows.users[order], rows.items[order])[1:]
    ].round()
    shifts, counts = np.unique(
        shifts[(shifts != 0) & (np.abs(shifts) < DAY) & (shifts % _ZONE_STEP == 0)], return_counts=True
    )
    if not len(shifts):
        return
    shift = shifts[counts.argmax()]
    if found := _most_matches(old, new, _INSTANT, old.times, new.times - shift):
        raise DataError(
            f"The new data has {counted(int(found[1].sum()), 'row')} that the model has already, but "
            f"{abs(shift) / HOUR:g} h {'later' if shift > 0 else 'earlier'}, as if from another time zone. "
            "Export the times in the zone of the earlier data, or with their offset from UTC. If these are "
            f"other events, use {option('allow_replay', True)}."
        )
