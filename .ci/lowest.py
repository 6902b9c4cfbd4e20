"""Use every dependency once, as a user would. `make test-lowest` runs this on their lowest versions.

Nothing else is installed there, not even pytest, so an undeclared dependency fails too.
"""

import json
import re
import subprocess
import sys
from contextlib import chdir, nullcontext
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy
import pandas  # the extra "dataframe" of Dask brings it

import tallyrec

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from support import postgres

DOCS = Path(__file__).resolve().parents[1] / "docs"
COMMAND = [sys.executable, "-m", "tallyrec"]


def run(*arguments):
    return subprocess.run([*COMMAND, *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


def check_commands():
    run("fit", DOCS / "plays.csv", "--item-features", DOCS / "items.csv", "-o", "shop.tally")
    Path("new.jsonl").write_text('{"user": "zed", "item": "tea", "plays": 2, "date": "2024-02-01"}\n')
    run("update", "shop.tally", "new.jsonl", "-o", "shop.tally")
    run("report", "shop.tally", "-o", "report.html")
    assert "data:image/svg+xml;base64," in Path("report.html").read_text()
    assert "als" in run("compare", DOCS / "plays.csv", "--models", "fasthnbf", "-k", "2").lower()
    assert "--output" in run("fit", "--help")
    mistake = subprocess.run([*COMMAND, "fit"], capture_output=True, text=True)
    assert mistake.returncode == 2 and "Traceback" not in mistake.stderr, mistake.stderr


def check_cluster():
    """Workers read a Parquet file, and fit what threads do."""
    csv = pandas.read_csv(DOCS / "plays.csv")
    csv.to_parquet("plays.parquet")
    run("fit", "plays.parquet", "--model", "fasthnbf", "--workers", "2", "-o", "workers.tally")
    local = tallyrec.FastHNBF().fit(csv)
    numpy.testing.assert_allclose(tallyrec.load("workers.tally").item_factors, local.item_factors, rtol=1e-3)


def check_databases(model):
    lists = model.recommend()
    with postgres.running() if postgres.PROGRAMS else nullcontext() as server:
        for address in ["shop.db", "shop.duckdb", *([server.url] if server else [])]:
            for _ in range(2):
                tallyrec.write_table(lists, address, "lists")
            assert tallyrec.read(address, value="score").n_pairs == len(lists)


def check_server(model):
    command = [*COMMAND, "serve", "shop.tally", "--port", "0", "--workers", "2", "--live"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            connection = HTTPConnection("127.0.0.1", announced_port(server.stderr), timeout=300)

            def ask(method, path, body=None, status=200):
                connection.request(
                    method,
                    path,
                    body,
                    {"Connection": "Upgrade", "Upgrade": "h2c", "Content-Type": "application/json"},
                )
                answer = connection.getresponse()
                text = answer.read().decode()
                assert answer.status == status, text
                return text

            items = json.loads(ask("POST", "/recommend", '{"user": "zed", "n": 3}'))["items"]
            assert [each["item"] for each in items] == model.recommend("zed", n=3)["item"].tolist()
            assert len(json.loads(ask("POST", "/recommend/batch", '{"users": ["ana", "bo"]}'))["lists"]) == 2
            assert "history" in ask("POST", "/recommend", '{"history": {"tea": "a"}}', status=422)
            assert "/recommend" in json.loads(ask("GET", "/openapi.json"))["paths"]
            assert "tallyrec_requests_total" in ask("GET", "/metrics")
            assert json.loads(ask("POST", "/events", '{"user": "gil", "item": "tea"}'))["added"] == 1
            assert json.loads(ask("POST", "/next", '{"user": "gil"}'))["list_id"]
            assert "Healthy" in ask("GET", "/")
        finally:
            server.terminate()


def announced_port(lines):
    for line in lines:
        print(line, end="", file=sys.stderr)
        if found := re.search(r"http://127.0.0.1:(\d+)", line):
            return int(found[1])
    sys.exit("The server did not start.")


if __name__ == "__main__":
    with TemporaryDirectory() as folder, chdir(folder):
        check_commands()
        model = tallyrec.load("shop.tally")
        check_server(model)
        check_databases(model)
        check_cluster()
