"""The roles that a column of a log can have.

A role other than a count or a time holds labels, which every source reads as it reads ids. A new one needs a
line here, a field of `ReadOptions` and, if it is guessed, its names in `tallyrec.io.columns.names`. It then
reaches the data set as an event column.
"""

from typing import NamedTuple

NEWCOMER = "new"  # the user of a history that names none


class Role(NamedTuple):
    """What the reader knows of a role."""

    noun: str  # what messages call it
    is_guessed: bool  # by its name, in any log. Other roles are read only on request


ROLES = {
    "user": Role("user", is_guessed=True),
    "item": Role("item", is_guessed=True),
    "value": Role("count", is_guessed=True),
    "time": Role("time", is_guessed=True),
    "event": Role("event type", is_guessed=False),
    "context": Role("context", is_guessed=False),
}
GUESSED_ROLES = tuple(name for name, role in ROLES.items() if role.is_guessed)
ID_ROLES = ("user", "item")  # which every log has
NUMBER_ROLES = ("value", "time")


def noun_of(role: str) -> str:
    """What messages call a role. One that no log has, such as "name", is its own noun."""
    return ROLES[role].noun if role in ROLES else role
