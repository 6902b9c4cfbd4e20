"""Every state that a fit passes through."""

import shutil

import pytest

from tallyrec.training.checkpoints import Checkpoints


def every_checkpoint(model, data, folder, **options):
    """Fit, keeping a copy of the checkpoint after each step."""
    copies, save = [], Checkpoints.save

    def keep(self, *state):
        save(self, *state)
        copies.append(shutil.copy(self.path, folder / f"{len(copies)}.checkpoint"))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Checkpoints, "save", keep)
        model.fit(data, checkpoint=folder / "c", checkpoint_every=0, **options)
    return copies
