"""The examples on the page of rules give what they show."""

import doctest
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_examples_give_what_they_show(monkeypatch):
    monkeypatch.chdir(ROOT)
    failed, attempted = doctest.testfile("docs/rules.md", module_relative=False, encoding="utf-8")
    assert attempted > 0
    assert failed == 0
