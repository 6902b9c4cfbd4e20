"""A live server on loopback: its rates, how soon an event shows, its memory, and what it loses in failures.

It serves AutoPF on Online Retail, and is sent that log's own baskets again under new ids of events.
"""

import argparse
import http.client
import json
import resource
import shutil
import sqlite3
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path

import numpy as np
import psycopg
from common import print_table
from serving import serving, wait_until
from timed_logs import read_log

import tallyrec
from tallyrec.query.fitted import fitted

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import postgres

LISTS_A_SECOND = {"recommend": 300, "next": 100}
N_KILLS = 20


class Sender:
    """Makes batches of events, and remembers the ids that were acknowledged."""

    def __init__(self):
        self.pairs = read_log("online-retail")[["user", "item"]].to_numpy().tolist()
        self.acknowledged = []
        self.names_rows = False  # by giving each event its id as its basket, which the store shows
        self._numbers = count()

    def batch(self, size):
        numbers = [next(self._numbers) for _ in range(size)]
        pairs = (self.pairs[number % len(self.pairs)] for number in numbers)
        events = [
            {"user": user, "item": item, "id": number}
            for number, (user, item) in zip(numbers, pairs, strict=True)
        ]
        return [event | {"basket": event["id"]} for event in events] if self.names_rows else events

    def send(self, server, events, connection=None):
        status, _ = server.ask("/events", json.dumps(events), connection)
        if status == 200 and self.names_rows:
            self.acknowledged += [event["id"] for event in events]
        return status == 200


def paced(server, rate, seconds, n_connections, ask):
    """Call ``ask`` on a fixed schedule. Returns the rate, and the 99th percentile in ms past the schedule."""
    started, numbers = time.perf_counter() + 0.1, count()

    def run(_):
        connection, delays = server.connection(), []
        while (number := next(numbers)) < rate * seconds:
            time.sleep(max(started + number / rate - time.perf_counter(), 0))
            assert ask(number, connection)
            delays.append(time.perf_counter() - started - number / rate)
        return delays

    with ThreadPoolExecutor(n_connections) as pool:
        delays = np.concatenate(list(pool.map(run, range(n_connections))))
    return len(delays) / (time.perf_counter() - started), 1000 * np.quantile(delays, 0.99)


def rates(path, sender, seconds):
    users = tallyrec.load(path).user_ids.tolist()
    for size, rate, route in ((100, 50, "recommend"), (1, 500, "recommend"), (100, 50, "next")):
        with fresh(path) as copy, serving(copy, flags=["--live", "--refit-every", "never"]) as server:

            def add(_, connection, size=size):
                return sender.send(server, sender.batch(size), connection)

            def ask(number, connection, route=route):
                return (
                    server.ask(f"/{route}?user={users[37 * number % len(users)]}", None, connection)[0] == 200
                )

            paced(server, 20, 1, 1, lambda *given: add(*given) and ask(*given))
            with ThreadPoolExecutor(2) as pool:
                events = pool.submit(paced, server, rate, seconds, 16, add)
                lists, slow = paced(server, LISTS_A_SECOND[route], seconds, 8, ask)
            yield [size, f"{size * events.result()[0]:,.0f}", f"/{route}", f"{lists:,.0f}", f"{slow:.0f}"]


def delays(path, sender):
    """Seconds until twenty new connections in a row know a new user."""
    with fresh(path) as copy, serving(copy, workers=2, flags=["--live"]) as server:
        for number in range(20):
            sender.send(server, [{"user": f"new{number}", "item": 1}])
            started = last_miss = time.perf_counter()
            n_hits = 0
            while n_hits < 20:
                is_known = server.ask(f"/recommend?user=new{number}")[0] == 200
                n_hits, last_miss = (n_hits + 1, last_miss) if is_known else (0, time.perf_counter())
            yield last_miss - started


