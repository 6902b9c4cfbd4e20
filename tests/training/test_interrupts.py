"""Wherever Ctrl-C strikes, the fit ends with a checkpoint that gives the same model."""

import multiprocessing
import signal
import threading

import numpy as np
import pytest
from support.processes import posix_only
from support.samples import same_table

import tallyrec
from tallyrec.models.ensemble import blending, chain
from tallyrec.models.hnbf.trainer import VariationalTrainer
from tallyrec.models.powerlaw.trainer import PowerLawTrainer
from tallyrec.query.fitted import fitted
from tallyrec.training import loop
from tallyrec.training.backend import Backend, WorkerLostError

pytestmark = pytest.mark.usefixtures("ctrl_c")


def interrupt_and_hang(*_, **__):
    signal.raise_signal(signal.SIGINT)
    threading.Event().wait(60)
    pytest.fail("The interrupt was held back.")


def test_a_long_step_is_given_up_for_the_last_checkpoint(data, monkeypatch, tmp_path):
    model = tallyrec.PowerLawMF(2, method="em", em_passes=6)
    expected = model.fit(data).recommend()
    advance = PowerLawTrainer.advance

    def spoil_the_fourth_step(trainer):
        record = advance(trainer)
        if trainer.passes == 4:
            trainer.chains[0].gamma[:] = 1
            interrupt_and_hang()
        return record

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "_MAX_STEP_WAIT", 0.01)
        patch.setattr(PowerLawTrainer, "advance", spoil_the_fourth_step)
        model.fit(data, checkpoint=tmp_path / "c", checkpoint_every=0)
    rest = []
    model.fit(data, checkpoint=tmp_path / "c", resume=True, callback=rest.append)
    assert [record["pass"] for record in rest] == [4, 5, 6]
    assert same_table(model.recommend(), expected)


@pytest.mark.parametrize("within_auto", [False, True])
def test_an_interrupt_in_the_links_saves_the_finished_chains(within_auto, data, monkeypatch, tmp_path):
    model = tallyrec.EnsemblePF(3, n_chains=2, n_sweeps=4)
    if within_auto:
        model = tallyrec.AutoPF(taste=model)
    expected = model.fit(data).recommend()

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(blending, "fit_links", lambda *_: interrupt_and_hang())
        model.fit(data, checkpoint=tmp_path / "c")
    assert (tmp_path / "c").exists()
    rest = []
    model.fit(data, checkpoint=tmp_path / "c", resume=True, callback=rest.append)
    assert rest == []
    assert same_table(model.recommend(), expected)


def test_an_interrupt_that_also_ends_the_workers_ends_the_fit(data, monkeypatch, tmp_path):
    def lose_worker(_):
        raise WorkerLostError

    monkeypatch.setattr(VariationalTrainer, "state", lose_worker)
    monkeypatch.setattr(Backend, "recover", lambda _: pytest.fail("The interrupt was lost."))
    with pytest.raises(KeyboardInterrupt):
        tallyrec.HPF(3).fit(data, checkpoint=tmp_path / "c", callback=interrupt_and_hang)


@posix_only
def test_an_interrupt_while_a_cluster_starts_is_not_lost_and_leaves_no_worker(monkeypatch):
    connecting = pytest.importorskip("tallyrec.training.cluster.connecting")
    start = connecting.LocalCluster
    others = set(multiprocessing.active_children())

    def interrupt_and_start(**options):
        signal.raise_signal(signal.SIGINT)
        return start(**options)

    monkeypatch.setattr(connecting, "LocalCluster", interrupt_and_start)
    with pytest.raises(KeyboardInterrupt), connecting.local_cluster(1):
        pytest.fail("The interrupt was lost.")
    assert set(multiprocessing.active_children()) <= others


def test_a_chain_tallied_in_short_calls_has_the_same_shares(data, monkeypatch):
    tokens = chain.IndexedPairs(data.pairs)
    plan = fitted(tallyrec.EnsemblePF(3, n_chains=1, n_sweeps=4).fit(data)).scorer.plan
    task = chain.ChainTask(plan, number=0, size=2)
    samples = np.random.default_rng(0).integers(plan.chain_factors(2), size=(data.n_pairs, 10), dtype="u2")
    monkeypatch.setattr(chain, "_samples", lambda *_: samples)
    whole = chain.run_chain(tokens, task)
    monkeypatch.setattr(chain, "_BLOCK_PAIRS", 50)
    blocked = chain.run_chain(tokens, task)
    for name in ("lengths", "factors", "shares"):
        np.testing.assert_array_equal(getattr(blocked, name), getattr(whole, name))
