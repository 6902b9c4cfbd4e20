"""What AutoPF adds to the report: how reliable its probabilities are, and its coefficients."""

from dataclasses import replace

import numpy as np

from tallyrec.data.table import Table
from tallyrec.data.vocabulary import text_array
from tallyrec.messages import counted, listed
from tallyrec.models import figures
from tallyrec.models.auto.coefficients import ByName, Coefficients
from tallyrec.models.auto.event_types import EventTypes
from tallyrec.models.auto.scorer import AutoScorer
from tallyrec.models.sections import FamilyReport, Heading, Image, Section
from tallyrec.query.scorer import UserBatch

_MAX_USERS = 2000
_REGRESSIONS = ("An active user takes a new item", "An active user takes an item again", "A user is active")


def family_report(scorer: AutoScorer, taste: FamilyReport) -> FamilyReport:
    """AutoPF's sections. The shared ones describe the taste model, so they keep its notes."""
    if scorer.clock is None:
        source = (
            "The log's times could not be used, so taste ranks alone. These are pairs held out at random."
        )
    else:
        source = f"These are the {scorer.clock.describe_window()}."
    reliability: list[str | Image] = [
        f"{source} Each point is a group of cases with similar probabilities. It should lie on the line. "
        "The coefficients come from the same cases, so only a backtest shows how they hold up later.",
        *_reliability_plots(scorer.coefficients),
    ]
    sections = [
        Section("Reliability", reliability),
        _coefficients_section(scorer.coefficients, scorer.clock is not None, scorer.snapshot.types),
    ]
    leading = [] if scorer.goal is None or scorer.snapshot.typed is None else [_types_section(scorer)]
    return replace(
        taste,
        sections=sections,
        leading_sections=leading,
        factors_note=f"They are the taste model's. {taste.factors_note}",
    )


def _types_section(scorer: AutoScorer) -> Section:
    """For each type, the mean probability of the pairs that have lately had an event of it."""
    snapshot = scorer.snapshot
    users = np.sort(np.random.default_rng(0).permutation(snapshot.pairs.n_users)[:_MAX_USERS])
    people = snapshot.training_users(users)
    typed = people.typed
    assert typed is not None
    chances = scorer.scores(UserBatch(people.histories, users), people.histories)
    places = typed.pair_places()
    is_recent = typed.ages < 1
    rows = []
    for place, name in enumerate(snapshot.types.names):
        own = np.unique(places[is_recent & (typed.types == place)])
        if len(own):
            rows.append((name, len(own), 100 * float(chances[own].mean())))
    names, counts, means = zip(*sorted(rows, key=lambda row: -row[2]), strict=True) if rows else ((), (), ())
    text = (
        f"The model's chance of {scorer.goal} within the horizon, for a user and an item that had an "
        "event of each "
        f"type in the last horizon. The pairs are those of {counted(len(users), 'user')}."
    )
    table = Table({"Event": text_array(names), "Pairs": np.array(counts), "Chance (%)": np.round(means, 1)})
    return Section("What each type of event says", [text, table])


def _reliability_plots(coefficients: Coefficients) -> list[Image]:
    """A panel for each regression that saw any hit."""
    drawn = [
        (title, bins)
        for title, bins in zip(_REGRESSIONS, coefficients.reliability, strict=True)
        if bins[:, 2].any()
    ]
    if not drawn:
        return []
    figure, row = figures.panels(len(drawn))
    for panel, (title, bins) in zip(row, drawn, strict=True):
        cases, expected, hits = bins[bins[:, 0] > 0].T
        ends = [(expected / cases).min(), (expected / cases).max()]
        panel.plot(ends, ends, color=figures.ORANGE)
        panel.plot(expected / cases, np.where(hits > 0, hits / cases, np.nan), "o", color=figures.BLUE)
        scale = "log" if ends[1] > 30 * ends[0] else "linear"
        panel.set(
            title=title, xscale=scale, yscale=scale, xlabel="Probability", ylabel="Share that came true"
        )
    return [figures.image(figure, "Predicted probabilities against the share of cases that came true")]


def _coefficients_section(coefficients: Coefficients, has_times: bool, types: EventTypes) -> Section:
    blocks: list[str | Heading | Table] = [
        "Features are logarithms, so a coefficient of 1 doubles the odds when its feature doubles. "
        "An occasion is a user, an item and a day. Half-lives are in horizons. "
        "Related features share their effect, and the coefficient of one alone may have either sign."
    ]
    repeats = {
        name: value for name, value in coefficients.repeats.items() if value or not name.startswith("types")
    }
    blocks += [
        f"The group {group} holds {listed(names)}." for group, names in types.members.items() if types.goal
    ]
    if has_times:
        blocks += [Heading("An item's share of a user's new items"), _table(coefficients.ranking)]
    blocks += [Heading(_REGRESSIONS[0]), _table(coefficients.new)]
    if has_times:
        blocks += [Heading(_REGRESSIONS[1]), _table(repeats)]
        blocks += [Heading(_REGRESSIONS[2]), _table(coefficients.activity)]
    if coefficients.adjustments:
        blocks += [Heading("Added to the log odds"), _table(coefficients.adjustments)]
    return Section("Learned coefficients", blocks)


def _table(values: ByName) -> Table:
    return Table({"feature": text_array(values), "coefficient": np.round(list(values.values()), 2) + 0.0})
