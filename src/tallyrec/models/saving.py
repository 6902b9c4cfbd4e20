"""A model as a file, a pickle or a copy."""

import os
from collections.abc import Callable
from copy import copy
from importlib import import_module
from typing import Self

from tallyrec.data.liking import liked_log
from tallyrec.models.family import Family, ScorerT
from tallyrec.query.fitted import Fitted, fitted
from tallyrec.settings import SettingsT, copy_as, saved_values
from tallyrec.storage import model_file
from tallyrec.storage.model_file import SavedModel


class SavingMethods(Family[SettingsT, ScorerT]):
    """The methods of `Model` that write its fit and take it back."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model, users' histories included, to one file that `tallyrec.load` opens.

        Parameters
        ----------
        path
            The file to write. An earlier one stays whole until the new one is complete. To change
            a file that others may change too, load and save it within `tallyrec.locked`.

        Examples
        --------
        >>> model.save("plays.tally")
        """
        model_file.write(path, self._as_saved())

    def _as_saved(self) -> SavedModel:
        state = fitted(self)
        settings = saved_values(state.settings)
        return SavedModel(self._name, settings, state.data, state.trace, state.scorer.state(), state.fit_time)

    def _restore(self, saved: SavedModel) -> None:
        """Take on a saved fit."""
        build: Callable[..., SettingsT] = self._settings_type
        settings = copy_as(self._settings_type, build(**saved.settings))
        as_fitted = copy(self)
        vars(as_fitted).update(vars(settings))  # its own settings may have changed since
        liked = liked_log(saved.data, self._drops_low_ratings, settings.half_life)
        scorer = as_fitted._restore_scorer(saved.scorer, liked.data)
        self._fitted = Fitted(
            saved.data, scorer, settings, saved.trace, saved.fit_time, self._drops_low_ratings
        )

    def __copy__(self) -> Self:
        """A fit never changes, so a shallow copy shares it."""
        model = object.__new__(type(self))
        vars(model).update(vars(self))
        return model

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle the class's public name, the settings and the model file's bytes, which outlive a rename."""
        package = import_module("tallyrec")
        kind = type(self)
        is_public = getattr(package, kind.__name__, None) is kind
        content = None if self._fitted is None else model_file.to_bytes(self._as_saved())
        attributes = {name: value for name, value in vars(self).items() if name != "_fitted"}
        return package._blank_model, (kind.__name__ if is_public else kind,), (attributes, content)

    def __setstate__(self, state: tuple[dict[str, object], bytes | None]) -> None:
        attributes, content = state
        vars(self).update(attributes)
        if content is not None:
            self._restore(model_file.from_bytes(content))
