"""``tallyrec inspect``"""

from collections.abc import Mapping

import tallyrec
from tallyrec.cli.options import JsonFlag
from tallyrec.cli.output import Output, write_json
from tallyrec.cli.reading import (
    DataFile,
    FeaturesFile,
    NamesFile,
    ReadOptions,
    UserFeaturesFile,
    is_model_file,
)
from tallyrec.errors import SettingsError


def inspect(
    file: DataFile,
    *,
    names: NamesFile = None,
    item_features: FeaturesFile = None,
    user_features: UserFeaturesFile = None,
    as_json: JsonFlag = False,
    reading: ReadOptions,
) -> None:
    """Show how a log is read and what it holds, or describe a model file."""
    import numpy as np

    summary: Mapping[str, object]
    if is_model_file(file):
        if item_features or user_features:
            flag = "--item-features" if item_features else "--user-features"
            raise SettingsError(f"{flag} goes with a log here. tallyrec update adds them to a model.")
        summary = _model_summary(file)
    else:
        summary = reading.read_with_features(file, item_features, names, user_features).summary()
    if as_json:
        write_json(summary)
        return
    # The notice has already said how the file was read.
    rows = {name: value for name, value in summary.items() if name != "read" and not isinstance(value, dict)}
    values = np.array(list(rows.values()), object)
    Output().write([tallyrec.Table({"fact": np.array(list(rows)), "value": values})])


def _model_summary(file: str) -> dict[str, object]:
    """The model with the settings that differ from its defaults, and the summary of its training data."""
    from tallyrec.models.loading import restored
    from tallyrec.storage import model_file

    saved = model_file.read(file)
    return {"model": repr(restored(saved, file)), **saved.data.summary(), "settings": dict(saved.settings)}
