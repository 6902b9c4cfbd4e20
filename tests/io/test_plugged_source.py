"""A source from outside the package serves logs, catalogues and lists, in the library and in commands."""

import ast

import pytest
from support.counts import counts

import tallyrec
from tallyrec.cli import main
from tallyrec.io.lists import read_ids
from tallyrec.io.sources.registry import SOURCES
from tallyrec.io.table import RawTable


class TupleTable(RawTable):
    """A file that starts with TUPLES. Each further line is a tuple, of which the first holds the names."""

    suffixes = (".tuples",)
    form = "tuples"

    @classmethod
    def takes(cls, input_):
        return input_.signature.startswith(b"TUPLES")

    def __init__(self, input_):
        super().__init__(input_)
        names, *self._rows = map(ast.literal_eval, list(input_.lines())[1:])
        self.names = list(names)

    def rows(self):
        return iter(self._rows)


LOG = [
    ("customer", "sku", "quantity", "date"),
    ("ana", "tea", 2, "2024-01-13"),
    ("ana", "pot", 1, "2024-01-14"),
    (None, None, None, None),
    ("customer", "sku", "quantity", "date"),
    ("bo", "tea", 3, "2024-01-15"),
    ("bo", "mug", 1, "2024-01-16"),
    ("cy", "jam", 1, "2024-01-16"),
    ("Total", None, 8, None),
]
COUNTS = {("ana", "tea"): 2, ("ana", "pot"): 1, ("bo", "tea"): 3, ("bo", "mug"): 1, ("cy", "jam"): 1}
ITEMS = [("sku", "brand", "price"), ("tea", "Acme", 4.5), ("mug", "Bela", 8), ("Total", None, 12.5)]
LIST = [("sku",), ("mug",), (None,), ("sku",), ("pot",)]


class AddressTable(RawTable):
    """A table that an address names, as a database's would."""

    form = "a table of the shop"

    @classmethod
    def takes(cls, input_):
        return input_.given == "shop://orders"

    def __init__(self, input_):
        super().__init__(input_)
        self.origin = input_.given
        self.names = list(LOG[0])

    def rows(self):
        yield from LOG[1:]


@pytest.fixture(autouse=True)
def plugged_in(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "logs").mkdir()
    for name, rows in {"logs/log": LOG, "items": ITEMS, "list": LIST}.items():
        (tmp_path / f"{name}.tuples").write_text("\n".join(["TUPLES", *map(repr, rows)]))
    SOURCES[:0] = [TupleTable, AddressTable]
    yield
    del SOURCES[:2]


@pytest.mark.parametrize("given", ["logs/log.tuples", "logs", "shop://orders"])
def test_a_log_gets_its_roles_and_the_row_rules(given):
    data = tallyrec.read(given)
    assert counts(data) == COUNTS
    assert data.summary()["last_time"].startswith("2024-01-16")
    assert data.source.dropped == {"empty": 1, "header": 1, "total": 1}


def test_a_fault_is_located():
    with pytest.raises(tallyrec.DataError, match="row 1, column 'date': '2024-01-13' is not a finite count"):
        tallyrec.read("shop://orders", value="date")


def test_a_catalogue_and_a_list_in_the_library():
    summary = tallyrec.read("logs").with_item_features("items.tuples").summary()
    assert summary["featured_items"] == 2
    assert summary["item_features"] == {"brand": "category", "price": "number"}
    assert read_ids("list.tuples") == ["mug", "pot"]


@pytest.mark.parametrize("log", ["logs/log.tuples", "shop://orders"])
def test_the_command_line_reads_all_three(log, capsys):
    def run(*arguments):
        with pytest.raises(SystemExit, match=r"^0$"):
            main(list(arguments))
        return capsys.readouterr()

    fit = run("fit", log, "--item-features", "items.tuples", "--factors", "2", "-o", "shop.tally")
    assert "describes 2 items" in fit.err
    lists = run("recommend", "shop.tally", "ana", "--allow", "list.tuples")
    assert [line.split(",")[:2] for line in lists.out.splitlines()[1:]] == [["ana", "mug"]]
