"""Logs that break recommenders, taken from file to recommendations by every model."""

import csv
import math
from pathlib import Path

import pytest

MODELS = ["fasthnbf", "hnbf", "nbf", "hpf", "powerlaw --set n_sweeps=10 --set n_chains=1", "ensemble"]
IDS = ["007", "7", "1e5", "100000", "NA", "null", "None", "12345678901234567890", "1000000000000"]
IDS += ["Björk", "a,b", "it's", 'say "hi"', "two\nlines", "東京", "[red]", "=1+1"]


@pytest.fixture(params=MODELS)
def recommended(request, run):
    def from_rows(rows, *flags):
        with Path("log.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("user", "item", "count"), *rows])
        fitted = run(
            "fit", "log.csv", *flags, "-o", "m.tally", "--factors", 2, "--model", *request.param.split()
        )
        assert fitted.code == 0, fitted.err
        listed = run("recommend", "m.tally", "--all", "-n", 99).rows
        assert all(math.isfinite(float(row["score"])) for row in listed)
        return sorted((row["user"], row["item"]) for row in listed)

    return from_rows


def test_ids_and_extreme_counts_pass_from_file_to_output(recommended):
    rows = [(id_, id_, count) for id_, count in zip(IDS, [0.25, 10**9, 3] * 6, strict=False)]
    rows.append((" Bjo\u0308rk ", "Bjo\u0308rk", 1))
    assert recommended(rows, "--literal-ids") == sorted(
        (user, item) for user in IDS for item in IDS if user != item
    )


def test_one_user_or_one_item_leaves_nothing_to_recommend(recommended):
    assert recommended([("a", "x", 1)]) == []
    assert recommended([("a", "x", 1), ("a", "y", 5)]) == []
    assert recommended([("a", "x", 1), ("b", "x", 5)]) == []
