"""``tallyrec update``"""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

import tallyrec
from tallyrec.cli.console import notice
from tallyrec.cli.options import ModelFile
from tallyrec.cli.output import check_output
from tallyrec.cli.reading import (
    FeaturesFile,
    NamesFile,
    ReadOptions,
    UserFeaturesFile,
    feature_file,
    side_file,
)
from tallyrec.errors import SettingsError
from tallyrec.messages import counted, counted_all, listed

if TYPE_CHECKING:
    from tallyrec.models.base import AnyModel


class _Removal(NamedTuple):
    """The ids to remove from one side."""

    side: str  # "user" or "item"
    named: list[str]  # by a flag; the model must have them
    listed: list[str]  # in a file; it need not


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
    user_features: UserFeaturesFile = None,
    remove_user: Annotated[
        list[str] | None, typer.Option(metavar="USER", help="Remove this user. May be repeated.")
    ] = None,
    remove_users: Annotated[
        str | None, typer.Option(metavar="FILE", help="Remove those of the listed users that the model has.")
    ] = None,
    remove_item: Annotated[
        list[str] | None, typer.Option(metavar="ITEM", help="Remove this item. May be repeated.")
    ] = None,
    remove_items: Annotated[
        str | None, typer.Option(metavar="FILE", help="Remove those of the listed items that the model has.")
    ] = None,
    allow_replay: Annotated[
        bool, typer.Option("--allow-replay", help="Count events again that the model has already taken.")
    ] = False,
    reading: ReadOptions,
) -> None:
    """Add new events or features to a model, or remove users or items from it."""
    removes = remove_user or remove_users or remove_item or remove_items
    if not (file or item_features or user_features or removes) or (names and not file):
        raise SettingsError(
            "Give a FILE of new events, or --item-features or --user-features, or whom or what to remove "
            "with --remove-user, --remove-users, --remove-item or --remove-items. --names needs a FILE."
        )
    check_output(output, file, names, item_features, user_features, remove_users, remove_items)

    from tallyrec.query.fitted import fitted
    from tallyrec.storage.locking import file_version, locked

    version = file_version(model_file)
    model = tallyrec.load(model_file)
    users = _Removal("user", remove_user or [], _listed_ids(remove_users, "user", model, reading))
    items = _Removal("item", remove_item or [], _listed_ids(remove_items, "item", model, reading))
    features = reading.features(item_features)
    customers = reading.user_features(user_features)
    events = None if file is None else reading.read_more(file, fitted(model).data, names, with_columns=True)
    with locked(output):  # only now, so that a slow pipe holds up no other writer
        if file_version(model_file) != version:
            model = tallyrec.load(model_file)
        if events is not None or features is not None:
            with feature_file():
                model = _add(model, events, features, allow_replay)
        if customers is not None:
            model = model.updated(user_features=customers)
        if removes:
            model = _remove(model, users, items)
        model.save(output)
    notice(f"Saved the model to {output}.")


def _add(
    model: "AnyModel",
    events: "tallyrec.Interactions | None",
    features: "tallyrec.FeatureTable | None",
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


def _listed_ids(file: str | None, side: str, model: "AnyModel", reading: ReadOptions) -> list[str]:
    """The users or items in a file, if one was given."""
    from tallyrec.io.lists import read_ids
    from tallyrec.query.fitted import fitted

    if file is None:
        return []
    known = getattr(fitted(model).data, f"{side}s")
    with side_file(f"Give the list one {side} on each line, under the header {side}."):
        return read_ids(file, role=side, encoding=reading.encoding, is_id=known.has)


def _remove(model: "AnyModel", users: _Removal, items: _Removal) -> "AnyModel":
    """Remove users and items in one fit, and say how many."""
    from tallyrec.data.splits import holds
    from tallyrec.data.vocabulary import Vocabulary
    from tallyrec.models.removal import held_ids
    from tallyrec.query.fitted import fitted

    before = fitted(model).data
    ids = [held_ids(before, side, named).union(Vocabulary.of(more)) for side, named, more in (users, items)]
    smaller = model._without(*ids, progress=sys.stderr.isatty())
    for (side, _, _), given in zip((users, items), ids, strict=True):
        if len(given):
            unknown = given.ids[~holds(before, side, given.ids)].tolist()
            absent = (
                f"; {len(unknown):,} listed but not in the model: {listed(unknown, 5)}" if unknown else ""
            )
            notice(f"Removed {counted(len(given) - len(unknown), side)}{absent}.")
    return smaller
