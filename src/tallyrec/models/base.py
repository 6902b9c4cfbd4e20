"""What every model can do."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from difflib import get_close_matches
from typing import Any, ClassVar, Self

import numpy as np

from tallyrec.data.interactions import Interactions, as_interactions
from tallyrec.data.pairs import Pairs
from tallyrec.errors import DataError, NotFittedError, SettingsError
from tallyrec.inference.run import Run
from tallyrec.kernels.machine import usable_cpus
from tallyrec.kernels.threads import Threads, serial_blas
from tallyrec.models import answers, storage
from tallyrec.models.archive import Arrays, write_archive
from tallyrec.models.driver import Callback, drive
from tallyrec.models.fitted import Fitted
from tallyrec.models.settings import function, seed_number, setting, whole
from tallyrec.models.table import Table
from tallyrec.ranking.scorer import Scorer
from tallyrec.ranking.top import Lists

MOST_FACTORS = 2**14


@dataclass(eq=False, repr=False)
class Model(ABC):
    """A subclass declares its settings as fields, and supplies a run and a scorer."""

    _name: ClassVar[str]  # on the command line and in model files

    n_factors: int = setting(20, whole(1, MOST_FACTORS), positional=True)
    seed: int = setting(0, seed_number)
    n_threads: int | None = setting(None, whole(1, 1024))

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

    def fit(self, data: Any, *, progress: bool = False, callback: Callback | None = None) -> Self:
        """Fit afresh, and return the model.

        Parameters
        ----------
        data
            `Interactions`, a pandas, Polars or Arrow table, or a SciPy sparse matrix of users by items.
        progress
            Show a bar on standard error.
        callback
            Called with each new row of `history` as a dict. Returning True ends the fit early.
        """
        settings = self._checked_settings()
        callbacks = [
            function("callback", f) for f in (settings.pop("callback", None), callback) if f is not None
        ]
        data = as_interactions(data)
        if data.n_pairs == 0:
            raise DataError("There is nothing to fit: the data has no pair with a count above zero.")
        with Threads(settings["n_threads"] or usable_cpus()) as threads, serial_blas():
            run = self._start(settings, data.pairs, threads)
            history = drive(run, callbacks, progress)
            scorer = run.result()
        self._fitted = Fitted(
            Interactions(data.users, data.items, data.pairs, data.names), scorer, settings, history
        )
        return self

    def recommend(
        self,
        users: Any = None,
        n: int = 10,
        *,
        allow: Any = None,
        deny: Any = None,
        keep_seen: bool = False,
        cold_start: bool = False,
    ) -> Table:
        """The best ``n`` items for one user, many, or all if ``users`` is None.

        Parameters
        ----------
        allow, deny
            Item ids to keep to, and to leave out. Both apply, and unknown ids change nothing.
        keep_seen
            Let a user's own training items compete.
        cold_start
            Give unknown users the most popular items, marked in a column, rather than an error.
        """
        state = fitted(self)
        data = state.data
        users = data.users.ids if users is None else answers.id_list(users)
        remedy = "For the most popular items instead, add --cold-start (cold_start=True in Python)."
        indices = (
            data.users.indices(users)
            if cold_start
            else answers.known_indices(data.users, users, "user", remedy)
        )
        n = answers.list_length(n, len(indices), data.n_items)
        allowed = answers.allowed_items(data.items, allow, deny)
        cold = indices < 0
        lists = state.rank(indices[~cold], n, allowed, keep_seen)
        if cold.any():
            known, lists = (
                lists,
                Lists(*(part.repeat(len(cold), axis=0) for part in state.cold_start(n, allowed))),
            )
            lists.items[~cold], lists.scores[~cold] = known
        owners = answers.asked_ids(data.users, users, indices)
        return answers.ranking_table(data, "user", owners, lists, cold if cold_start else None)

    def predict(self, users: Any, items: Any) -> np.ndarray:
        """The score of each pair. It ranks items, and forecasts no count. One id pairs with all others."""
        return fitted(self).scores(*self._pair_indices(users, items))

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
    def _start(self, settings: dict[str, Any], pairs: Pairs, threads: Threads) -> Run:
        """Begin a fit, or refuse one that cannot be done."""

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

    def _pair_indices(self, users: Any, items: Any) -> tuple[np.ndarray, ...]:
        data = fitted(self).data
        rows, columns = (
            answers.known_indices(data.users, users, "user"),
            answers.known_indices(data.items, items, "item"),
        )
        if len(rows) != len(columns) and 1 not in (len(rows), len(columns)):
            raise DataError(
                f"There are {len(rows):,} users and {len(columns):,} items. Give one of each a pair."
            )
        return np.broadcast_arrays(rows, columns)


def fitted(model: Model) -> Fitted:
    """The state behind a model, for the rest of the package."""
    if model._fitted is None:
        raise NotFittedError(f"This {type(model).__name__} is not fitted yet: call fit first.")
    return model._fitted


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view
