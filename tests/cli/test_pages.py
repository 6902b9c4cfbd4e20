"""The manual's examples run as written: every block marked ``sh`` or ``python``, in the page's order."""

import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from support.processes import serving, wait_until

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
# The tutorial and the recipes have tests of their own, tests/test_examples.py runs the API reference, and the
# benchmarks need real data.
NOT_RUN_HERE = {"tutorial.md", "reference.md", "benchmarks.md", "architecture.md"}
PAGES = [ROOT / "README.md", *sorted(page for page in DOCS.glob("*.md") if page.name not in NOT_RUN_HERE)]


class Reader:
    """Follows a page's examples. ``client`` talks to the server, once an example has started one."""

    def __init__(self, run, capsys, stack):
        self.run, self.capsys, self.stack = run, capsys, stack
        self.client = None
        self.printed = ""

    def follow(self, page):
        blocks = re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)
        assert blocks
        names = {}
        for language, code in blocks:
            if language == "python":
                exec(code.replace("8000", str(self.client.base_url.port)) if self.client else code, names)
                self.printed += self.capsys.readouterr().out
            else:
                for line in code.splitlines():
                    self.enter(line)

    def enter(self, line):
        program, *arguments = shlex.split(line, comments=True)
        if program == "python":
            subprocess.run([sys.executable, *arguments], check=True)
        elif program != "tallyrec":
            subprocess.run(line, shell=True, check=True)
        elif arguments[0] == "serve":
            self.client = self.stack.enter_context(serving(arguments[1], flags=arguments[2:]))
        else:
            outcome = self.run(*arguments)
            assert outcome.code == 0, f"{line}\n{outcome.err}"
            self.printed += outcome.out


@pytest.fixture
def reader(run, capsys, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    shutil.copytree(DOCS, "docs")
    with ExitStack() as stack:
        yield Reader(run, capsys, stack)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_runs_as_written(reader, page):
    reader.follow(page)


def test_the_tutorial_runs_as_written(reader):
    reader.follow(DOCS / "tutorial.md")
    wait_until(lambda: reader.client.get("/recommend?user=c3").status_code == 404)
    printed = reader.printed
    assert "\nnew,autopf," in printed and "user,item,rank,score,probability" in printed
    assert re.search(r"\['(gloves|tulip bulbs|watering can|secateurs|compost|seed tray)'", printed)


def test_the_recipes_show_the_toys_that_the_tests_plug_in():
    blocks = re.findall(r"^```py\n(.*?)^```", (DOCS / "architecture.md").read_text("utf-8"), re.S | re.M)
    toys = ["support/toy_query.py", "support/toy_signal.py", "io/test_plugged_source.py"]
    for block, toy in zip(blocks, toys, strict=True):
        assert block in (ROOT / "tests" / toy).read_text("utf-8")
