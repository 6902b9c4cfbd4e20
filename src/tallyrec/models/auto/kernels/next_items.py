"""Kernels for what comes next in a visit: a person's habits, and how alike items are."""

import math

import numpy as np

from tallyrec.numerics.primitives.jit import kernel
from tallyrec.numerics.primitives.lanes import WIDTH, load, splat, total

Compressed = tuple[np.ndarray, np.ndarray, np.ndarray]

# What `describe_habits` gives for each item of a history. The first six are counts of its visits.
COUNT, LATELY, RECENT, USUAL, BY_VISITS, AT_THIS_HOUR = range(6)
WITH_GIVEN, AFTER_GIVEN, LAST_AGE, FIRST_AGE, VISITS_SINCE = range(6, 11)
N_HABITS = 11
N_VISITS, USUAL_VISITS = range(2)  # and for each history

VISIT_DECAY = 0.8
HOUR_SHARPNESS = 4.0
ANY_HOUR = 0.207  # the mean over a day of exp(HOUR_SHARPNESS * (cos - 1))
_RADIANS_A_SECOND = 2 * math.pi / 86_400
_MAX_HALVINGS = 40.0


@kernel
def describe_habits(
    lines: tuple[np.ndarray, np.ndarray, np.ndarray],
    questions: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    given: Compressed,
    rarities: np.ndarray,
    horizon: float,
    scratch: np.ndarray,
    out: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """Each history's distinct items, the latest first, with their habits.

    A visit counts at the age of its last line, in horizons. LATELY, RECENT and USUAL have the half-lives
    1/16, 1/2 and 4, and BY_VISITS falls with each later visit. The next three weigh USUAL: by the nearness of
    the time of day, by the visit's overlap with the ``given`` items, and by those among the three lines
    before.

    ``lines`` are items, times and visits. ``questions`` are the spans of lines, the times, and whether each
    time is known. ``scratch`` has two zeros for each item. ``out`` starts as zeros: the rows' starts, their
    items, their habits, and the histories' totals.
    """
    items, times, visits = lines
    first_lines, stop_lines, question_times, has_time = questions
    given_starts, given_items, given_weights = given
    starts, out_items, habits, totals = out
    places, weight_of = scratch[: len(rarities)], scratch[len(rarities) :]
    count = 0
    for row in range(len(first_lines)):
        for entry in range(given_starts[row], given_starts[row + 1]):
            weight_of[given_items[entry]] = given_weights[entry]
        stop = stop_lines[row]
        while stop > first_lines[row]:
            first = stop - 1
            overlap = weight_of[items[first]] * rarities[items[first]]
            while first > first_lines[row] and visits[first - 1] == visits[first]:
                first -= 1
                overlap += weight_of[items[first]] * rarities[items[first]]
            seconds = question_times[row] - times[stop - 1]
            age = max(seconds, 0.0) / horizon
            lately, recent = 0.5 ** min(16 * age, _MAX_HALVINGS), 0.5 ** min(2 * age, _MAX_HALVINGS)
            usual = 0.5 ** min(age / 4, _MAX_HALVINGS)
            by_visits = VISIT_DECAY ** min(totals[row, N_VISITS], _MAX_HALVINGS)
            nearness = math.exp(HOUR_SHARPNESS * (math.cos(seconds * _RADIANS_A_SECOND) - 1))
            for line in range(stop - 1, first - 1, -1):
                item = items[line]
                if places[item] == 0:
                    out_items[count] = item
                    habits[count, LAST_AGE] = age
                    habits[count, VISITS_SINCE] = totals[row, N_VISITS]
                    count += 1
                    places[item] = count - starts[row]
                own = habits[starts[row] + int(places[item]) - 1]
                own[COUNT] += 1
                own[LATELY] += lately
                own[RECENT] += recent
                own[USUAL] += usual
                own[BY_VISITS] += by_visits
                own[AT_THIS_HOUR] += usual * (nearness if has_time[row] else ANY_HOUR)
                own[WITH_GIVEN] += usual * overlap / math.sqrt(stop - first)
                own[FIRST_AGE] = age
                for before in range(max(line - 3, first_lines[row]), line):
                    weight = weight_of[items[before]]
                    if weight > 0 and times[before] < times[line]:
                        own[AFTER_GIVEN] += (
                            usual * weight**4 / (line - before) * (1 if before >= first else 0.3)
                        )
            totals[row, N_VISITS] += 1
            totals[row, USUAL_VISITS] += usual
            stop = first
        starts[row + 1] = count
        for place in range(starts[row], count):
            places[out_items[place]] = 0
        for entry in range(given_starts[row], given_starts[row + 1]):
            weight_of[given_items[entry]] = 0


@kernel
def cosines(
    items: Compressed, cells: Compressed, places: np.ndarray, centre: np.ndarray, out: np.ndarray
) -> None:
    """Each cell's cosine between its item's unit vector and the weighted sum of its row's ``items``."""
    starts, indices, weights = items
    cell_starts, cell_items, _ = cells
    for row in range(len(starts) - 1):
        for axis in range(len(centre)):
            centre[axis] = 0
        for entry in range(starts[row], starts[row + 1]):
            for axis in range(len(centre)):
                centre[axis] += weights[entry] * places[indices[entry], axis]
        square = np.float32(1e-18)
        for value in centre:
            square += value * value
        for cell in range(cell_starts[row], cell_starts[row + 1]):
            sums = splat(0.0)
            for axis in range(0, len(centre), WIDTH):
                sums += load(centre, axis) * load(places[cell_items[cell]], axis)
            out[cell] = total(sums) / math.sqrt(square)
