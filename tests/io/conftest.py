import pytest

from tallyrec.io.logs import LogReader, checked_rows, number_texts
from tallyrec.io.number_texts import parse_together
from tallyrec.io.options import ReadOptions
from tallyrec.io.sources import delimited


@pytest.fixture
def write(tmp_path):
    def to_file(content, name="log.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return to_file


@pytest.fixture(params=["by line", "in bulk"])
def both_ways(request, monkeypatch):
    """Small files also go the way of large ones."""
    if request.param == "in bulk":
        monkeypatch.setattr(delimited, "BULK_BYTES", 0)


@pytest.fixture
def read_as_a_worker():
    def checked(path, span=None, **options):
        reader = LogReader(ReadOptions(**options))
        columns = reader.fetch(path, span)
        (parsed,) = parse_together([number_texts(columns)], reader.cell_format)
        return checked_rows(columns, parsed, drop_invalid=False)

    return checked
