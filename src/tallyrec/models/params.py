"""A model's settings by name, as scikit-learn reads and changes them."""

from collections.abc import Iterable
from dataclasses import fields
from difflib import get_close_matches
from typing import Any, Self

from tallyrec.errors import SettingsError
from tallyrec.settings import Settings


class ParamMethods(Settings):
    """The methods of `Model` that show, check and change its settings."""

    def __new__(cls, *positional: object, **settings: object) -> Self:
        cls._refuse_unknown(settings)
        return super().__new__(cls)

    def __repr__(self) -> str:
        changed = [field.name for field in fields(self) if getattr(self, field.name) != field.default]
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in changed)})"

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings by name, as scikit-learn's ``clone`` expects them.

        Parameters
        ----------
        deep
            Accepted for scikit-learn, and ignored.

        Examples
        --------
        >>> model.get_params()["n_factors"]
        2
        """
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **settings: object) -> Self:
        """Change settings for the next `fit`, and return the model. What is already fitted stays as it is.

        Parameters
        ----------
        **settings
            Any of the constructor's keywords.

        Examples
        --------
        >>> tallyrec.FastHNBF().set_params(n_factors=50)
        FastHNBF(n_factors=50)
        """
        type(self)(**(self.get_params() | settings))  # refuses bad ones before any is changed
        vars(self).update(settings)
        return self

    @classmethod
    def _refuse_unknown(cls, names: Iterable[str]) -> None:
        known = [field.name for field in fields(cls)]
        for name in names:
            if name not in known:
                close = get_close_matches(name, known, 1)
                hint = f"Did you mean {close[0]}?" if close else f"Its settings are {', '.join(known)}."
                raise SettingsError(f"{cls.__name__} has no setting {name!r}. {hint}")
