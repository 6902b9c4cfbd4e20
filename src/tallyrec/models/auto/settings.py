"""The settings of `AutoPF`, whose docstring explains them, and the taste model that they name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from tallyrec.data.goals import GoalLike, checked_goal
from tallyrec.errors import SettingsError
from tallyrec.models.auto.clock import MAX_HORIZON, MIN_HORIZON
from tallyrec.models.base import AnyModel, Model
from tallyrec.models.registry import MODELS, model_class
from tallyrec.settings import MAX_FACTORS, Settings, between, plain, saved_values, setting, whole

TasteLike: TypeAlias = AnyModel | str | Mapping[str, object]
"""A model, its name, or its name under the key "model" together with its settings."""

NAME = "auto"
_DEFAULT_TASTE = "ensemble"


def _described_taste(name: str, value: object) -> dict[str, object] | str:
    """The check of ``taste``, which gives it in a form that a model file can hold."""
    if isinstance(value, type) and issubclass(value, Model):
        raise SettingsError(f"{name} must be a model, such as {value.__name__}(), and not its class.")
    if isinstance(value, Model):
        value = {"model": value._name, **saved_values(value)}
    if isinstance(value, Mapping) and "model" not in value:
        raise SettingsError(f"{name} needs a model's name under the key 'model', beside its settings.")
    if not isinstance(value, str | Mapping):
        others = ", ".join(key for key in MODELS if key != NAME)
        raise SettingsError(f"{name} must be a model or one of {others}, not {value!r}.")
    _built(value)
    return value if isinstance(value, str) else {key: plain(each) for key, each in value.items()}


def _built(description: str | Mapping[str, object]) -> AnyModel:
    settings = {"model": description} if isinstance(description, str) else dict(description)
    kind = model_class(str(settings.pop("model", None)))
    if kind._name == NAME:
        raise SettingsError("AutoPF cannot be its own taste model.")
    build: Callable[..., AnyModel] = kind
    return build(**settings)


@dataclass(eq=False, repr=False)
class AutoSettings(Settings):
    """What the user asked for."""

    n_factors: int | None = setting(None, whole(1, MAX_FACTORS), positional=True)  # type: ignore[assignment]
    horizon: float | None = setting(None, between(MIN_HORIZON, MAX_HORIZON))
    goal: GoalLike | None = setting(None, checked_goal)
    taste: TasteLike | None = setting(None, _described_taste)

    def _check_combination(self) -> None:
        self._new_taste_model()

    def _inner_model(self, name: str) -> AnyModel | None:
        if name != "taste":
            return None
        if isinstance(self.taste, Model):
            return self.taste
        return _built(_DEFAULT_TASTE if self.taste is None else self.taste)

    def _new_taste_model(self) -> AnyModel:
        """An unfitted taste model. The settings that every model has override its own, and the seeds add."""
        model = _built(_DEFAULT_TASTE if self.taste is None else _described_taste("taste", self.taste))
        shared = {name: getattr(self, name) for name in ("n_factors", "n_threads", "half_life")}
        given = {name: value for name, value in shared.items() if value is not None}
        return model.set_params(seed=(model.seed + self.seed) % 2**63, **given)
