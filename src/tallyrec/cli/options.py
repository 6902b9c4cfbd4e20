"""Options that several commands share. Each group is a dataclass, declared once."""

import dataclasses
import functools
import inspect
import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tallyrec.cli.console import notice
from tallyrec.errors import SettingsError, needing_extra
from tallyrec.families import MODELS
from tallyrec.models.registry import TIMED_MODEL, UNTIMED_MODEL, model_class

if TYPE_CHECKING:
    from distributed import Client

    from tallyrec.models.base import AnyModel

SettingValue = int | float | bool | str | list[str] | None

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file written by tallyrec fit.")]
ListLength = Annotated[int, typer.Option("-k", min=1, metavar="K", help="Length of the lists.")]
HalfLife = Annotated[
    float | None, typer.Option(metavar="DAYS", help="Halve an event's weight for every so many days of age.")
]
Seed = Annotated[int, typer.Option(min=0, metavar="S", help="Seed of every random choice.")]
ThreadCount = Annotated[
    int | None,
    typer.Option(
        min=1, metavar="T", help="Threads to use.  [default: a saved model's own, or every usable core]"
    ),
]
GoalOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="TYPE,...",
        help="The event types to predict, or any.  [default: the log's purchases, else any]",
    ),
]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def flag_for(keyword: str) -> str:
    """The flag that stands for a keyword of the library: ``--half-life``, ``--factors`` or ``-k``."""
    word = keyword.removeprefix("n_").replace("_", "-")
    return f"-{word}" if len(word) == 1 else f"--{word}"


def goal_types(texts: list[str] | None) -> str | list[str] | None:
    """The goal that ``--goal`` spells, with commas or by being repeated."""
    types = [name.strip() for text in texts or () for name in text.split(",")]
    return types[0] if len(types) == 1 else types or None


def models_that_are(kind: type) -> str:
    """The models whose classes fulfil a protocol, as ``--model`` takes them, for a message."""
    return " or ".join(name for name in MODELS if issubclass(model_class(name), kind))


def has_setting(model: str, name: str) -> bool:
    """Whether the model of that name has this setting."""
    return any(setting.name == name for setting in dataclasses.fields(model_class(model)))


