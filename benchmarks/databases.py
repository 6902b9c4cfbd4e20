"""Reading simulated orders from a PostgreSQL server on loopback, beside psql's export of them."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import psycopg
from common import measured, print_table, timed

import tallyrec

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from support import postgres

N_ROWS = 2_000_000
N_RUNS = 5
ORDERS = f"""
CREATE TABLE orders AS SELECT
    (random() * 100000)::int AS customer_id, 'sku-' || (random() ^ 3 * 20000)::int AS sku,
    1 + (random() * 3)::int AS quantity, timestamp '2024-01-01' + random() * interval '300 days' AS created_at
FROM generate_series(1, {N_ROWS})
"""

if __name__ == "__main__":
    with postgres.running() as server, tempfile.TemporaryDirectory() as folder:
        with psycopg.connect(server.url, autocommit=True) as connection:
            connection.execute(ORDERS)
            connection.execute("VACUUM orders")
        file = Path(folder, "orders.csv")
        export = [postgres.PROGRAMS / "psql", "-q", server.url, "-c", rf"\copy orders to '{file}' csv header"]
        code = "import sys, tallyrec; tallyrec.read(sys.argv[1])"
        subprocess.run(export, check=True)
        rows = [
            [name, *measured("-c", code, source)[:2]]
            for name, source in (("PostgreSQL", server.url), ("psql's CSV file", file))
        ]
        works = [lambda: subprocess.run(export, check=True), lambda: tallyrec.read(server.url)]
        psql, ours = np.median([[timed(work)[0] for work in works] for _ in range(N_RUNS)], axis=0)
    print(
        f"psql takes {psql:.2f} s, and tallyrec.read {ours:.2f} s, which is {ours / psql:.2f} times that.\n"
    )
    header = ["A new process that reads", "Seconds", "Peak GB"]
    print_table(header, ([name, f"{seconds:.2f}", f"{peak:.2f}"] for name, seconds, peak in rows))
