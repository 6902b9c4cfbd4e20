"""A checkpoint of the first release's warm start, which sampled one factor for each pair."""

from pathlib import Path

import numpy as np
import pytest

import tallyrec
from tallyrec.models.hnbf.defaults import make_plan
from tallyrec.models.hnbf.settings import HierarchicalSettings
from tallyrec.models.hnbf.summary import DataSummary
from tallyrec.query.fitted import fitted
from tallyrec.storage.archive import read_archive
from tallyrec.storage.migrations import migrated_checkpoint

FORMAT_1 = Path(__file__).parents[2] / "fixtures" / "format-1"


@pytest.fixture(scope="module")
def old():
    return read_archive(FORMAT_1 / "fasthnbf.warm.checkpoint", "checkpoint")


@pytest.fixture(scope="module")
def pairs():
    return fitted(tallyrec.load(FORMAT_1 / "fasthnbf.tally")).data.pairs


@pytest.mark.parametrize("side", ["user", "item"])
def test_each_rows_counts_add_up_to_its_degree(old, pairs, side):
    counts = migrated_checkpoint(old).arrays[f"run.{side}s.counts"]
    np.testing.assert_allclose(counts.sum(axis=1), getattr(pairs, f"{side}_degrees")(), atol=1e-4)


def test_more_sweeps_than_todays_default_count_as_all_of_them(old, pairs):
    settings = old.entry("settings", dict) | {"warm_sweeps": None}
    late = old.with_entries(settings=settings).with_child("run", old.child("run").with_entries(sweeps=170))
    plan = make_plan("fasthnbf", HierarchicalSettings(), DataSummary.of(pairs))
    assert migrated_checkpoint(late).child("run").entry("sweeps", int) == plan.warm_sweeps
