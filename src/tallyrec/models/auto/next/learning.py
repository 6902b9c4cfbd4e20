"""Learning the ranker: the signals as they stood at a cut, asked about the visits that came after it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tallyrec.data.questions import USUAL_GIVEN, Cuts, Questions, given_items, ranges
from tallyrec.data.visits import Visits
from tallyrec.models.auto.network import Choices
from tallyrec.models.auto.next.evidence import Evidence
from tallyrec.models.auto.next.past import Past
from tallyrec.models.auto.next.ranker import Ranker
from tallyrec.models.auto.next.signal import Signal
from tallyrec.numerics.regression import Prior, fit_logistic, log_softmax, sampled_ranks
from tallyrec.numerics.threads import Threads, spans

# A window has a horizon's visits, or more if those are few. Several windows keep one week's quirks out of
# the ranker. Each costs a fit of the signals, so a large log has one.
_MIN_WINDOW_VISITS = 200
_MAX_WINDOW_SHARE = 0.2  # of the visits, by which a window is widened
_MAX_WINDOWS = 4
_WORK_OF_ALL_WINDOWS = 4 * 10**7  # where a line costs `_LINE_WORK`, plus its visit's size up to 100
_LINE_WORK = 40
_MAX_LINES = 5 * 10**6
_MIN_PAST_SHARE = 0.3  # of the lines

_LINES_A_QUESTION, _ITEMS_A_QUESTION = 30, 3  # so that learning takes a like share of any fit
_MIN_QUESTIONS, _MANY_QUESTIONS, _MAX_QUESTIONS = 3000, 7000, 12_000
_LINES_A_FURTHER_QUESTION = 240  # past many, since more help only where there is much to learn
_DEEPEST_CUT = 30  # items. A cut past the usual ones has a low weight
_DEEP_WEIGHT = 0.15
_START_WEIGHT = 0.12  # of a cut before a visit's first item
_STRANGER_SHARE = 0.2  # of the questions, which are asked without their history
_UNTIMED_SHARE = 0.2  # and without their time
_MAX_HISTORY_LINES = 5000

_ROWS_A_QUESTION = 40  # of the candidates that did not come, drawn by their scores
_BLOCK_QUESTIONS = 128
_MIN_ANSWERED = 20  # questions whose candidates hold an answer
_MIN_FOR_NETWORK = 300
_LINEAR_PRECISION = 30.0
_QUESTIONS_A_STEP = 10  # of the network's training, so that each is seen about 13 times
_MAX_STEPS = 400
_CALIBRATION_PRECISION = 10.0
_CALIBRATED_LENGTH = 20  # of the lists whose probabilities are fitted
_MIN_SLOPE = 0.2


class _Rows(NamedTuple):
    """A sample of candidates. All that came are in it."""

    questions: np.ndarray  # ascending
    inputs: np.ndarray
    came: np.ndarray
    sample_weights: np.ndarray  # one over the chance of being drawn
    question_weights: np.ndarray
    n_wanted: np.ndarray


def learn_ranker(
    types: Sequence[type[Signal]], whole: Past, takes_again: bool, seed: int, threads: Threads
) -> Ranker:
    """The ranker that best predicts the log's latest visits."""
    rng = np.random.default_rng([seed, 3])
    whole = Past(_of_some_users(whole.visits, rng), whole.horizon)
    windows = list(_windows(whole))
    n_lines, n_items = len(whole.visits.items), int(np.count_nonzero(whole.visits.counts))
    n_questions = n_lines // _LINES_A_QUESTION + n_items // _ITEMS_A_QUESTION
    n_questions = min(n_questions, _MANY_QUESTIONS + n_lines // _LINES_A_FURTHER_QUESTION)
    n_questions = min(max(n_questions, _MIN_QUESTIONS), _MAX_QUESTIONS)
    parts: list[_Rows] = []
    for number, (cut, numbers) in enumerate(windows):
        evidence = Evidence.fit(types, Past(whole.visits.until(cut), whole.horizon), takes_again, threads)
        share = (1 if number else 2) / (len(windows) + 1)  # the latest window counts twice
        cuts, weights = _drawn_cuts(whole.visits, numbers, int(share * n_questions), rng)
        parts += _sampled(evidence, cuts, weights, number * n_questions, rng, threads)
    usual = Ranker.usual(types)
    if not parts:
        return usual
    rows = _Rows(*map(np.concatenate, zip(*parts, strict=True)))
    parts.clear()
    is_answered = (np.bincount(rows.questions, rows.came) > 0)[rows.questions]
    n_answered = len(np.unique(rows.questions[rows.came]))
    if n_answered < _MIN_ANSWERED:
        return usual
    chosen = (rows.came * rows.question_weights / rows.n_wanted).astype(np.float32)
    columns = rows.inputs, rows.questions, chosen, rows.sample_weights
    answered = Choices(*(each[is_answered] for each in columns))
    n_steps = min(_MAX_STEPS, 1 + n_answered // _QUESTIONS_A_STEP) if n_answered >= _MIN_FOR_NETWORK else 0
    network = usual.network.fitted(answered, _LINEAR_PRECISION, n_steps, rng)
    return _calibrated(replace(usual, network=network), rows)


def _of_some_users(visits: Visits, rng: np.random.Generator) -> Visits:
    """A very large log teaches the ranker no more than a sample of its users does."""
    if len(visits.items) <= _MAX_LINES:
        return visits
    is_drawn = rng.random(visits.users[-1] + 1) < _MAX_LINES / len(visits.items)
    is_drawn[visits.users[visits.sizes.argmax()]] = True
    return visits.where(np.repeat(is_drawn[visits.users], visits.sizes))


def _windows(whole: Past) -> Iterator[tuple[float, np.ndarray]]:
    """The cut of each window, the latest first, and the visits that start in it."""
    visits = whole.visits
    start_times = visits.times[visits.starts[:-1]]
    is_long = visits.sizes > 1
    times = np.sort(start_times[is_long if is_long.any() else slice(None)])
    n_least = max(1, min(_MIN_WINDOW_VISITS, int(_MAX_WINDOW_SHARE * len(times))))
    length = whole.horizon if visits.is_timed else _MAX_WINDOW_SHARE / 2
    end = visits.now
    work = int(visits.sizes @ (_LINE_WORK + np.minimum(visits.sizes, 100)))
    for _ in range(min(max(_WORK_OF_ALL_WINDOWS // work, 1), _MAX_WINDOWS)):
        times = times[times <= end]
        if len(times) <= n_least:
            return
        cut = min(end - length, float(np.nextafter(times[-n_least], -np.inf)))
        if np.mean(visits.times <= cut) < _MIN_PAST_SHARE:
            cut = float(np.nextafter(times[-n_least], -np.inf))
        if np.mean(visits.times <= cut) < _MIN_PAST_SHARE:
            return
        yield cut, np.flatnonzero((start_times > cut) & (start_times <= end))
        end = cut


def _drawn_cuts(
    visits: Visits, numbers: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[Cuts, np.ndarray]:
    """A priority sample of the ways to cut these visits, with their weights.

    A visit weighs 1 over its usual cuts, and a user the square root of their number of visits.
    """
    sizes = visits.sizes[numbers]
    rows, n_given = ranges(np.zeros(len(numbers), int), np.minimum(sizes, _DEEPEST_CUT + 1))
    weights = np.where(n_given <= USUAL_GIVEN, 1, _DEEP_WEIGHT) / np.clip(sizes - 1, 1, USUAL_GIVEN)[rows]
    weights[n_given == 0] = _START_WEIGHT * max(np.mean(sizes > 1), 1e-3)
    users = visits.users[numbers]
    weights /= np.sqrt(np.bincount(users)[users])[rows]
    keys = rng.exponential(size=len(weights)) / weights
    threshold = np.partition(keys, count)[count] if len(keys) > count else np.inf
    drawn = keys < threshold
    weights = weights[drawn] / -np.expm1(-weights[drawn] * threshold)
    return Cuts(visits, numbers[rows[drawn]], n_given[drawn]), weights / weights.mean()


def _questions(cuts: Cuts, rng: np.random.Generator) -> Questions:
    """Each has its user's visits before it as its history, unless it is asked as a stranger's."""
    visits, count = cuts.visits, len(cuts.numbers)
    rows, lines = cuts.given()
    given = given_items(rows, visits.items[lines], visits.times[lines], (count, visits.n_items))
    stops = visits.starts[cuts.numbers]
    firsts = np.maximum(visits.lines_of(visits.users[cuts.numbers])[0], stops - _MAX_HISTORY_LINES)
    firsts = np.where(rng.random(count) < _STRANGER_SHARE, stops, firsts)
    has_time = visits.is_timed & (cuts.n_given > 0) & (rng.random(count) >= _UNTIMED_SHARE)
    times = np.where(has_time, visits.times[stops + cuts.n_given - 1], np.nan)
    return Questions(visits, firsts, stops, given, np.zeros(count, int), times, given)


def _sampled(
    evidence: Evidence,
    cuts: Cuts,
    weights: np.ndarray,
    first_number: int,
    rng: np.random.Generator,
    threads: Threads,
) -> list[_Rows]:
    """The rows of each block of the questions."""
    questions, wanted = _questions(cuts, rng), cuts.wanted()
    blocks = spans(len(questions), _BLOCK_QUESTIONS)

    def sample(task: tuple[tuple[int, int], np.random.Generator]) -> _Rows:
        (first, stop), own_rng = task
        proposal = evidence.propose(questions.take(np.arange(first, stop)))
        cells = proposal.cells
        rows, came = cells.pair_users(), cells.are_in(wanted.block(first, stop))
        sizes = (1 + proposal.contrasts.sum(axis=0)) ** 1.5
        chances = np.where(came, 1, np.minimum(_ROWS_A_QUESTION * sizes / np.bincount(rows, sizes)[rows], 1))
        drawn = own_rng.random(len(rows)) < chances
        own = first + rows[drawn]
        return _Rows(
            first_number + own,
            evidence.inputs(proposal.where(drawn)),
            came[drawn],
            (1 / chances[drawn]).astype(np.float32),
            weights[own].astype(np.float32),
            wanted.user_degrees()[own],
        )

    tasks = list(zip(blocks, rng.spawn(len(blocks)), strict=True))
    return [sample(tasks[0]), *threads.map(sample, tasks[1:])]  # the first builds what the signals share


def _calibrated(ranker: Ranker, rows: _Rows) -> Ranker:
    """The ranker with probabilities that add up at the top of the lists."""
    shares = log_softmax(ranker.scores(rows.inputs), rows.questions, rows.sample_weights)
    top = sampled_ranks(shares, rows.questions, rows.sample_weights) < _CALIBRATED_LENGTH
    features = np.column_stack([shares[top], rows.inputs[top, len(ranker.network.linear) : -1]])
    weights = (rows.sample_weights * rows.question_weights)[top]
    prior = Prior(ranker.calibration[:-1].astype(float), np.full(features.shape[1], _CALIBRATION_PRECISION))
    calibration = fit_logistic(features, rows.came[top], weights, prior)
    if calibration[0] < _MIN_SLOPE:  # the probabilities must keep the order
        prior.means[0], prior.precisions[0] = _MIN_SLOPE, 1e12
        calibration = fit_logistic(features, rows.came[top], weights, prior)
    return replace(ranker, calibration=calibration.astype(np.float32))
