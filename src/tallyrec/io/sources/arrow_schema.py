"""Which columns of a Parquet file are durations or periods.

Parquet has no such types. pandas, Polars and Arrow write plain integers, and keep the type and its unit in an
Arrow schema among the file's metadata, which DuckDB does not read. That schema is a FlatBuffer, laid out by
Arrow's ``Message.fbs`` and ``Schema.fbs``. Reading four of its fields here saves depending on PyArrow.
"""

import base64
import json
import struct

_PREFIX_BYTES = 8  # a marker and the message's length
_MESSAGE_HEADER = 2  # each of these five is a field's number within its table
_SCHEMA_FIELDS = 1
_FIELD_TYPE_TAG = 2
_FIELD_TYPE = 3
_DURATION_UNIT = 0
_DURATION_TAG = 18
_TICKS_A_SECOND = (1, 10**3, 10**6, 10**9)  # by unit
_DEFAULT_UNIT = 1


def duration_columns(encoded_schema: bytes | None) -> dict[int, int]:
    """The ticks in a second of each column of durations, by position. Raises ValueError if damaged."""
    if not encoded_schema:
        return {}
    message = base64.b64decode(encoded_schema)
    buffer = _FlatBuffer(message[_PREFIX_BYTES if message.startswith(b"\xff" * 4) else 4 :])
    ticks = {}
    try:
        schema = buffer.child(buffer.follow(0), _MESSAGE_HEADER)
        columns = buffer.child(schema, _SCHEMA_FIELDS)
        for position in range(buffer.number("<I", columns)):
            column = buffer.follow(columns + 4 + 4 * position)
            if buffer.scalar(column, _FIELD_TYPE_TAG, "<B", 0) == _DURATION_TAG:
                unit = buffer.scalar(buffer.child(column, _FIELD_TYPE), _DURATION_UNIT, "<H", _DEFAULT_UNIT)
                ticks[position] = _TICKS_A_SECOND[unit]
    except (struct.error, IndexError) as error:
        raise ValueError(str(error)) from None
    return ticks


def period_columns(pandas_metadata: bytes | None) -> set[str]:
    """The names of the columns that were periods in pandas. Raises ValueError if damaged."""
    try:
        columns = json.loads(pandas_metadata or b"{}").get("columns", [])
        return {column["name"] for column in columns if str(column.get("numpy_type")).startswith("period")}
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(str(error)) from None


class _FlatBuffer:
    """Tables, whose fields are numbers or offsets to other tables and vectors. A place is a byte's index."""

    def __init__(self, content: bytes) -> None:
        self._content = content

    def number(self, layout: str, place: int) -> int:
        return struct.unpack_from(layout, self._content, place)[0]

    def follow(self, place: int) -> int:
        return place + self.number("<I", place)

    def child(self, table: int, field: int) -> int:
        return self.follow(table + self._offset(table, field))

    def scalar(self, table: int, field: int, layout: str, default: int) -> int:
        offset = self._offset(table, field)
        return self.number(layout, table + offset) if offset else default

    def _offset(self, table: int, field: int) -> int:
        """How far into a table a field lies, or 0 if it is left out."""
        directory = table - self.number("<i", table)
        entry = 4 + 2 * field
        return self.number("<H", directory + entry) if entry < self.number("<H", directory) else 0
