"""The roles that a column of a log can have.

A role other than a count or a time holds labels, which every source reads as it reads ids. A new one needs a
line here, a field of `ReadOptions` and, if it is guessed, its names in `tallyrec.io.columns.names`. It then
reaches the data set as an event column.
"""

NEWCOMER = "new"  # the user of a history that names none

ROLES = {  # each with what messages call it
    "user": "user",
    "item": "item",
    "value": "count",
    "time": "time",
    "event": "event type",
    "context": "context",
    "basket": "basket",
}
ID_ROLES = ("user", "item")  # which every log has
NUMBER_ROLES = ("value", "time")
