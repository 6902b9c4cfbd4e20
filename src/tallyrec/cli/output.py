"""Write results, block by block, to standard output, a CSV, JSON Lines or Parquet file, or a database."""

import csv
import itertools
import json
import re
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

import tallyrec
from tallyrec.cli.console import draw_table, notice, standard_output
from tallyrec.cli.reading import input_files
from tallyrec.errors import SettingsError
from tallyrec.messages import counted, shown

if TYPE_CHECKING:
    pass


_SUFFIXES = (".csv", ".jsonl", ".parquet")
_FORMULA = re.compile(r"(?!-\d+(\.\d+)?\Z)(\s*[=+\-@]|[\t\r])")  # a negative number is no formula
_PARQUET_TYPES = {"b": "BOOLEAN", "i": "BIGINT", "u": "UBIGINT", "f": "DOUBLE"}


def check_output(path: Path, *inputs: str | Path | None) -> None:
    """Refuse, before any work is done, a path that is an input or a database, or cannot be written."""
    from tallyrec.io.databases.address import Address
    from tallyrec.storage.atomic import check_writable

    if path.exists() and any(file.exists() and path.samefile(file) for file in input_files(*inputs)):
        raise SettingsError(f"{path} is an input of this command. Write to another path.")
    if Address.of(path) is not None:
        raise SettingsError(f"{path} is a database, which this would destroy. Write to another path.")
    check_writable(path)


def write_json(record: Mapping[str, object]) -> None:
    """Print one JSON object."""
    with standard_output() as stream:
        print(json.dumps(record, indent=2), file=stream)


@dataclass(frozen=True)
class Output:
    """Where a command's table goes."""

    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE|URL",
            help="Write a .csv, .jsonl or .parquet file, or to a database.",
        ),
    ] = None
    to_table: Annotated[
        str | None, typer.Option(metavar="NAME", help="The table to write, in the database that -o gives.")
    ] = None
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace that table even if tallyrec did not write it.")
    ] = False
    no_formula_guard: Annotated[
        bool,
        typer.Option(
            "--no-formula-guard", help="In a .csv file, leave text that looks like a formula as is."
        ),
    ] = False

    def check(self, *inputs: str | Path | None) -> None:
        """Refuse a file that is among the ``inputs``, and a place that cannot be written."""
        if self.to_table is not None:
            from tallyrec.io.databases.writing import check_table

            if self.output is None:
                raise SettingsError("--to-table needs a database. Give its URL or its file with -o.")
            check_table(self.output, self.to_table, self.replace)
            return
        if self.replace:
            raise SettingsError("--replace goes with --to-table.")
        if self.output is None:
            return
        from tallyrec.io.databases.address import Address

        if database := Address.to_write(self.output):
            raise SettingsError(f"{database.shown} is a database. Name the table to write with --to-table.")
        check_output(Path(self.output), *inputs)
        if Path(self.output).suffix.lower() not in _SUFFIXES:
            raise SettingsError(
                f"Cannot tell which format to write from the name {self.output}. "
                f"End it in one of {', '.join(_SUFFIXES)}."
            )

    def write(self, blocks: Iterable["tallyrec.Table"]) -> None:
        """Write one or more tables with the same columns as one, holding a block at a time."""
        if self.output is None:
            _write_standard_output(blocks)
            return
        if self.to_table is not None:
            n_rows = tallyrec.write_table(blocks, self.output, self.to_table, replace=self.replace)
            notice(f"Wrote {counted(n_rows, 'row')} to the table {shown(self.to_table)}.")
            return
        from tallyrec.storage.atomic import atomic_path

        suffix = Path(self.output).suffix.lower()
        with atomic_path(self.output) as path:
            if suffix == ".parquet":
                _write_parquet(blocks, path)
                return
            with path.open("w", encoding="utf-8", newline="") as stream:
                if suffix == ".jsonl":
                    _write_json_lines(blocks, stream)
                else:
                    _write_csv(blocks, stream, guard=not self.no_formula_guard)


def _write_standard_output(blocks: Iterable["tallyrec.Table"]) -> None:
    """Draw tables on a terminal, and write exact CSV to a pipe."""
    with standard_output() as stream:
        if not stream.isatty():
            _write_csv(blocks, stream, guard=False)
            return
        for block in blocks:
            draw_table(block, stream)


@dataclass(frozen=True)
class _UnixLines:
    """Ends the csv module's rows with LF. Told to do that itself, it stops quoting a cell with a CR."""

    stream: TextIO

    def write(self, row: str) -> None:
        self.stream.write(row.removesuffix("\r\n") + "\n")


def _write_csv(blocks: Iterable["tallyrec.Table"], stream: TextIO, *, guard: bool) -> None:
    """Write CSV with one header. ``guard`` keeps a spreadsheet from running cells as formulas."""
    from tallyrec.data.table import plain_cells

    writer = csv.writer(_UnixLines(stream))
    n_guarded = 0
    for number, block in enumerate(blocks):
        if number == 0:
            writer.writerow(block.columns)
        columns = [plain_cells(block[name]) for name in block.columns]
        if guard:
            n_guarded += sum(map(_guard_formulas, columns))
        writer.writerows(zip(*columns, strict=True))
    if n_guarded:
        notice(
            f"Put ' before {n_guarded:,} of the cells, which a spreadsheet would run as formulas. "
            "Use --no-formula-guard to keep them exact."
        )


def _guard_formulas(cells: list[object]) -> int:
    """Make formulas plain text, in place, and count them."""
    rows = [row for row, cell in enumerate(cells) if isinstance(cell, str) and _FORMULA.match(cell)]
    for row in rows:
        cells[row] = f"'{cells[row]}"
    return len(rows)


def _write_json_lines(blocks: Iterable["tallyrec.Table"], stream: TextIO) -> None:
    """Write one JSON object for each row."""
    from tallyrec.data.table import plain_cells

    encode = json.JSONEncoder(ensure_ascii=False).encode
    for block in blocks:
        names = block.columns
        rows = zip(*(plain_cells(block[name]) for name in names), strict=True)
        stream.writelines(encode(dict(zip(names, row, strict=True))) + "\n" for row in rows)


def _write_parquet(blocks: Iterable["tallyrec.Table"], path: Path) -> None:
    """DuckDB streams from a file but not from a generator, so the rows pass through JSON Lines."""
    import duckdb

    from tallyrec.io.engine import connected

    blocks = iter(blocks)
    first = next(blocks)
    types = {name: _PARQUET_TYPES.get(first[name].dtype.kind, "VARCHAR") for name in first.columns}
    with tempfile.TemporaryDirectory(prefix="tallyrec-") as folder:
        staged = Path(folder, "rows.jsonl")
        with staged.open("w", encoding="utf-8", newline="") as stream:
            _write_json_lines(itertools.chain([first], blocks), stream)
        try:
            with connected(str(path)) as database:
                rows = database.read_json(str(staged), columns=types, format="newline_delimited")
                rows.write_parquet(str(path.absolute()), use_tmp_file=False)
        except duckdb.IOException as error:
            raise OSError(f"Cannot write the Parquet file: {error}") from error
