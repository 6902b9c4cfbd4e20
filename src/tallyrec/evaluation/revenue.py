"""What the pairs of a backtest's window were worth, by a column of the item table or of the log."""

import logging
import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.event_rows import EVENT_TYPE
from tallyrec.data.events import Events, sum_pairs
from tallyrec.data.features import FeatureKind
from tallyrec.data.goals import Goal
from tallyrec.data.pairs import Pairs
from tallyrec.data.renumbering import Renumbering
from tallyrec.data.splits import timed_events
from tallyrec.data.values import ValueKind
from tallyrec.errors import DataError, SettingsError
from tallyrec.evaluation.folds import Fold
from tallyrec.evaluation.holdout import HoldOut
from tallyrec.io.inputs import DataLike, read_again
from tallyrec.messages import counted, listed, option, shown

logger = logging.getLogger(__name__)

_UNIT_PRICE = re.compile(
    r"^(?!.*(total|line ?price|extended|sum)).*(price|preis|prix|precio|prezzo|unit|each)", re.I
)


@dataclass(frozen=True, eq=False)
class Revenue:
    """The money of each event that can be a hit."""

    method: str  # in words
    log: Dataset
    money: Events  # numbered as in the log

    @classmethod
    def of(cls, column: str, log: Dataset, source: DataLike, goal: Goal | None) -> Self:
        """The log's own column, read again from its ``source``, or else the item table's.

        A price is that of one unit. Any other column of the log, such as an amount, is its row's total.
        """
        features = log.item_table.feature_columns()
        in_table = next((name for name in features if name.casefold() == column.casefold()), None)
        own_columns = [*log.reading.ignored, *log.reading.columns.values()]
        in_log = next((name for name in own_columns if name.casefold() == column.casefold()), None)
        if in_log is not None and (priced := _priced(source, log, in_log)) is not None:
            changes = (
                Renumbering.between(priced.users, log.users),
                Renumbering.between(priced.items, log.items),
            )
            money = _of_goal(timed_events(priced).moved(*changes), goal)
            if n_lacking := max(len(_of_goal(timed_events(log), goal)) - len(money), 0):
                logger.warning(
                    "%s no amount above 0 in %s.",
                    counted(n_lacking, "event") + (" has" if n_lacking == 1 else " have"),
                    shown(in_log),
                )
            if not _UNIT_PRICE.match(in_log):
                return cls(f"the sum of the log's {shown(in_log)}", log, money)
            n_rows = np.bincount(money.items, minlength=log.n_items)
            prices = np.bincount(money.items, money.values, log.n_items) / np.maximum(n_rows, 1)
            return cls._by_prices(f"each item's mean {shown(in_log)} in the log", prices, log, goal)
        if in_table is not None and features[in_table].kind is FeatureKind.NUMBER:
            prices = np.maximum(np.nan_to_num(features[in_table].cells), 0)
            return cls._by_prices(f"the item table's {shown(in_table)}", prices, log, goal)
        if in_log is not None:
            raise SettingsError(
                f"The log was already read without its column {shown(in_log)}.",
                "Give its file, its frame or a scan of it, or put prices in the item table.",
            )
        numbers = [name for name, each in features.items() if each.kind is FeatureKind.NUMBER]
        others = (
            f" They have {listed([*log.reading.ignored, *numbers], 30)}."
            if log.reading.ignored or numbers
            else ""
        )
        raise SettingsError(
            f"{option('price')} names {shown(column)}, which is no column of numbers in the log or the item "
            f"table.{others}"
        )

    @classmethod
    def _by_prices(cls, method: str, prices: np.ndarray, log: Dataset, goal: Goal | None) -> Self:
        events = _of_goal(timed_events(log), goal)
        if log.value_kind is not ValueKind.QUANTITY:
            return cls(f"{method}, once for each event", log, replace(events, values=prices[events.items]))
        units = events.values
        if log.event_weights and (types := events.columns.get(EVENT_TYPE)):
            weights = [log.event_weights.get(name) or 1 for name in types.vocabulary.texts()]
            units = units / np.array(weights)[types.indices]
        return cls(f"{method}, times the quantity", log, replace(events, values=prices[events.items] * units))

    def in_window(self, fold: Fold, hold_out: HoldOut) -> np.ndarray:
        """The money of each of a hold-out's relevant pairs."""
        log, relevant = self.log, hold_out.relevant
        own = self.money.where((self.money.times > fold.start) & (self.money.times <= fold.end))
        rows = np.full(log.n_users, -1)
        rows[log.users.indices(hold_out.train.users.ids[hold_out.users])] = np.arange(relevant.n_users)
        users, items = rows[own.users], hold_out.columns(log.items)[own.items]
        known = (users >= 0) & (items >= 0)
        spent: Pairs = sum_pairs(users[known], items[known], own.values[known], relevant.shape)
        worths = np.zeros(relevant.n_pairs)
        worths[relevant.are_in(spent)] = spent.values[spent.are_in(relevant)]
        return worths


def _priced(source: DataLike, log: Dataset, column: str) -> Dataset | None:
    try:
        return read_again(source, log, column)
    except DataError as error:
        raise DataError(f"{option('price')} needs plain numbers in {shown(column)}. {error}") from None


def _of_goal(events: Events, goal: Goal | None) -> Events:
    return events if goal is None else events.where(goal.marks(events))
