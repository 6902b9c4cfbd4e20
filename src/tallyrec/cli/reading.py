"""The options that say how to read a log, and the files that come with it."""

import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.models import OptionInfo

import tallyrec
from tallyrec.cli.options import flag_for
from tallyrec.errors import DataError, OptionNeededError, SettingsError
from tallyrec.messages import shown

if TYPE_CHECKING:
    from tallyrec.data.dataset import Dataset

DataFile = Annotated[
    str,
    typer.Argument(
        metavar="FILE",
        help="A log: a file, a folder, a database's URL, - for standard input, or a name such as lastfm-2k.",
    ),
]
NamesFile = Annotated[str | None, typer.Option(metavar="FILE", help="A table of item ids and their names.")]
FeaturesFile = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="A table of item ids with their categories, tags, text or numbers."),
]
UserFeaturesFile = Annotated[
    str | None, typer.Option(metavar="FILE", help="A table of user ids with their regions, ages or the like.")
]
Encoding = Annotated[
    str | None, typer.Option(metavar="NAME", help="Encoding of the text files read.  [default: utf-8]")
]
Decimal = Annotated[str | None, typer.Option(metavar=".|,", help="Decimal mark of the counts.")]
HistoryFile = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="A new user's items, with counts or without; or a log of several."),
]


def _column(holds: str) -> OptionInfo:
    """The option that chooses the column of what it ``holds``."""
    return typer.Option(metavar="COLUMN", help=f"Name or number of the column of {holds}.")


@dataclass(frozen=True)
class ReadOptions:
    """The keywords of `tallyrec.read`. Most files need none of them."""

    user: Annotated[str | None, _column("users")] = None
    item: Annotated[str | None, _column("items")] = None
    value: Annotated[str | None, _column("counts, or none to count rows")] = None
    value_kind: Annotated[
        str | None, typer.Option(metavar="count|quantity|rating", help="What the values measure.")
    ] = None
    time: Annotated[str | None, _column("times, or none")] = None
    event: Annotated[str | None, _column("event types, or none")] = None
    weights: Annotated[
        list[str] | None,
        typer.Option(metavar="TYPE=N,...", help="What each event type counts for, as in view=1,purchase=5."),
    ] = None
    edges: Annotated[
        bool | None, typer.Option("--edges", help="Read each row as an edge of an undirected graph.")
    ] = None
    context: Annotated[str | None, _column("contexts, such as tags")] = None
    basket: Annotated[str | None, _column("orders or sessions, or none")] = None
    id_column: Annotated[str | None, _column("ids in the item features")] = None
    sep: Annotated[str | None, typer.Option(metavar="TEXT", help="Separator, such as ';' or tab.")] = None
    table: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The log's table in a database. Any other FILE may be URL?table=NAME."
        ),
    ] = None
    query: Annotated[str | None, typer.Option(metavar="SQL", help="The SELECT that gives the log.")] = None
    header: Annotated[bool | None, typer.Option(help="Whether the log has a header row.")] = None
    skip: Annotated[int | None, typer.Option(metavar="N", help="Lines to pass over first.")] = None
    quotes: Annotated[bool | None, typer.Option(help="Whether double quotes enclose fields.")] = None
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="The sheet of a workbook.")] = None
    encoding: Encoding = None
    decimal: Decimal = None
    date_order: Annotated[str | None, typer.Option(metavar="dmy|mdy|ymd", help="Order within dates.")] = None
    drop_invalid: Annotated[
        bool | None, typer.Option("--drop-invalid", help="Drop and count bad rows rather than refuse them.")
    ] = None
    literal_ids: Annotated[
        bool | None,
        typer.Option("--literal-ids", help="Take ids such as NA, guest and 0 as they are written."),
    ] = None

    def read(self, file: str, names: str | None = None) -> "tallyrec.Interactions":
        """Read a log, or load a data set by name. The reader's own notice says how it went."""
        item_names = self._item_names(names)
        keywords = self._keywords()
        if not _is_dataset(file):
            return tallyrec.read(file, names=item_names, **keywords)
        if keywords:
            flags = ", ".join(map(flag_for, keywords))
            raise SettingsError(
                f"{file} is a data set with a fixed layout. Leave out {flags}, or give its file."
            )
        data = tallyrec.load_dataset(file)
        return data if item_names is None else data.with_names(item_names)

    def read_more(
        self, file: str, known: "Dataset", names: str | None = None, *, with_columns: bool = False
    ) -> "tallyrec.Interactions":
        """Read new or test data as the ``known`` data was, and perhaps with its event columns too."""
        from tallyrec.io import options
        from tallyrec.io.inputs import as_more_of

        if _is_dataset(file):
            return self.read(file, names)
        item_names = self._item_names(names)
        data = as_more_of(
            known, file, with_columns=with_columns, options=options.ReadOptions(**self._keywords())
        )
        return data if item_names is None else data.with_names(item_names)

    def scan(self, file: str, names: str | None = None) -> "tallyrec.Scan | tallyrec.Interactions":
        """A scan for a cluster's workers to read. Standard input and data sets are read here instead."""
        if file == "-" or _is_dataset(file):
            return self.read(file, names)
        return tallyrec.scan(file, names=self._item_names(names), **self._keywords())

    def features(self, path: str | None) -> "tallyrec.FeatureTable | None":
        """A file of item features. It shares the log's encoding, decimal mark and order of dates."""
        if path is None and self.id_column is not None:
            raise SettingsError("--id-column needs --item-features. For the log, use --item.")
        return self._feature_table(path, self.id_column)

    def user_features(self, path: str | None) -> "tallyrec.FeatureTable | None":
        """The same for users."""
        return self._feature_table(path, None)

    def read_with_features(
        self, file: str, item_features: str | None, names: str | None = None, user_features: str | None = None
    ) -> "tallyrec.Interactions":
        """Read a log, and give it any features."""
        items, users = self.features(item_features), self.user_features(user_features)
        data = self.read(file, names)
        with feature_file():
            data = data if items is None else data.with_item_features(items)
        with side_file("Call the column of ids user.", "decimal", "date_order"):
            return data if users is None else data.with_user_features(users)

    def _feature_table(self, path: str | None, id_column: str | None) -> "tallyrec.FeatureTable | None":
        if path is None:
            return None
        input_files(path)  # a missing file is refused before a long read of the log
        shared = {"encoding": self.encoding, "decimal": self.decimal, "date_order": self.date_order}
        return tallyrec.FeatureTable(path, id_column=id_column, **shared)

    def _keywords(self) -> Mapping[str, Any]:
        """The options that the user gave."""
        given = {name: value for name, value in asdict(self).items() if value is not None}
        given.pop("id_column", None)
        if self.weights is not None:
            given["weights"] = _parse_weights(",".join(self.weights))
        return given

    def _item_names(self, path: str | None) -> dict[str, str] | None:
        from tallyrec.io.lists import read_names

        if path is None:
            return None
        with side_file("Give the file of names the header item,name."):
            return read_names(path, encoding=self.encoding)