def with_parameters(command: Callable[..., None], parameters: list[inspect.Parameter]) -> Callable[..., None]:
    """The command, which now shows Typer these parameters in place of its own."""
    vars(command)["__signature__"] = inspect.Signature(parameters)
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter, and hand the command the filled dataclass."""
    groups: dict[str, type] = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if dataclasses.is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation  # type: ignore[assignment]
            parameters += inspect.signature(groups[name]).parameters.values()
        else:
            parameters.append(parameter)
    parameters = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]

    @functools.wraps(command)
    def run(**arguments: object) -> None:
        filled = {
            name: group(**{field.name: arguments.pop(field.name) for field in dataclasses.fields(group)})
            for name, group in groups.items()
        }
        command(**arguments, **filled)

    return with_parameters(run, parameters)


def _model_choices() -> str:
    """The help of ``--model``."""
    *others, last = MODELS
    default = f"{TIMED_MODEL} for a log with times, else {UNTIMED_MODEL}"
    return f"{', '.join(others)} or {last}.  [default: {default}]"


@dataclass(frozen=True)
class ModelOptions:
    """Which model to fit, and how. What is not given keeps the model's own default."""

    model: Annotated[str | None, typer.Option(metavar="NAME", help=_model_choices())] = None
    factors: Annotated[int | None, typer.Option(min=1, metavar="K", help="Number of factors.")] = None
    seed: Seed = 0
    threads: ThreadCount = None
    max_epochs: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Most epochs of a variational model.")
    ] = None
    half_life: HalfLife = None
    taste: Annotated[
        str | None, typer.Option(metavar="NAME", help="For AutoPF, the model that learns taste.")
    ] = None
    goal: GoalOption = None
    open_users: Annotated[
        bool, typer.Option("--open-users", help="With --model powerlaw, a power law over the users too.")
    ] = False
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Any other setting of the model. May be repeated."),
    ] = None

    def check(self, **own_flags: SettingValue) -> None:
        """Refuse, before a long read, the settings that would be refused whether or not the log has times."""
        settings = self._settings(own_flags)
        defaults = (TIMED_MODEL, UNTIMED_MODEL)
        fitting = [name for name in defaults if all(has_setting(name, setting) for setting in settings)]
        if self.model is None and not fitting:
            lacked = [name for name in settings if not any(has_setting(model, name) for model in defaults)]
            self._refuse_foreign(lacked, TIMED_MODEL, f"the default models, {' and '.join(defaults)}")
        self._built(self.model or [*fitting, TIMED_MODEL][0], own_flags)

    def build(self, has_times: bool, **own_flags: SettingValue) -> "AnyModel":
        """An unfitted model with these settings, and with those that the command has flags of its own for.

        Without ``--model``, whether the log ``has_times`` decides which it is, and a notice says so.
        """
        if self.model is not None:
            return self._built(self.model, own_flags)
        name = TIMED_MODEL if has_times else UNTIMED_MODEL
        kind_of_log = f"a log {'with' if has_times else 'without'} times"
        self._refuse_foreign(self._settings(own_flags), name, f"{name}, the default for {kind_of_log}")
        model = self._built(name, own_flags)
        notice(f"Using {type(model).__name__}, the default for {kind_of_log}. Choose another with --model.")
        return model

    def _built(self, model: str, own_flags: Mapping[str, SettingValue]) -> "AnyModel":
        constructor: Callable[..., AnyModel] = model_class(model)
        settings = self._settings(own_flags)
        self._refuse_foreign(settings, model, model.lower())
        return constructor(**settings)

    def _settings(self, own_flags: Mapping[str, SettingValue]) -> dict[str, SettingValue]:
        """The settings that were given, by flags or by ``--set``."""
        from_flags = {
            "n_factors": self.factors,
            "seed": self.seed,
            "n_threads": self.threads,
            "max_epochs": self.max_epochs,
            "half_life": self.half_life,
            "taste": self.taste and self.taste.lower(),
            "goal": goal_types(self.goal),
            "open_users": self.open_users or None,
            **own_flags,
        }
        settings = self._set_by_name()
        if misplaced := settings.keys() & from_flags.keys():
            name = min(misplaced)
            raise SettingsError(f"Give {name} with {flag_for(name)}, not with --set.")
        return settings | {name: value for name, value in from_flags.items() if value is not None}

    def _set_by_name(self) -> dict[str, SettingValue]:
        return dict(map(_parse_setting, self.settings or []))

    def _refuse_foreign(self, names: Iterable[str], model: str, phrase: str) -> None:
        """Refuse a setting that only other models have. One that no model has is left to the constructor."""
        for name in names:
            if has_setting(model, name):
                continue
            if owners := [other for other in MODELS if has_setting(other, name)]:
                flag = f"--set {name}" if name in self._set_by_name() else flag_for(name)
                raise SettingsError(
                    f"{flag} does not apply to {phrase}. It goes with --model {' or '.join(owners)}."
                )


@dataclass(frozen=True)
class ClusterOptions:
    """Where the work runs, if not on this process's threads."""

    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Use the workers of this Dask scheduler.")
    ] = None
    workers: Annotated[
        int | None,
        typer.Option(min=1, max=256, metavar="N", help="Start a cluster of N workers on 127.0.0.1."),
    ] = None

    @property
    def requested(self) -> bool:
        """Whether the user asked for a cluster."""
        return self.scheduler is not None or self.workers is not None

    def client(self, n_threads: int | None = None) -> AbstractContextManager["Client | None"]:
        """A Dask client, or None where no cluster was asked for."""
        if not self.requested:
            return nullcontext()
        if self.scheduler is not None and self.workers is not None:
            raise SettingsError("Give either --scheduler or --workers, not both.")
        with needing_extra("cluster", "A cluster"):
            from tallyrec.training.cluster.connecting import connected, local_cluster
        if self.workers is not None:
            return local_cluster(self.workers, n_threads)
        return connected(self.scheduler or "")


def _parse_setting(text: str) -> tuple[str, SettingValue]:
    """The name and value of one ``--set NAME=VALUE``."""
    name, equals, value = text.partition("=")
    name = name.strip().replace("-", "_")
    if not (name and equals):
        raise SettingsError(f"--set takes NAME=VALUE, such as early_stopping=false, not {text!r}.")
    return name, _parse_value(value.strip())


def _parse_value(text: str) -> SettingValue:
    """A number, true, false, none, or else the text itself."""
    with suppress(ValueError):
        return int(text)
    with suppress(ValueError):
        return float(text)
    with suppress(ValueError):
        return json.loads(text.lower().replace("none", "null"))
    return text
