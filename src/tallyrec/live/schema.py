"""The tables of a store. ``docs/live.md`` describes them. A change needs a new `VERSION` and a migration."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, MetaData, Table, Text

VERSION = 1
MAX_LATENESS = 300  # seconds by which an event may be dated before the list that it follows

metadata = MetaData()
_Position = BigInteger().with_variant(Integer, "sqlite")  # where INTEGER is the row's own 64-bit key

# One row. A writer locks it first, so positions are committed in order, and a reader skips none.
head = Table(
    "tallyrec_head",
    metadata,
    Column("version", Integer, nullable=False),
    Column("salt", LargeBinary, nullable=False),  # of the digests of users
    Column("position", BigInteger, nullable=False),  # of the last event or change
    Column("n_events", BigInteger, nullable=False),  # ever added
    Column("now", Double),  # the time of the latest event
    Column("now_received", Double),  # and when that arrived
    Column("last_received", Double),
    Column("facts", Text, nullable=False),  # JSON about the model in service, for the monitor
)

events = Table(
    "tallyrec_events",
    metadata,
    Column("position", _Position, primary_key=True, autoincrement=False),
    Column("received", Double, nullable=False),
    Column("key", LargeBinary, nullable=False, unique=True),
    Column("user_id", Text, nullable=False, index=True),
    Column("item_id", Text, nullable=False),
    Column("value", Double),
    Column("time", Double, nullable=False),
    Column("type", Text),
    Column("basket", Text),
    Column("list_id", Text),
)
Index(
    "ix_tallyrec_events_list_id",
    events.c.list_id,
    sqlite_where=events.c.list_id.is_not(None),
    postgresql_where=events.c.list_id.is_not(None),
)

# The keys of removed users' events that had ids, so that a retry does not bring them back.
spent = Table(
    "tallyrec_spent",
    metadata,
    Column("key", LargeBinary, primary_key=True),
    Column("received", Double, nullable=False),
)

types = Table("tallyrec_types", metadata, Column("type", Text, primary_key=True))  # of any event so far

changes = Table(
    "tallyrec_changes",
    metadata,
    Column("position", _Position, primary_key=True, autoincrement=False),
    Column("received", Double, nullable=False),
    Column("kind", Text, nullable=False),  # "items" or "removal"
    Column("content", Text, nullable=False),  # JSON: the items' rows, or the users' digests
)

models = Table(
    "tallyrec_models",
    metadata,
    Column("model", Text, primary_key=True),  # see `rows.model_key`
    Column("position", BigInteger, nullable=False),  # up to which the model holds the store
    Column("exported_until", Double, nullable=False),  # the present of the log that it began with
    Column("made", Double, nullable=False),
)

lists = Table(
    "tallyrec_lists",
    metadata,
    Column("id", Text, nullable=False),  # random
    Column("day", Integer, nullable=False),  # since 1970, in UTC
    Column("kind", Text, nullable=False),
    Column("arm", Text, nullable=False),  # empty outside an experiment
    Column("time", Double, nullable=False),
    Column("position", BigInteger, nullable=False),  # of the last event that it knew
    Column("user_id", Text, index=True),
    Column("is_stranger", Boolean, nullable=False),
    Column("items", Text, nullable=False),  # JSON
    Column("expected", Double),  # its hits, given that its user goes on
    Column("seconds", Double, nullable=False),  # after `time`, in which an event is a hit
    Index("ix_tallyrec_lists_day", "day", "kind", "arm", "id"),
)

exposures = Table(
    "tallyrec_exposures",
    metadata,
    Column("user_id", Text, primary_key=True),
    Column("experiment", Text, primary_key=True),
    Column("arm", Integer, nullable=False),
    Column("time", Double, nullable=False),  # of the user's first list
    Column("position", BigInteger, nullable=False),
    Column("outcome", Integer),  # null until it is final
    Index("ix_tallyrec_exposures_outcome", "outcome", "time"),
)
