"""The durable log of events and changes, in SQLite or PostgreSQL. Each entry has a position, in order."""

import json
import os
import secrets
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple, cast

import sqlalchemy as sql
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import SQLAlchemyError

from tallyrec.data.traffic import DAY
from tallyrec.errors import DatabaseError, SettingsError
from tallyrec.io.databases.address import POSTGRESQL, SQLITE, Address
from tallyrec.io.databases.connections import new_engine, reporting
from tallyrec.live import schema
from tallyrec.live.events import BY_ID, Event, is_storable
from tallyrec.messages import shown
from tallyrec.numerics.threads import spans

KEPT_DAYS = 35  # of events that a model holds, and of lists
ITEMS, REMOVAL = "items", "removal"

IN_LENGTH = 900  # values in one condition
_DELETED_ROWS = 20_000  # in one transaction, so that no event waits long
_SCHEMA_LOCK = 0x74616C6C79  # "tally"


class Head(NamedTuple):
    """Where a store stands."""

    position: int
    n_events: int
    now: float | None
    now_received: float | None
    last_received: float | None
    facts: str

    def clock(self, wall: float) -> float:
        """The time by the events' own clock, which runs on between them."""
        if self.now is None or self.now_received is None:
            return wall
        return min(self.now + max(wall - self.now_received, 0), wall)


class Stored(NamedTuple):
    """An event as it is read back."""

    position: int
    received: float
    user_id: str
    item_id: str
    value: float | None
    time: float
    type: str | None
    basket: str | None


class Change(NamedTuple):
    """Rows of the item table, or the digests of removed users."""

    position: int
    received: float
    kind: str
    content: list[object]


class Listed(NamedTuple):
    """A row of the table of lists."""

    id: str
    day: int
    kind: str
    arm: str
    time: float
    position: int
    user_id: str | None
    is_stranger: bool
    items: str
    expected: float | None
    seconds: float


class Mark(NamedTuple):
    """How much of a store a model holds."""

    position: int  # it has everything up to here
    exported_until: float  # a later entry that is dated up to this time may be in the log that it began with


def default_store(model_file: str | os.PathLike[str]) -> str:
    """The SQLite file beside a model."""
    return f"{os.fspath(model_file)}.live.db"


