"""``tallyrec update``"""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import tallyrec
from tallyrec.cli.console import notice
from tallyrec.cli.options import ModelFile
from tallyrec.cli.output import check_output
from tallyrec.cli.reading import FeaturesFile, NamesFile, ReadOptions, feature_file, side_file
from tallyrec.errors import SettingsError
from tallyrec.messages import counted, counted_all, listed

if TYPE_CHECKING:
    from tallyrec.io.features import FeatureFile
    from tallyrec.models.base import AnyModel


def update(
    model_file: ModelFile,
    file: Annotated[
        str | None, typer.Argument(metavar="[FILE]", help="A log of events that are new to it.")
    ] = None,
    *,
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="MODEL", help="The model file to write, which may be the same."
        ),
    ],
    names: NamesFile = None,
    item_features: FeaturesFile = None,
    remove_user: Annotated[
        list[str] | None, typer.Option(metavar="USER", help="Remove this user. May be repeated.")
    ] = None,
    remove_users: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Remove those of the listed users that the model has.")
    ] = None,
    allow_replay: Annotated[
        bool, typer.Option("--allow-replay", help="Count events again that the model has already taken.")
    ] = False,
    reading: ReadOptions,
) -> None:
    """Add new events or item features to a model, or remove users from it."""
    if not (file or item_features or remove_user or remove_users) or (names and not file):
        raise SettingsError(
            "Give a FILE of new events, or --item-features, or --remove-user, or --remove-users. "
            "--names needs a FILE."
        )
    check_output(output, file, names, item_features, remove_users)

    from tallyrec.io.lists import read_ids
    from tallyrec.query.fitted import fitted
    from tallyrec.storage.locking import file_version, locked

    version = file_version(model_file)
    model = tallyrec.load(model_file)
    listed_users = []
    if remove_users:
        with side_file("Give the list one user on each line, under the header user."):
            listed_users = read_ids(
                remove_users, role="user", encoding=reading.encoding, is_id=fitted(model).data.users.has
            )
    features = reading.features(item_features)
    events = None if file is None else reading.read_more(file, fitted(model).data, names, with_columns=True)
    with locked(output):  # only now, so that a slow pipe holds up no other writer
        if file_version(model_file) != version:
            model = tallyrec.load(model_file)
        if events is not None or features is not None:
            with feature_file():
                model = _add(model, events, features, allow_replay)
        if remove_user or remove_users:
            model = _remove_users(model, remove_user or [], listed_users)
        model.save(output)
    notice(f"Saved the model to {output}.")


def _add(
    model: "AnyModel",
    events: "tallyrec.Interactions | None",
    features: "FeatureFile | None",
    allow_replay: bool,
) -> "AnyModel":
    """Update a model, and say how much it grew."""
    from tallyrec.data.dataset import sizes
    from tallyrec.query.fitted import fitted

    start = time.perf_counter()
    updated = model.updated(
        events, item_features=features, progress=sys.stderr.isatty(), allow_replay=allow_replay
    )
    seconds = time.perf_counter() - start
    before = fitted(model).data
    after = fitted(updated).data
    if events is None:
        items = counted(after.n_items - before.n_items, "item")
        notice(f"Updated the item features and added {items} in {seconds:.1f} s.")
    else:
        growth = {noun: size - sizes(before)[noun] for noun, size in sizes(after).items()}
        notice(f"Added {counted_all(growth)} in {seconds:.1f} s.")
    return updated


def _remove_users(model: "AnyModel", named_users: list[str], listed_users: list[str]) -> "AnyModel":
    """Remove users, and say how many. Those named by a flag must exist; those listed in a file need not."""
    from tallyrec.query.fitted import fitted

    users = fitted(model).data.users
    indices = users.indices(listed_users, warn=True)
    unknown = [user for user, index in zip(listed_users, indices, strict=True) if index < 0]
    smaller = model.without_users([*named_users, *users.ids[indices[indices >= 0]]])
    absent = f"; {len(unknown):,} listed but not in the model: {listed(unknown, 5)}" if unknown else ""
    notice(f"Removed {counted(len(users) - len(smaller.user_ids), 'user')}{absent}.")
    return smaller
