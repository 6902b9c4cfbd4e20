"""Recommendations from a log of plays, purchases or clicks, by Bayesian factorization.

Only the names in ``__all__`` and ``compat`` are public. They load on first use, to keep imports quick.
"""

import logging
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the names of _MODULES again, for type checkers and the reference
    from tallyrec.data.table import Table as Table
    from tallyrec.errors import DatabaseError as DatabaseError
    from tallyrec.errors import DataError as DataError
    from tallyrec.errors import LimitError as LimitError
    from tallyrec.errors import ModelFileError as ModelFileError
    from tallyrec.errors import NotFittedError as NotFittedError
    from tallyrec.errors import SettingsError as SettingsError
    from tallyrec.errors import TallyrecError as TallyrecError
    from tallyrec.errors import UnknownIdError as UnknownIdError
    from tallyrec.evaluation.accuracy import evaluate as evaluate
    from tallyrec.evaluation.backtesting import backtest as backtest
    from tallyrec.evaluation.comparison import compare as compare
    from tallyrec.evaluation.splitting import split as split
    from tallyrec.io.databases.writing import write_table as write_table
    from tallyrec.io.downloads import load_dataset as load_dataset
    from tallyrec.io.features import FeatureTable as FeatureTable
    from tallyrec.io.interactions import Interactions as Interactions
    from tallyrec.io.reading import read as read
    from tallyrec.io.scan import Scan as Scan
    from tallyrec.io.scan import scan as scan
    from tallyrec.live.api import Live as Live
    from tallyrec.live.monitoring import monitor as monitor
    from tallyrec.models.auto.model import AutoPF as AutoPF
    from tallyrec.models.base import Model as Model
    from tallyrec.models.ensemble.model import EnsemblePF as EnsemblePF
    from tallyrec.models.hnbf.model import HNBF as HNBF
    from tallyrec.models.hnbf.model import HPF as HPF
    from tallyrec.models.hnbf.model import NBF as NBF
    from tallyrec.models.hnbf.model import FastHNBF as FastHNBF
    from tallyrec.models.loading import load as load
    from tallyrec.models.powerlaw.graph.model import PowerLawGraph as PowerLawGraph
    from tallyrec.models.powerlaw.graph.simulator import simulate_graph as simulate_graph
    from tallyrec.models.powerlaw.model import PowerLawMF as PowerLawMF
    from tallyrec.models.powerlaw.open_users.simulator import simulate_open_users as simulate_open_users
    from tallyrec.models.powerlaw.simulator import simulate_powerlaw as simulate_powerlaw
    from tallyrec.report import write_report as write_report
    from tallyrec.server import serve as serve
    from tallyrec.storage.locking import locked as locked

_MODULES = {
    "DataError": "errors",
    "DatabaseError": "errors",
    "LimitError": "errors",
    "ModelFileError": "errors",
    "NotFittedError": "errors",
    "SettingsError": "errors",
    "TallyrecError": "errors",
    "UnknownIdError": "errors",
    "AutoPF": "models.auto.model",
    "EnsemblePF": "models.ensemble.model",
    "FastHNBF": "models.hnbf.model",
    "FeatureTable": "io.features",
    "HNBF": "models.hnbf.model",
    "HPF": "models.hnbf.model",
    "Interactions": "io.interactions",
    "Live": "live.api",
    "monitor": "live.monitoring",
    "Model": "models.base",
    "NBF": "models.hnbf.model",
    "PowerLawGraph": "models.powerlaw.graph.model",
    "PowerLawMF": "models.powerlaw.model",
    "Scan": "io.scan",
    "Table": "data.table",
    "backtest": "evaluation.backtesting",
    "compare": "evaluation.comparison",
    "evaluate": "evaluation.accuracy",
    "load": "models.loading",
    "load_dataset": "io.downloads",
    "locked": "storage.locking",
    "read": "io.reading",
    "scan": "io.scan",
    "serve": "server",
    "simulate_graph": "models.powerlaw.graph.simulator",
    "simulate_open_users": "models.powerlaw.open_users.simulator",
    "simulate_powerlaw": "models.powerlaw.simulator",
    "split": "evaluation.splitting",
    "write_report": "report",
    "write_table": "io.databases.writing",
}
__all__ = sorted(_MODULES)

logging.getLogger(__name__).addHandler(logging.NullHandler())


def __getattr__(name: str) -> object:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name == "compat":
        return import_module(f"{__name__}.compat")
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def _blank_model(kind: str | type) -> object:
    """A model for a pickle to fill, by its public name or class. Pickles name this function, so it stays."""
    model_class = __getattr__(kind) if isinstance(kind, str) else kind
    assert isinstance(model_class, type)
    return object.__new__(model_class)
