"""A command's messages name flags, and the library's name keywords."""

from pathlib import Path

import pytest

import tallyrec
from tallyrec.cli.flag_names import as_flag

LOG_ONLY = "such options apply to a log only"


@pytest.mark.parametrize(
    ("name", "example", "expected"),
    [
        ("drop_invalid", True, "--drop-invalid"),
        ("quotes", False, "--no-quotes"),
        ("decimal", ",", "--decimal ','"),
        ("time", "none", "--time none"),
        ("skip", 2, "--skip 2"),
        ("sep", None, "--sep"),
        ("cold_start", True, "--cold-start"),
        ("k", None, "-k"),
        ("n_factors", 5, "--factors 5"),
        ("half_life", None, "--half-life"),
        ("closed_catalogue", True, "--set closed_catalogue=true"),
        ("method", "em", "--set method=em"),
        ("n_chains", None, "--set n_chains=VALUE"),
    ],
)
def test_a_keyword_is_spelt_as_it_is_typed(name, example, expected):
    assert as_flag(name, example) == expected


@pytest.mark.parametrize(
    ("text", "flag", "keyword"),
    [
        ("user,item,count\na,x,1\nb,x,few\n", "--drop-invalid", "drop_invalid=True"),
        ("user;item;count\na;x;1,234\n", "--decimal ','", "decimal=','"),
        ("user,item,date\na,x,2024-01-02\nb,x,soon\n", "--time none", "time='none'"),
    ],
)
def test_a_command_names_the_flag_and_the_library_the_keyword(run, text, flag, keyword):
    Path("log.csv").write_text(text)
    outcome = run("inspect", "log.csv")
    assert outcome.refused(flag) and keyword not in outcome.err
    with pytest.raises(tallyrec.DataError) as raised:
        tallyrec.read("log.csv")
    assert keyword in str(raised.value) and "--" not in str(raised.value)


def test_a_query_names_the_flag_or_the_keyword(run, model_file):
    outcome = run("recommend", model_file, "zed")
    assert outcome.refused("--cold-start") and "cold_start" not in outcome.err
    with pytest.raises(tallyrec.UnknownIdError, match="cold_start=True") as raised:
        tallyrec.load(model_file).recommend("zed")
    assert "--" not in str(raised.value)


def test_advice_that_cannot_reach_a_side_file_gets_a_remedy(run, model_file, plays_file):
    Path("history.csv").write_text("item,count\ni0,few\n")
    outcome = run("recommend", model_file, "--history", "history.csv")
    assert outcome.refused("line 2", "'few'", "Correct it.") and "--drop-invalid" not in outcome.err
    Path("names.csv").write_text("item,name,name\ni0,a,b\n")
    outcome = run("inspect", plays_file, "--names", "names.csv")
    assert outcome.refused(LOG_ONLY, "header item,name") and "--set" not in outcome.err


@pytest.mark.parametrize(
    ("content", "phrase"),
    [(b"item;count\ni0;1,234\n", "--decimal"), (b"item,count\nBj\xf6rk,1\n", "--encoding")],
)
def test_advice_that_reaches_a_side_file_stands(run, model_file, content, phrase):
    Path("history.csv").write_bytes(content)
    outcome = run("recommend", model_file, "--history", "history.csv")
    assert outcome.refused(phrase) and LOG_ONLY not in outcome.err


def test_an_error_without_advice_gets_no_remedy(run, plays_file):
    Path("names.csv").write_text("item,name\ni0,\n")
    outcome = run("inspect", plays_file, "--names", "names.csv")
    assert outcome.refused("holds no names") and LOG_ONLY not in outcome.err


def test_a_ragged_row_in_a_side_file_gets_no_remedy_for_options(run, model_file):
    Path("allow.csv").write_text("item,count\ni0,1\ni1\ni2,2\n")
    outcome = run("recommend", model_file, "u0", "--allow", "allow.csv")
    assert outcome.refused("Complete the row") and LOG_ONLY not in outcome.err
