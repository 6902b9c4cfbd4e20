"""What a caller's text says about a database: where it is, and perhaps which of its rows are meant."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import quote, unquote

from tallyrec.errors import SettingsError
from tallyrec.messages import option

SQLITE, DUCKDB, POSTGRESQL = "sqlite", "duckdb", "postgresql"

_URL = re.compile(
    r"(?!(?:https?|s?ftp|file|s3a?|gcs|gs|az|abfss?|hdfs)://)([a-z]\w+)(\+\w+)?://(.*)", re.I | re.S
)
_ROWS = re.compile(r"[?&](table|query)=(.*)", re.S)
# The password runs to the last @. Digits after the colon are a port, unless an @ comes before any ?.
_LOGIN = re.compile(r"([^:/]*):(?!\d+(?:/[^@?]*)?(?:\?|$))(.*)@(.*)", re.S)
_SECRET_KEY = re.compile(r"[?&;]\w*(?:password|passwd|pwd)=([^&;]+)", re.I)
_SUFFIXES = {".db": SQLITE, ".sqlite": SQLITE, ".sqlite3": SQLITE, ".duckdb": DUCKDB, ".ddb": DUCKDB}


@dataclass(frozen=True)
class Address:
    """A database on a server, or in a file."""

    kind: str  # SQLAlchemy's name of its dialect
    shown: str  # for messages, without any password
    path: Path | None = None
    url: str = field(default="", repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)
    table: str | None = None
    query: str | None = field(default=None, repr=False)

    @classmethod
    def of(cls, given: object) -> Self | None:
        """The database of a URL, or of a file that its content shows to be one. None for anything else.

        Text may end in ``?table=NAME`` or ``?query=SQL``.
        """
        if not isinstance(given, str | os.PathLike):
            return None
        text = os.fspath(given)
        table = query = None
        if rows := _ROWS.search(text):
            text, chosen = text[: rows.start()], rows[2] if " " in rows[2] else unquote(rows[2])
            table, query = (chosen, None) if rows[1] == "table" else (None, chosen)
        url = _URL.fullmatch(text.strip())
        if url is None:
            path = Path(os.path.expanduser(text))  # noqa: PTH111 (Path.expanduser raises for an unknown user)
            kind = _kind_of_file(path)
            return None if kind is None else cls(kind, text, path, table=table, query=query)
        kind, driver, rest = url[1].lower(), url[2] or "", url[3]
        if kind in (SQLITE, DUCKDB):
            file = unquote(rest.partition("?")[0])
            if not file.startswith("/") or file in ("/", "/:memory:"):
                raise SettingsError(
                    f"Give a file after three slashes, as in {kind}:///shop.db, or its path alone."
                )
            return cls(kind, file[1:], Path(file[1:]), table=table, query=query)
        if kind in ("postgres", POSTGRESQL):
            kind, driver = POSTGRESQL, "+psycopg"
        secrets = _SECRET_KEY.findall(unquote(rest))
        place = rest
        if login := _LOGIN.fullmatch(rest):
            user, password, host = login.groups()
            secrets += [password, unquote(password)]
            rest, place = f"{user}:{quote(unquote(password), safe='')}@{host}", f"{user}@{host}"
        shown = f"{kind}://{place.partition('?')[0]}"
        return cls(kind, shown, None, f"{kind}{driver}://{rest}", tuple(filter(None, secrets)), table, query)

    @classmethod
    def to_write(cls, given: str | os.PathLike[str]) -> Self | None:
        """The same, where a file that does not exist yet is known by its ending."""
        path = Path(given)
        if found := cls.of(given):
            return found
        kind = _SUFFIXES.get(path.suffix.lower())
        is_new = kind is not None and not (path.exists() and path.stat().st_size)
        return cls(kind, str(given), path) if kind and is_new else None

    def rows_chosen(self, table: str | None, query: str | None) -> tuple[str | None, str | None]:
        """The table or the query, from the options or from the address. Both may be None."""
        choices = [each for each in (table, query, self.table, self.query) if each is not None]
        if len(choices) > 1:
            raise SettingsError(
                f"Give one {option('table')} or {option('query')} for {self.shown}, and no more."
            )
        if not all(isinstance(each, str) and each.strip() for each in choices):
            raise SettingsError(
                f"{option('table')} takes a table's name, and {option('query')} the text of SQL."
            )
        query = query or self.query
        return table or self.table, query and query.strip().rstrip("; \n\t")


def is_database_text(given: object) -> bool:
    """Whether text names a database in a way that no path could: as a URL, or with its table or query."""
    is_unlike_path = isinstance(given, str) and bool(_URL.match(given.strip()) or _ROWS.search(given))
    return is_unlike_path and Address.of(given) is not None


def _kind_of_file(path: Path) -> str | None:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):  # noqa: PTH113 (Path.is_file raises for a long name)
        return None
    with path.open("rb") as file:
        start = file.read(16)
    return (
        SQLITE
        if start == b"SQLite format 3\0"
        else DUCKDB
        if start[8:12] == b"DUCK" and b"\0" in start
        else None
    )
