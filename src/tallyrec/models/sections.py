"""What a family adds to the report, as plain data. The page escapes all of its text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tallyrec.data.table import Table


class Image(NamedTuple):
    """A plot, from `tallyrec.models.figures`."""

    address: str
    description: str


class Heading(NamedTuple):
    """A title within a section."""

    text: str


class Section(NamedTuple):
    """A titled run of paragraphs, headings, plots and tables."""

    title: str
    blocks: Sequence[str | Heading | Image | Table]


@dataclass(frozen=True)
class FamilyReport:
    """A family's own sections, and its remarks on those that every report has."""

    sections: Sequence[Section] = ()
    curves: Mapping[str, str] = field(default_factory=dict)  # column of the trace -> its axis label
    convergence_note: str = "A curve that has levelled off needs no longer fit."
    factors_note: str = ""
    checks_note: str = ""
    score_threshold: float | None = None  # for a second check, which takes each score above it as a pair
    leading_sections: Sequence[Section] = ()  # for the top of a page that leads with results
