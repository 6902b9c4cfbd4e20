"""One fit of the taste model, stepped from within AutoPF's."""

from tallyrec.data.dataset import Dataset
from tallyrec.models.base import AnyModel
from tallyrec.numerics.threads import Threads
from tallyrec.query.scorer import Scorer
from tallyrec.storage.arrays import State
from tallyrec.training.backend import Backend
from tallyrec.training.trainer import PreviousFit, Progress, Record, Trainer


class TasteFit:
    """Holds a family's trainer, and once that has finished only its scorer."""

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
        self._trainer: Trainer[Scorer] | None = model._trainer(model._settings_for_fit(), backend, previous)

    @property
    def finished(self) -> bool:
        return self._trainer is None

    @property
    def atomic_steps(self) -> bool:
        """As `Trainer.atomic_steps`."""
        return self._trainer is None or self._trainer.atomic_steps

    def advance(self) -> Record | None:
        """One step, as `Trainer.advance`."""
        assert self._trainer is not None
        if self._trainer.finished:
            self.scorer = self._trainer.result()
            self._trainer = None
            return None
        record = self._trainer.advance()
        if record is not None:
            self._n_records += 1
            if self._n_records == self.max_records:
                self._trainer.stop_early()
        return record

    def stop_early(self) -> None:
        assert self._trainer is not None
        self.max_records = self.max_records or self._n_records
        self._trainer.stop_early()

    def progress(self) -> Progress:
        assert self._trainer is not None
        return self._trainer.progress()

    def state(self) -> State:
        name = "scorer" if self._trainer is None else "trainer"
        inner = (self._trainer or self.scorer).state()
        header = {
            "finished": self._trainer is None or self._trainer.finished,
            "n_records": self._n_records,
            "max_records": self.max_records or 0,
        }
        return State(header, {}).with_child(name, inner)

    def resume(self, state: State) -> None:
        assert self._trainer is not None
        self._n_records = state.entry("n_records", int)
        self.max_records = state.entry("max_records", int) or None
        if "scorer" in state.header:
            self._trainer = None
            self.scorer = self.backend.run(_restored, self._model, state.child("scorer"))
        else:
            self._trainer.resume(state.child("trainer"))
            self._trainer.finished = state.entry("finished", bool)


def _restored(data: Dataset, threads: Threads, model: AnyModel, state: State) -> Scorer:
    scorer: Scorer = model._restore_scorer(state, data)
    return scorer