class Store:
    """Threads may share one, and processes its database. Every failure is a `DatabaseError`."""

    def __init__(self, given: str | os.PathLike[str] | None, may_make: bool = True) -> None:
        """None gives a store in memory."""
        self._write_lock = threading.RLock()  # SQLite's own makes a waiter sleep
        self._read_lock: AbstractContextManager[object] = self._write_lock if given is None else nullcontext()
        self.is_shared = given is not None
        if given is None:
            self.address = Address(SQLITE, "the store in memory")
            options = {"check_same_thread": False, "isolation_level": None}
            self._engine = sql.create_engine("sqlite://", poolclass=sql.StaticPool, connect_args=options)
        else:
            self.address = _address(given)
            self._engine = new_engine(self.address, is_read_only=False, is_pooled=True)
        self._errors = SQLAlchemyError, self._engine.dialect.loaded_dbapi.Error
        if not (may_make or self._is_made()):
            raise DatabaseError(f"{self.address.shown} is no live store.")
        if self.address.kind == SQLITE:
            self._engine.dispose()
            sql.event.listen(self._engine, "connect", _set_up_sqlite)
        self._types: set[str] = set()  # that the store is known to have
        self._salt = self._opened()

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[sql.Connection]:
        with (
            self._read_lock,
            reporting(self.address, "read", *self._errors),
            self._engine.connect() as connection,
        ):
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sql.Connection]:
        """A transaction, which is on disk when the block ends."""
        with (
            self._write_lock,
            reporting(self.address, "write to", *self._errors),
            self._engine.begin() as connection,
        ):
            if self.address.kind == SQLITE:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def insert_new(self, table: sql.Table) -> sql.Insert:
        """An insert that passes over rows whose key the table has."""
        return (
            sqlite.insert(table) if self.address.kind == SQLITE else postgresql.insert(table)
        ).on_conflict_do_nothing()

    def digest(self, user: str) -> str:
        """What stands for a user once they are removed."""
        return blake2b(user.encode(errors="surrogatepass"), digest_size=12, key=self._salt).hexdigest()

    def head(self) -> Head:
        with self.reading() as connection:
            return Head(*connection.execute(_SELECT_HEAD).one())

    def append(self, batches: Sequence[Sequence[Event]]) -> tuple[list[int], int]:
        """Add the events whose keys are new, all or none. Returns each batch's number, and the end."""
        new_types = {event.type for batch in batches for event in batch if event.type} - self._types
        with self.writing() as connection:
            head, received = Head(*connection.execute(_LOCK_HEAD).one()), time.time()
            if new_types:
                connection.execute(self.insert_new(schema.types), [{"type": name} for name in new_types])
            keys = [event.key for batch in batches for event in batch]
            taken: set[bytes] = set()
            for first, stop in spans(len(keys), IN_LENGTH):
                taken.update(connection.execute(_SELECT_KEYS, {"keys": keys[first:stop]}).scalars())
            rows: list[tuple[object, ...]] = []
            counts, now = [], head.now or 0.0
            for batch in batches:
                n_before = len(rows)
                for event in batch:
                    if event.key not in taken:
                        taken.add(event.key)
                        rows.append((head.position + len(rows) + 1, received, *event))
                        now = max(now, event.time)
                counts.append(len(rows) - n_before)
            if rows:
                self._insert(connection, schema.events, rows)
                moved = {"now": now, "now_received": received if now != head.now else head.now_received}
                totals = {"position": head.position + len(rows), "n_events": head.n_events + len(rows)}
                connection.execute(_UPDATE_HEAD, totals | moved | {"last_received": received})
        self._types |= new_types
        return counts, head.position + len(rows)

    def add_lists(self, lists: Sequence[Listed], arms: Sequence[str]) -> None:
        """Record lists, and each user's first in an experiment. Anyone removed since is left out."""
        later = _SELECT_REMOVALS.where(schema.changes.c.position > min(each.position for each in lists))
        with self.writing() as connection:
            connection.execute(_LOCK_HEAD)
            if removed := {digest for row in connection.execute(later) for digest in _change(row).content}:
                lists = [
                    each for each in lists if not each.user_id or self.digest(each.user_id) not in removed
                ]
            if lists:
                self._insert(connection, schema.lists, lists)
            exposures = [
                {
                    "user_id": each.user_id,
                    "experiment": arms[1],
                    "arm": arms.index(each.arm),
                    "time": each.time,
                    "position": each.position,
                }
                for each in lists
                if each.arm
            ]
            if exposures:
                connection.execute(self.insert_new(schema.exposures), exposures)

    def lists_of(self, user: str, n: int) -> list[Listed]:
        """The latest lists that a user got."""
        query = (
            sql.select(schema.lists)
            .where(schema.lists.c.user_id == user)
            .order_by(schema.lists.c.time.desc())
        )
        with self.reading() as connection:
            return list(map(Listed._make, connection.execute(query.limit(n))))

    def change_items(self, rows: Sequence[Mapping[str, object]]) -> None:
        with self.writing() as connection:
            _add_change(connection, ITEMS, list(rows))

    def remove_users(self, users: Sequence[str]) -> None:
        """Delete all that names these users, and keep their digests."""
        with self.writing() as connection:
            _add_change(connection, REMOVAL, list(map(self.digest, users)))
            users = list(filter(is_storable, users))
            events = schema.events.c
            for first, stop in spans(len(users), IN_LENGTH):
                keys = sql.select(events.key, events.received).where(events.user_id.in_(users[first:stop]))
                rows = [row._asdict() for row in connection.execute(keys) if row.key.startswith(BY_ID)]
                if rows:
                    connection.execute(self.insert_new(schema.spent), rows)
                for table in (schema.events, schema.lists, schema.exposures):
                    connection.execute(table.delete().where(table.c.user_id.in_(users[first:stop])))
        if self.address.kind == SQLITE:
            with (
                self._write_lock,
                self.reading() as connection,
            ):  # the old pages are still in the write-ahead log
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def read(self, after: int, until: int) -> tuple[list[Stored], list[Change]]:
        """The entries between two positions, of which the second must have been read from the `head`."""
        span = {"after": after, "until": until}
        with self.reading() as connection:
            events = list(map(Stored._make, connection.execute(_SELECT_EVENTS, span)))
            if len(events) == until - after:
                return events, []
            return events, list(map(_change, connection.execute(_SELECT_CHANGES, span)))

    def next_position(self, after: int) -> int | None:
        """That of the first entry after a position, since deleted entries leave gaps."""
        with self.reading() as connection:
            found = [
                connection.scalar(sql.select(sql.func.min(table.c.position)).where(table.c.position > after))
                for table in (schema.events, schema.changes)
            ]
        return min(filter(None, found), default=None)

    def removals(self) -> list[Change]:
        """Every removal that there has been."""
        with self.reading() as connection:
            return list(map(_change, connection.execute(_SELECT_REMOVALS)))

    def mark_of(self, key: str) -> Mark | None:
        """None for a model that no refit from this store has made."""
        columns = schema.models.c
        query = sql.select(columns.position, columns.exported_until).where(columns.model == key)
        with self.reading() as connection:
            row = connection.execute(query).first()
        return None if row is None else Mark(*row)

    def set_mark(self, key: str, mark: Mark) -> None:
        with self.writing() as connection:
            row = {"model": key, "made": time.time(), **mark._asdict()}
            connection.execute(self.insert_new(schema.models), row)

    def set_facts(self, facts: Mapping[str, object]) -> None:
        with self.writing() as connection:
            connection.execute(_UPDATE_HEAD, {"facts": json.dumps(facts)})

    def prune(self, position: int, now: float) -> None:
        """Delete old lists, and old entries up to a position that the models in service hold."""
        events, changes, lists = schema.events, schema.changes, schema.lists
        arrived = time.time() - KEPT_DAYS * DAY
        with self.reading() as connection:
            oldest = connection.scalar(sql.select(sql.func.min(events.c.position)))
            days = connection.scalars(
                sql.select(lists.c.day).distinct().where(lists.c.day < now // DAY - KEPT_DAYS)
            ).all()
        for first in range(oldest or position + 1, position + 1, _DELETED_ROWS):
            with self.writing() as connection:
                in_span = events.c.position.between(first, min(first + _DELETED_ROWS - 1, position))
                connection.execute(events.delete().where(in_span, events.c.received < arrived))
                if connection.scalar(sql.select(sql.exists().where(in_span))):
                    break
        for day in days:
            for digit in "0123456789abcdef":
                with self.writing() as connection:
                    connection.execute(lists.delete().where(lists.c.day == day, lists.c.id.startswith(digit)))
        with self.writing() as connection:
            is_held = (changes.c.kind == ITEMS) & (changes.c.position <= position)
            connection.execute(changes.delete().where(is_held, changes.c.received < arrived))
            connection.execute(schema.spent.delete().where(schema.spent.c.received < arrived))

    def _is_made(self) -> bool:
        with self.reading() as connection:
            return sql.inspect(connection).has_table(schema.head.name)

    def _insert(
        self, connection: sql.Connection, table: sql.Table, rows: Sequence[tuple[object, ...]]
    ) -> None:
        """Whole rows, past SQLAlchemy's handling of each cell."""
        marks = ", ".join(["?" if self.address.kind == SQLITE else "%s"] * len(table.columns))
        connection.exec_driver_sql(f"INSERT INTO {table.name} VALUES ({marks})", list(map(tuple, rows)))

    def _opened(self) -> bytes:
        """Make the tables if they are missing, and check their version. Returns the salt."""
        is_made = self._is_made()
        with self.reading() if is_made else self.writing() as connection:
            if not is_made and self.address.kind == POSTGRESQL:
                connection.execute(sql.select(sql.func.pg_advisory_xact_lock(_SCHEMA_LOCK)))
            if not sql.inspect(connection).has_table(schema.head.name):
                schema.metadata.create_all(connection)
                row = {
                    "version": schema.VERSION,
                    "salt": secrets.token_bytes(16),
                    "position": 0,
                    "n_events": 0,
                }
                connection.execute(schema.head.insert(), row | {"facts": "{}"})
            version, salt = connection.execute(sql.select(schema.head.c.version, schema.head.c.salt)).one()
        if version != schema.VERSION:
            raise DatabaseError(
                f"The store {self.address.shown} has version {version}, from a newer release.",
                "Upgrade tallyrec.",
            )
        return cast(bytes, salt)


_SELECT_HEAD = sql.select(*(schema.head.c[name] for name in Head._fields))
_LOCK_HEAD = _SELECT_HEAD.with_for_update()
_SELECT_REMOVALS = sql.select(schema.changes).where(schema.changes.c.kind == REMOVAL).order_by("position")
_UPDATE_HEAD = schema.head.update()
_KEYS: sql.BindParameter[bytes] = sql.bindparam("keys", expanding=True)
_SELECT_KEYS = sql.union_all(
    *(sql.select(table.c.key).where(table.c.key.in_(_KEYS)) for table in (schema.events, schema.spent))
)
_SELECT_EVENTS, _SELECT_CHANGES = (
    sql.select(*(table.c[name] for name in fields))
    .where(table.c.position > sql.bindparam("after"), table.c.position <= sql.bindparam("until"))
    .order_by(table.c.position)
    for table, fields in ((schema.events, Stored._fields), (schema.changes, Change._fields))
)


def _address(given: str | os.PathLike[str]) -> Address:
    """A path that is no database yet becomes a SQLite file that only its owner can read."""
    address = Address.of(given)
    if address is None and "://" not in os.fspath(given):
        path = Path(given)
        if not (path.exists() and path.stat().st_size):
            address = Address(SQLITE, str(given), path)
    if address is None or address.kind not in (SQLITE, POSTGRESQL):
        raise SettingsError(f"A store is a SQLite file or a PostgreSQL URL, and {shown(given)} is neither.")
    if address.path is not None and not address.path.exists():
        with reporting(address, "make", OSError):
            address.path.touch(0o600)
    return address


def _set_up_sqlite(connection: sql.engine.interfaces.DBAPIConnection, _: object) -> None:
    cursor = connection.cursor()
    for pragma in (
        "journal_mode = WAL",
        "synchronous = FULL",
        "secure_delete = ON",
        "wal_autocheckpoint = 8000",
    ):
        cursor.execute(f"PRAGMA {pragma}")
    cursor.close()


def _add_change(connection: sql.Connection, kind: str, content: list[object]) -> None:
    position = Head(*connection.execute(_LOCK_HEAD).one()).position + 1
    row = {"position": position, "received": time.time(), "kind": kind, "content": json.dumps(content)}
    connection.execute(schema.changes.insert(), row)
    connection.execute(_UPDATE_HEAD, {"position": position})


def _change(row: Sequence[object]) -> Change:
    return Change._make([*row[:3], json.loads(cast(str, row[3]))])
