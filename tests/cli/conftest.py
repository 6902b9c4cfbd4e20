import csv
import io
from dataclasses import dataclass

import numpy as np
import pytest

from tallyrec.cli import main


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.code == 0, self.err
        return list(csv.DictReader(io.StringIO(self.out, newline="")))

    def column(self, name):
        return [row[name] for row in self.rows]

    def refused(self, *phrases):
        return self.code != 0 and not self.out and all(phrase in self.err for phrase in phrases)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run the command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        return Outcome(ending.value.code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def plays_file(tmp_path_factory):
    """Even users play even items and odd users odd ones: 40 users with 10 of their 15 items each."""
    rng = np.random.default_rng(0)
    rows = [
        f"u{user},i{item},{rng.integers(1, 9)},2024-01-{rng.integers(10, 29)}\n"
        for user in range(40)
        for item in rng.permutation(np.arange(user % 2, 30, 2))[:10]
    ]
    path = tmp_path_factory.mktemp("plays") / "plays.csv"
    path.write_text("user,item,plays,date\n" + "".join(rows))
    return path


@pytest.fixture(scope="session")
def model_file(plays_file):
    names = plays_file.with_name("names.csv")
    path = plays_file.with_name("plays.tally")
    names.write_text("id,name\n" + "".join(f"i{item},Band {min(item, 28)}\n" for item in range(30)))
    with pytest.raises(SystemExit, match=r"^0$"):
        flags = ["--model", "fasthnbf", "--factors", "2", "--names", str(names)]
        main(["fit", str(plays_file), *flags, "-o", str(path)])
    return path
