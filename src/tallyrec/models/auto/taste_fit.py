"""One fit of the taste model, stepped from within AutoPF's."""

from tallyrec.models.base import AnyModel
from tallyrec.query.scorer import Scorer
from tallyrec.storage.arrays import State
from tallyrec.training.backend import Backend
from tallyrec.training.trainer import PreviousFit, Record, Trainer


class TasteFit:
    """Holds a family's trainer, and once that has finished only its scorer. The trainer is then None."""

    scorer: Scorer

    def __init__(
        self,
        model: AnyModel,
        backend: Backend,
        previous: PreviousFit[Scorer] | None = None,
        max_records: int | None = None,
    ) -> None:
        self._model = model
        self.backend = backend
        self._n_records = 0
        self.max_records = max_records  # set if the fit is stopped early
        self.trainer: Trainer[Scorer] | None = model._trainer(model._settings_for_fit(), backend, previous)

    def advance(self) -> Record | None:
        """One step, as `Trainer.advance`."""
        assert self.trainer is not None
        if self.trainer.finished:
            self.scorer = self.trainer.result()
            self.trainer = None
            return None
        record = self.trainer.advance()
        if record is not None:
            self._n_records += 1
            if self._n_records == self.max_records:
                self.trainer.stop_early()
        return record

    def stop_early(self) -> None:
        assert self.trainer is not None
        self.max_records = self.max_records or self._n_records
        self.trainer.stop_early()

    def state(self) -> State:
        name = "scorer" if self.trainer is None else "trainer"
        inner = (self.trainer or self.scorer).state()
        header = {
            "finished": self.trainer is None or self.trainer.finished,
            "n_records": self._n_records,
            "max_records": self.max_records or 0,
        }
        return State(header, {}).with_child(name, inner)

    def resume(self, state: State) -> None:
        assert self.trainer is not None
        self._n_records = state.entry("n_records", int)
        self.max_records = state.entry("max_records", int) or None
        if "scorer" in state.header:
            self.trainer = None
            self.scorer = self._model._restore_scorer(state.child("scorer"), self.backend.gather())
        else:
            self.trainer.resume(state.child("trainer"))
            self.trainer.finished = state.entry("finished", bool)
