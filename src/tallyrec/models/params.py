"""A model's settings by name, as scikit-learn reads and changes them."""

import inspect
from collections.abc import Iterable
from copy import copy
from dataclasses import fields
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, Self

from tallyrec.errors import SettingsError
from tallyrec.settings import Settings

if TYPE_CHECKING:
    from sklearn.utils import Tags


class _ConstructorSignature:
    """That of the nearest constructor. Early releases of Python 3.11 report any ``__new__``'s."""

    def __get__(self, model: object, owner: type) -> inspect.Signature:
        members = (vars(each).get(name) for each in owner.__mro__ for name in ("__new__", "__init__"))
        signature = inspect.signature(next(filter(None, members)))
        return signature.replace(parameters=list(signature.parameters.values())[1:])


class ParamMethods(Settings):
    """The methods of `Model` that show, check and change its settings."""

    __signature__ = _ConstructorSignature()

    def __new__(cls, *positional: object, **settings: object) -> Self:
        cls._refuse_unknown(settings)
        return super().__new__(cls)

    def __repr__(self) -> str:
        changed = [field.name for field in fields(self) if getattr(self, field.name) != field.default]
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in changed)})"

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings by name, as scikit-learn expects them.

        Parameters
        ----------
        deep
            Also give the settings of a setting that is a model, under names such as ``taste__n_factors``.
            Without it, the names are just the constructor's keywords.

        Examples
        --------
        >>> model.get_params()["n_factors"]
        2
        """
        own = {field.name: getattr(self, field.name) for field in fields(self)}
        inner = {
            f"{name}__{key}": value
            for name, model in own.items()
            if deep and isinstance(model, ParamMethods)
            for key, value in model.get_params().items()
        }
        return own | inner

    def set_params(self, **settings: object) -> Self:
        """Change settings for the next `fit`, and return the model. What is already fitted stays as it is.

        Parameters
        ----------
        **settings
            Any of the constructor's keywords. ``taste__n_factors`` and the like change `AutoPF`'s taste
            model, in a copy that then takes its place.

        Examples
        --------
        >>> tallyrec.FastHNBF().set_params(n_factors=50)
        FastHNBF(n_factors=50)
        >>> tallyrec.AutoPF().set_params(taste__n_factors=4)
        AutoPF(taste=EnsemblePF(n_factors=4))
        """
        own = self.get_params(deep=False)
        inner: dict[str, dict[str, object]] = {}
        for key, value in settings.items():
            name, is_nested, inner_key = key.partition("__")
            if is_nested:
                inner.setdefault(name, {})[inner_key] = value
            else:
                own[name] = value
        self._refuse_unknown(inner)
        for name, changes in inner.items():
            model = type(self)(**own)._inner_model(name)
            if not isinstance(model, ParamMethods):
                raise SettingsError(f"{name} is not a model, so it has no setting {next(iter(changes))!r}.")
            own[name] = copy(model).set_params(**changes)
        checked = type(self)(**own)  # refuses bad ones before any is changed
        vars(self).update(checked.get_params(deep=False))
        return self

    def __sklearn_tags__(self) -> "Tags":
        """scikit-learn's searches ask every estimator what it takes."""
        from sklearn.utils import InputTags, Tags, TargetTags

        return Tags(None, TargetTags(required=False), input_tags=InputTags(sparse=True))

    def __sklearn_is_fitted__(self) -> bool:
        return vars(self).get("_fitted") is not None

    @classmethod
    def _refuse_unknown(cls, names: Iterable[str]) -> None:
        known = [field.name for field in fields(cls)]
        for name in names:
            if name not in known:
                close = get_close_matches(name, known, 1)
                hint = f"Did you mean {close[0]}?" if close else f"Its settings are {', '.join(known)}."
                raise SettingsError(f"{cls.__name__} has no setting {name!r}. {hint}")
