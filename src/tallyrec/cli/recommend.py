"""``tallyrec recommend``"""

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tallyrec.cli.console import notice
from tallyrec.cli.options import ModelFile
from tallyrec.cli.output import Output
from tallyrec.cli.reading import Encoding, side_file
from tallyrec.errors import SettingsError

if TYPE_CHECKING:
    import numpy as np

    from tallyrec.data.interactions import Interactions

_ROWS_A_BLOCK = 2**17


def recommend(
    model_file: ModelFile,
    users: Annotated[list[str] | None, typer.Argument(metavar="USER...", help="User ids.")] = None,
    *,
    everyone: Annotated[bool, typer.Option("--all", help="Recommend for every user.")] = False,
    n: Annotated[int, typer.Option("-n", min=1, metavar="N", help="Items for each user.")] = 10,
    allow: Annotated[Path | None, typer.Option(metavar="FILE", help="Recommend only these items.")] = None,
    deny: Annotated[Path | None, typer.Option(metavar="FILE", help="Never recommend these items.")] = None,
    keep_seen: Annotated[bool, typer.Option("--keep-seen", help="Keep items the user already has.")] = False,
    cold_start: Annotated[
        bool, typer.Option("--cold-start", help="Give unknown users the most popular items.")
    ] = False,
    encoding: Encoding = None,
    output: Output,
) -> None:
    """List the best items for some users, or for all."""
    if everyone == bool(users):
        raise SettingsError(f"Name one or more users, or give --all{', but not both' if users else ''}.")
    output.check(model_file, allow, deny)

    from tallyrec.models.base import fitted
    from tallyrec.models.catalogue import load

    model = load(model_file)
    data = fitted(model).data
    allowed, denied = (None if path is None else _read_items(path, encoding, data) for path in (allow, deny))
    step = max(1, _ROWS_A_BLOCK // min(n, data.n_items))
    # Named users go as one block, so that an unknown one is refused before anything is written.
    blocks = [users] if users else (data.users.ids[at : at + step] for at in range(0, data.n_users, step))
    output.write(
        model.recommend(block, n, allow=allowed, deny=denied, keep_seen=keep_seen, cold_start=cold_start)
        for block in blocks
    )


def _read_items(path: Path, encoding: str | None, data: "Interactions") -> "np.ndarray":
    """The ids of the items that a file lists, by id or by name."""
    import numpy as np

    from tallyrec.data.reading import read_ids
    from tallyrec.data.wording import counted, listed

    with side_file("Give the list one item on each line, under the header item."):
        labels = read_ids(path, encoding=encoding)
    indices = data.items.indices(labels)
    if (indices < 0).any():
        _find_by_name(labels, indices, data)
    unknown = [labels[place] for place in np.flatnonzero(indices < 0)]
    ignored = f"; ignoring {len(unknown):,} not in the model: {listed(unknown, 5)}" if unknown else ""
    notice(f"Read {path} as a list of {counted(len(labels), 'item')}{ignored}.")
    return data.items.ids[indices[indices >= 0]]


def _find_by_name(labels: list[str], indices: "np.ndarray", data: "Interactions") -> None:
    """Fill in the index of each label that is no id but one item's name."""
    from tallyrec.data.vocabulary import id_text
    from tallyrec.data.wording import listed, shown

    named = defaultdict(list)
    for index, name in enumerate([] if data.names is None else data.names):
        named[name].append(index)
    for place, label in enumerate(labels):
        matches = named.get(id_text(label), []) if indices[place] < 0 else []
        if len(matches) > 1:
            ids = listed(data.items.ids[matches].tolist())
            raise SettingsError(f"Several items are named {shown(label)}. List them by id instead: {ids}.")
        if matches:
            indices[place] = matches[0]
