"""Ids and factors as Parquet, for a vector index."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.errors import TallyrecError
from tallyrec.storage.atomic import atomic_path

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def exported_files(path: str | os.PathLike[str]) -> list[Path]:
    """The one file that ``path`` names, or the two in that folder, which is made if need be."""
    path = Path(path)
    if path.suffix.lower() == ".parquet" and not path.is_dir():
        return [path]
    try:
        path.mkdir(exist_ok=True)
    except OSError as error:
        raise TallyrecError(f"Cannot make the folder {path}: {error.strerror}.") from error
    return [path / "users.parquet", path / "items.parquet"]


def write_factors(
    path: str | os.PathLike[str], data: Dataset, user_factors: np.ndarray, item_factors: np.ndarray
) -> None:
    """Write a row for each user and item, to the `exported_files` of ``path``."""
    import duckdb

    from tallyrec.io.engine import connected

    files = exported_files(path)
    one_file = len(files) == 1
    as_text = one_file and data.users.ids.dtype != data.items.ids.dtype  # they share a column
    users = {"id": data.users.texts() if as_text else data.users.ids}
    items = {"id": data.items.texts() if as_text else data.items.ids}
    if data.names is not None:
        items["name"] = data.names
    with ExitStack() as temporaries, connected(str(path)) as connection:
        statements = [
            _select(connection, "user", users, user_factors, one_file),
            _select(connection, "item", items, item_factors, one_file),
        ]
        if one_file:
            statements = [" UNION ALL BY NAME ".join(statements)]
        for file, statement in zip(files, statements, strict=True):
            temporary = temporaries.enter_context(atomic_path(file))
            try:
                connection.sql(statement).write_parquet(str(temporary), use_tmp_file=False)
            except duckdb.IOException as error:
                raise TallyrecError(f"Cannot write {file}: {error}") from error


def _select(
    connection: "DuckDBPyConnection",
    kind: str,
    labels: dict[str, np.ndarray],
    factors: np.ndarray,
    one_file: bool,
) -> str:
    """Show DuckDB the users or the items, and return the SQL that selects their rows."""
    vector = {f"f{k}": column for k, column in enumerate(np.ascontiguousarray(factors.T))}
    connection.register(f"{kind}s", labels | vector)
    selected = [f"'{kind}' AS kind", "id"] if one_file else [f"id AS {kind}"]
    if "name" in labels:
        selected.append("name::VARCHAR AS name")
    return f"SELECT {', '.join(selected)}, [{', '.join(vector)}] AS factors FROM {kind}s"
