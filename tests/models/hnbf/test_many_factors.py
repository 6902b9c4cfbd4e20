"""The defaults for a large number of factors."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from support.checkpoints import every_checkpoint
from support.samples import tastes

import tallyrec
from tallyrec.models.hnbf import defaults


@pytest.fixture(scope="module")
def split():
    return tallyrec.split(csr_array(tastes(400, 240, n_groups=8) * 50), seed=0)


def ndcg(model, test):
    return tallyrec.evaluate(model, test)["ndcg@10"]


@pytest.mark.parametrize("n_factors", [100, 640])
def test_needless_factors_cost_little(n_factors, split):
    train, test = split
    assert ndcg(tallyrec.FastHNBF(n_factors).fit(train), test) > 0.95 * ndcg(
        tallyrec.FastHNBF(8).fit(train), test
    )


def test_a_preset_keeps_its_values(split):
    plan = tallyrec.FastHNBF(200, preset="paper-counts", max_epochs=1).fit(split[0])._scorer.plan
    assert (plan.factor_shape, plan.fold_in_steps, plan.warm_sweeps) == (3, 30, 0)


def test_a_named_stopping_rule_is_followed(split):
    assert len(tallyrec.FastHNBF(96, early_stopping=True).fit(split[0]).history) > 1


def test_an_update_ranks_as_well_as_a_fit():
    users, items = np.nonzero(tastes(400, 240, n_groups=8))
    train, test = tallyrec.split(pd.DataFrame({"user": users, "item": items}), seed=0)
    old, new = tallyrec.split(train, seed=1)
    assert ndcg(tallyrec.FastHNBF(100).fit(old).updated(new), test) > 0.95 * ndcg(
        tallyrec.FastHNBF(100).fit(train), test
    )


def test_a_checkpoint_from_a_fit_of_more_epochs_goes_on(tmp_path, monkeypatch):
    """Earlier releases ran them, with pairs held out."""
    counts = csr_array(tastes(900, 240, n_groups=8))
    with monkeypatch.context() as patch:
        patch.setattr(defaults, "_for_its_factors", lambda plan, settings: plan)
        checkpoints = every_checkpoint(tallyrec.FastHNBF(96, warm_sweeps=2), counts, tmp_path)
    for checkpoint in (checkpoints[1], checkpoints[5]):
        model = tallyrec.FastHNBF(96, warm_sweeps=2).fit(counts, checkpoint=checkpoint, resume=True)
        assert np.isfinite(model.history["validation"]).any()
