"""``tallyrec inspect``"""

import os
from collections.abc import Mapping
from pathlib import Path

from tallyrec.cli.options import JsonFlag
from tallyrec.cli.output import Output, write_json
from tallyrec.cli.reading import DataFile, FeaturesFile, NamesFile, ReadOptions
from tallyrec.errors import SettingsError


def inspect(
    file: DataFile,
    *,
    names: NamesFile = None,
    item_features: FeaturesFile = None,
    as_json: JsonFlag = False,
    reading: ReadOptions,
) -> None:
    """Show how a log is read and what it holds, or describe a model file."""
    import numpy as np

    from tallyrec.data.table import Table
    from tallyrec.io.sources.foreign import is_model_file

    summary: Mapping[str, object]
    if Path(file).is_file() and os.access(file, os.R_OK) and is_model_file(Path(file)):
        if item_features is not None:
            raise SettingsError("--item-features goes with a log here. tallyrec update adds them to a model.")
        summary = _model_summary(file)
    else:
        summary = reading.read_with_features(file, item_features, names).summary()
    if as_json:
        write_json(summary)
        return
    # The notice has already said how the file was read.
    facts = {fact: value for fact, value in summary.items() if fact != "read" and not isinstance(value, dict)}
    values = np.array(list(facts.values()), object)
    Output().write([Table({"fact": np.array(list(facts)), "value": values})])


def _model_summary(file: str) -> dict[str, object]:
    """The model with the settings that differ from its defaults, and the facts of its training data."""
    from tallyrec.models.loading import restored
    from tallyrec.storage import model_file

    saved = model_file.read(file)
    return {"model": repr(restored(saved, file)), **saved.data.summary(), "settings": dict(saved.settings)}
