"""The life of every model: its settings, fit, updates and file."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, fields, replace
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar, Self

import numpy as np

from tallyrec.data.interactions import Interactions, as_interactions
from tallyrec.data.pairs import Pairs
from tallyrec.errors import DataError, SettingsError
from tallyrec.inference.run import Earlier, Run
from tallyrec.inference.site import Site
from tallyrec.inference.stored import Arrays
from tallyrec.models import answers, merging, storage
from tallyrec.models.archive import write_archive
from tallyrec.models.checkpoints import Checkpoints
from tallyrec.models.driver import Callback, Watchers, drive
from tallyrec.models.fitted import Fitted, fitted
from tallyrec.models.questions import Questions
from tallyrec.models.settings import between, function, seed_number, setting, whole
from tallyrec.models.sites import Placed, placed, threads_for
from tallyrec.models.table import Table
from tallyrec.ranking.scorer import Scorer

MOST_FACTORS = 2**14


@dataclass(eq=False, repr=False)
class Model(Questions, ABC):
    """A subclass declares its settings as fields, and supplies a run and a scorer."""

    _name: ClassVar[str]  # on the command line and in model files
    _runs_on_clusters: ClassVar[bool] = True
    _search_space: ClassVar[dict[str, tuple[Any, ...]]]  # the values that a comparison may try

    n_factors: int = setting(20, whole(1, MOST_FACTORS), positional=True)
    seed: int = setting(0, seed_number)
    n_threads: int | None = setting(None, whole(1, 1024))
    half_life: float | None = setting(None, between(1e-6, 1e9))  # days

    def __new__(cls, *positional: Any, **settings: Any) -> Self:
        cls._refuse_unknown(settings)
        return super().__new__(cls)

    def __post_init__(self) -> None:
        self._fitted: Fitted | None = None
        self._checked_settings()

    def __repr__(self) -> str:
        changed = [
            f"{f.name}={value!r}" for f in fields(self) if (value := getattr(self, f.name)) != f.default
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings, as scikit-learn's ``clone`` expects them."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **settings: Any) -> Self:
        """Change settings for the next ``fit``. What is already fitted stays as it is."""
        type(self)(**(self.get_params() | settings))
        vars(self).update(settings)
        return self

    def fit(
        self,
        data: Any,
        *,
        progress: bool = False,
        callback: Callback | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_every: float | None = None,
        resume: bool = False,
        client: Any = None,
    ) -> Self:
        """Fit afresh, and return the model.

        Parameters
        ----------
        data
            `Interactions`, a `scan`, a pandas, Polars or Arrow table, or a sparse matrix of users by items.
        progress
            Show a bar on standard error.
        callback
            Called with each new row of `history` as a dict. Returning True ends the fit early.
        checkpoint, checkpoint_every
            A file that takes the fit's state on Ctrl-C and every so many seconds, by default about 60.
        resume
            Go on from ``checkpoint``, which must come from the same data and settings.
        client
            A Dask ``Client``, whose workers do the work.
        """
        settings = self._checked_settings()
        callbacks = [
            function("callback", f) for f in (settings.pop("callback", None), callback) if f is not None
        ]
        if resume and checkpoint is None:
            raise SettingsError("resume needs the checkpoint to go on from.")
        if client is not None and not self._runs_on_clusters:
            raise SettingsError(f"{type(self).__name__} runs on one machine. Fit it without a cluster.")
        with ExitStack() as stack:
            if checkpoint is None and client is not None:  # to go back to when a worker is lost
                checkpoint = Path(stack.enter_context(TemporaryDirectory(prefix="tallyrec-")), "checkpoint")
            checkpoints = None if checkpoint is None else Checkpoints(checkpoint, checkpoint_every, resume)
            place = stack.enter_context(placed(data, settings, client))
            if checkpoints:
                checkpoints.identify = lambda: {
                    "model": self._name,
                    "settings": settings,
                    "data": place.digest(),
                }
            return self._run(settings, place, Watchers(progress, callbacks, checkpoints))

    def updated(self, data: Any, *, progress: bool = False) -> Self:
        """A new model that has also seen ``data``: new users, new items and more counts on old pairs.

        It starts from this model's state and keeps its settings. Give only events that it has not seen.
        """
        state = fitted(self)
        data, latest = merging.merged(state, as_interactions(data))
        with threads_for(state.settings) as threads:
            place = Placed(Site(data.pairs, threads), data.users, data.items, data.names, latest)
            return self._unfitted_copy()._run(
                state.settings, place, Watchers(progress), merging.start_for(state, data)
            )

    def without_users(self, users: Any) -> Self:
        """A new model without these users' ids, histories and factors.

        The items' factors still sum over everyone who was there. Only a fresh `fit` removes that too.
        """
        state = fitted(self)
        data, model = state.data, self._unfitted_copy()
        kept = np.setdiff1d(np.arange(data.n_users), answers.known_indices(data.users, users, "user"))
        pairs = data.pairs.take(kept)
        if pairs.n_pairs == 0:
            raise DataError("That would remove every user. Delete the model instead.")
        rest = Interactions(data.users.take(kept), data.items, pairs, data.names)
        model._fitted = replace(state, data=rest, scorer=state.scorer.keeping(kept, pairs))
        return model

    def export(self, path: str | os.PathLike[str], *, rank: int | None = None) -> float:
        """Write ids and factors to a folder's users.parquet and items.parquet, or to one .parquet file.

        Returns the share of the exact top 10 that an inner-product index over them finds. That is 1 unless
        the factors are compressed, as `EnsemblePF`'s are, to ``rank`` columns.
        """
        from tallyrec.models.export import export

        return export(fitted(self), path, *self._exported_factors(rank))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model, users' histories included, to one file that `tallyrec.load` opens."""
        header, arrays = storage.pack(fitted(self))
        write_archive(path, "model", {"model": self._name} | header, arrays)

    @property
    def history(self) -> Table:
        """One row for each epoch or sweep of the fit."""
        return fitted(self).history

    @property
    def user_ids(self) -> np.ndarray:
        """The users, in the order of `user_factors`."""
        return fitted(self).data.users.ids

    @property
    def item_ids(self) -> np.ndarray:
        """The items, in the order of `item_factors`."""
        return fitted(self).data.items.ids

    @property
    def user_factors(self) -> np.ndarray:
        """A read-only (users, factors) array. Its inner products with `item_factors` are the scores."""
        return _read_only(fitted(self).scorer.factors()[0])

    @property
    def item_factors(self) -> np.ndarray:
        """A read-only (items, factors) array."""
        return _read_only(fitted(self).scorer.factors()[1])

    @abstractmethod
    def _start(self, settings: dict[str, Any], site: Site, earlier: Earlier | None = None) -> Run:
        """Begin a fit, afresh or from an ``earlier`` one, or refuse one that cannot be done."""

    @staticmethod
    @abstractmethod
    def _restore(facts: Mapping[str, Any], arrays: Arrays, pairs: Pairs) -> Scorer:
        """Undo the scorer's ``state``, checking everything."""

    @classmethod
    def _unpack(cls, header: Mapping[str, Any], arrays: Arrays) -> Self:
        model = cls(**header["settings"])
        settings = model._checked_settings()
        settings.pop("callback", None)
        model._fitted = storage.unpack(header, arrays, settings, cls._restore)
        return model

    @classmethod
    def _refuse_unknown(cls, names: Iterable[str]) -> None:
        known = [field.name for field in fields(cls)]
        for name in names:
            if name not in known:
                close = get_close_matches(name, known, 1)
                hint = f"Did you mean {close[0]}?" if close else f"Its settings are {', '.join(known)}."
                raise SettingsError(f"{cls.__name__} has no setting {name!r}. {hint}")

    def _describe_fit(self, shape: tuple[int, int]) -> str:
        return f"{self!r} on {shape[0]:,} users by {shape[1]:,} items"

    def _checked_settings(self) -> dict[str, Any]:
        return {f.name: f.metadata["check"](f.name, getattr(self, f.name)) for f in fields(self)}

    def _unfitted_copy(self) -> Self:
        return type(self)(**fitted(self).settings)

    def _exported_factors(self, rank: int | None) -> tuple[np.ndarray, np.ndarray]:
        if rank is not None:
            raise SettingsError(f"{type(self).__name__} exports its exact factors. Leave out the rank.")
        return fitted(self).scorer.factors()

    def _run(
        self, settings: dict[str, Any], place: Placed, watchers: Watchers, earlier: Earlier | None = None
    ) -> Self:
        scorer, history = drive(partial(self._start, settings, place.site, earlier), place.site, watchers)
        self._fitted = Fitted(place.gathered(), scorer, settings, history, place.latest_time)
        return self


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view