def _parse_weights(text: str) -> dict[str, float]:
    """The mapping that ``view=1,purchase=5`` spells."""
    weights = {}
    for entry in text.rstrip(", ").split(","):
        event_type, _, number = map(str.strip, entry.rpartition("="))
        try:
            weight = float(number)
        except ValueError:
            weight = None
        if not event_type or weight is None:
            raise SettingsError(f"--weights takes entries such as view=1,purchase=5, not {shown(entry)}.")
        if event_type in weights:
            raise SettingsError(f"--weights has the event type {shown(event_type)} twice.")
        weights[event_type] = weight
    return weights


def _is_dataset(file: str) -> bool:
    """Whether an argument names a public data set and no file. A misspelt name is refused."""
    from tallyrec.io.downloads import DATASET_NAMES

    if file in DATASET_NAMES:
        return not Path(file).is_file()
    is_word = file.replace("-", "").replace("_", "").isalnum()
    if is_word and not Path(file).exists() and get_close_matches(file.lower(), DATASET_NAMES):
        raise DataError(f"There is no file {file}, and the data sets are {', '.join(DATASET_NAMES)}.")
    return False


def is_model_file(file: str) -> bool:
    """Whether an argument that may name a log or a model names a model."""
    from tallyrec.io.sources import foreign

    return os.path.isfile(file) and os.access(file, os.R_OK) and foreign.is_model_file(Path(file))  # noqa: PTH113


def input_files(*sources: str | Path | None) -> list[Path]:
    """The files that a command's arguments stand for. One that matches nothing is refused."""
    from tallyrec.io.sources.registry import files_of

    paths = [source for source in sources if source is not None and not _is_dataset(str(source))]
    return [file for path in paths for file in files_of(path)]


def feature_file() -> AbstractContextManager[None]:
    """Read a file of item features within the block."""
    remedy = "Save the item features as plain CSV, with a header such as item,category."
    return side_file(remedy, "id_column", "decimal", "date_order")


@contextmanager
def side_file(remedy: str, *keywords: str) -> Iterator[None]:
    """Read a file other than the log, such as a list of items, within the block.

    Of the reader's options, only ``encoding`` and these ``keywords`` reach such a file. An error that
    advises nothing but other options gets the ``remedy`` added.
    """
    try:
        yield
    except OptionNeededError as error:
        if not error.options or error.options & {"encoding", *keywords}:
            raise
        raise DataError(f"{error}\nOn the command line, such options apply to a log only.", remedy) from None