def memory(path, sender):
    with fresh(path) as copy, serving(copy, flags=["--live"]) as server:
        connection = server.connection()
        for step in range(1, 6):
            loads = json.loads(server.ask("/health")[1])["loads"]
            for _ in range(201):
                assert sender.send(server, sender.batch(1000), connection)
            peak = server.process.memory_info().rss
            wait_until(lambda loads=loads: json.loads(server.ask("/health")[1])["loads"] > loads, 600)
            time.sleep(3)
            connection = server.connection()
            n_events = len(fitted(tallyrec.load(copy)).data.events)
            yield [
                f"{201_000 * step:,}",
                f"{n_events:,}",
                f"{peak / 1e6:.0f}",
                f"{server.process.memory_info().rss / 1e6:.0f}",
            ]


def through_failure(server, sender, unsent, fail):
    """Send while ``fail`` runs, and keep what was not acknowledged. Returns how many lists failed."""
    is_over, n_failed = threading.Event(), 0

    def send():
        with suppress(OSError, http.client.HTTPException):
            while not is_over.is_set():
                unsent[:] = unsent or [sender.batch(20)]
                if sender.send(server, unsent[0]):
                    unsent.clear()

    with ThreadPoolExecutor(2) as pool:
        sending, failing = pool.submit(send), pool.submit(fail)
        with suppress(OSError, http.client.HTTPException):
            while not failing.done():
                n_failed += server.ask("/recommend?user=1")[0] != 200
        failing.result()
        is_over.set()
        sending.result()
    return n_failed


def failures(path, sender):
    rng, unsent, sender.names_rows = np.random.default_rng(0), [], True

    def row(name, connection, n_failed):
        with closing(connection):
            stored = [int(id_) for (id_,) in connection.execute("SELECT basket FROM tallyrec_events")]
        sent, sender.acknowledged = set(sender.acknowledged), []
        unsent.clear()
        return [name, f"{len(sent):,}", len(sent - set(stored)), len(stored) - len(set(stored)), n_failed]

    def outage(begin, end):
        for step in (begin, end, lambda: None):
            time.sleep(2)
            step()

    flags = ["--live", "--refit-every", "never"]
    with fresh(path) as copy:
        for _ in range(N_KILLS):
            with serving(copy, flags=flags) as server:
                through_failure(
                    server,
                    sender,
                    unsent,
                    lambda: time.sleep(rng.uniform(0.05, 0.5)) or server.process.kill(),
                )
        yield row(f"`kill -9`, {N_KILLS} times", sqlite3.connect(f"{copy}.live.db"), "")
    with fresh(path) as copy, serving(copy, flags=flags) as server:

        def limit(size):
            return lambda: server.process.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

        n_failed = through_failure(
            server, sender, unsent, lambda: outage(limit(1), limit(resource.RLIM_INFINITY))
        )
        yield row("No file may grow for 2 s", sqlite3.connect(f"{copy}.live.db"), n_failed)
    with (
        postgres.running() as database,
        fresh(path) as copy,
        serving(copy, flags=[*flags, "--store", database.url]) as server,
    ):
        n_failed = through_failure(server, sender, unsent, lambda: outage(database.stop, database.start))
        yield row("PostgreSQL crashes, and is back after 2 s", psycopg.connect(database.url), n_failed)
    sender.names_rows = False


@contextmanager
def fresh(path):
    with tempfile.TemporaryDirectory() as folder:
        yield shutil.copy(path, folder)


def main():
    parts = ["rates", "delays", "failures", "memory"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seconds", type=int, default=20, help="of each load")
    parser.add_argument("--model", type=Path, help="keep the model here, and use it if it exists")
    options, sender = parser.parse_args(), Sender()
    with tempfile.TemporaryDirectory() as folder:
        path = options.model or Path(folder, "retail.tally")
        if not path.exists():
            tallyrec.AutoPF(horizon=28).fit(read_log("online-retail")).save(path)
        if "rates" in options.parts:
            header = ["Batch", "Events a second", "Route", "Lists a second", "99th percentile, ms"]
            print_table(header, rates(path, sender, options.seconds))
        if "delays" in options.parts:
            print(f"With two workers, the slowest of 20 events showed in {max(delays(path, sender)):.2f} s.")
        if "failures" in options.parts:
            print_table(
                ["Failure", "Acknowledged", "Lost", "Doubled", "Failed lists"], failures(path, sender)
            )
        if "memory" in options.parts:
            print_table(
                ["Events sent", "Events in the model", "MB before its refit", "MB after"],
                memory(path, sender),
            )


if __name__ == "__main__":
    main()
