import json

import pytest

import tallyrec


def test_fit_gives_autopf_its_flags_and_the_times(run, plays_file):
    flags = ["--model", "auto", "--horizon", 4, "--taste", "HPF", "--factors", 2]
    outcome = run("fit", plays_file, *flags, "-o", "m.tally")
    assert outcome.code == 0 and "4 days" in outcome.err
    expected = tallyrec.AutoPF(2, horizon=4, taste="hpf").fit(plays_file).recommend("u0")
    listed = run("recommend", "m.tally", "u0")
    assert listed.column("item") == expected["item"].tolist()
    assert list(map(float, listed.column("probability"))) == pytest.approx(expected["probability"])


@pytest.mark.parametrize(
    ("flags", "phrases"),
    [
        (["--model", "fasthnbf", "--horizon", 4], ["--horizon does not apply to fasthnbf", "--model auto"]),
        (["--model", "hpf", "--taste", "nbf"], ["--taste does not apply to hpf", "--model auto"]),
        (["--model", "auto", "--max-epochs", 3], ["--max-epochs does not apply to auto", "fasthnbf"]),
        (["--model", "auto", "--set", "horizon=4"], ["with --horizon"]),
        (["--model", "auto", "--horizon", 0], ["horizon must be"]),
        (["--model", "auto", "--taste", "sweet"], ["sweet", "ensemble"]),
        (["--model", "auto", "--taste", "auto"], ["taste"]),
    ],
)
def test_a_flag_that_the_model_cannot_take_is_refused_before_reading(run, plays_file, flags, phrases):
    outcome = run("fit", plays_file, *flags, "-o", "m.tally")
    assert outcome.refused(*phrases) and len(outcome.err.splitlines()) == 1


DEFAULTS = [([], tallyrec.AutoPF, "with times"), (["--time", "none"], tallyrec.EnsemblePF, "without times")]


@pytest.mark.parametrize("cluster", [[], ["--workers", 1]], ids=["threads", "cluster"])
@pytest.mark.parametrize(("flags", "kind", "reason"), DEFAULTS)
def test_a_bare_fit_chooses_its_model_by_the_logs_times(run, plays_file, flags, kind, reason, cluster):
    outcome = run("fit", plays_file, "--factors", 2, *flags, *cluster, "-o", "m.tally")
    assert f"Using {kind.__name__}, the default for a log {reason}" in outcome.err
    assert type(tallyrec.load("m.tally")) is kind


@pytest.mark.parametrize(("flags", "kind", "reason"), DEFAULTS)
def test_a_bare_evaluate_chooses_the_same_model_and_a_split_that_suits_it(
    run, plays_file, flags, kind, reason
):
    command = ["evaluate", plays_file, "--factors", 2, "--json", *flags]
    outcome = run(*command)
    assert f"Using {kind.__name__}, the default for a log {reason}" in outcome.err
    assert json.loads(outcome.out)["model"] == kind.__name__.lower()
    assert outcome.out == run(*command, "--by", "random" if flags else "time").out


@pytest.mark.parametrize("command", [["fit", "-o", "m.tally"], ["evaluate"]])
@pytest.mark.parametrize("flags", [["--max-epochs", 3], ["--set", "zero_exposure=2"]])
def test_a_setting_of_fasthnbf_names_that_model(run, plays_file, command, flags):
    outcome = run(*command, plays_file, *flags)
    assert outcome.refused(flags[0], "--model fasthnbf") and len(outcome.err.splitlines()) == 1


def test_a_setting_of_the_other_default_says_why_it_does_not_apply(run, plays_file):
    fit = ["fit", plays_file, "-o", "m.tally"]
    assert run(*fit, "--time", "none", "--horizon", 7).refused("without times", "--model auto")
    assert run(*fit, "--set", "n_chains=2").refused("with times", "ensemble")


def test_evaluate_gives_autopf_the_window_as_its_horizon(run, plays_file):
    flags = ["--model", "auto", "--taste", "hpf", "--factors", 2, "--by", "time", "--horizon", 4, "--json"]
    train, test = tallyrec.split(plays_file, by="time", horizon=4)
    expected = tallyrec.evaluate(tallyrec.AutoPF(2, horizon=4, taste="hpf").fit(train), test)
    assert expected.items() <= json.loads(run("evaluate", plays_file, *flags).out).items()
