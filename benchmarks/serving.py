"""``tallyrec serve`` on loopback: its rates, its replacement of models and workers, and large requests."""

import argparse
import http.client
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import pandas as pd
import psutil
from common import data_file, print_table
from timed_logs import _read_online_retail

import tallyrec

N_CONNECTIONS = 16
MIN_RATE = 1000
MAX_SLOW_MS = 25
MIN_RULES_SHARE = 0.7
MAX_HOLD_UP_MS = 100
MAX_EXTRA_MB = 500

SCRIPT = """
requests = {}
init = function()
  for line in io.lines("%s") do
    local path, body = line:match("(%%S+) ?(.*)")
    local headers = {["Content-Type"] = "application/json"}
    table.insert(requests, body == "" and wrk.format("GET", path) or wrk.format("POST", path, headers, body))
  end
end
request = function() return requests[math.random(#requests)] end
done = function(run, latency)
  local failed = 0
  for _, count in pairs(run.errors) do failed = failed + count end
  print(run.requests / run.duration * 1e6, latency:percentile(99) / 1e3, failed)
end
"""


class Server:
    """A running ``tallyrec serve``."""

    def __init__(self, process, port):
        self.process = psutil.Process(process.pid)
        self.port = port

    def connection(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)

    def ask(self, path, body=None, connection=None):
        """The status and the bytes of an answer."""
        connection = connection or self.connection()
        connection.request(
            "GET" if body is None else "POST", path, body, {"Content-Type": "application/json"}
        )
        answer = connection.getresponse()
        return answer.status, answer.read()

    def load(self, requests, seconds):
        """Requests a second, the 99th percentile in ms, and errors. A request is a path and any body."""
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "requests").write_text("\n".join(requests))
            (script := Path(folder, "load.lua")).write_text(SCRIPT % Path(folder, "requests"))
            address = f"http://127.0.0.1:{self.port}"
            command = ["wrk", "-t1", f"-c{N_CONNECTIONS}", f"-d{seconds}s", "--timeout", "30s"]
            command += ["-s", script, address]
            rate, slow, errors = map(float, subprocess.check_output(command, text=True).split()[-3:])
        return rate, slow, int(errors)

    def workers(self):
        """The processes that have loaded the model and listen."""
        return [each for each in self.process.children() if _listens_with_a_model(each)]


def _listens_with_a_model(process):
    try:
        descriptors = [path.readlink().name for path in Path(f"/proc/{process.pid}/fd").iterdir()]
    except OSError:
        return False
    return any(name.startswith("counter_") for name in descriptors)  # its metrics, which it opens last


@contextmanager
def serving(path, workers=1, source=None, flags=()):
    """A server of this checkout, or of the version that the PYTHONPATH ``source`` leads to."""
    command = [sys.executable, "-m", "tallyrec", "serve", path, "--port", "0", *flags]
    command += ["--workers", str(workers)] if workers > 1 else []
    environment = os.environ | {"TALLYREC_TOKEN": ""} | ({"PYTHONPATH": source} if source else {})
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            port = next(
                found[1] for line in process.stderr if (found := re.search(r"http://\S+:(\d+)", line))
            )
            threading.Thread(target=process.stderr.read, daemon=True).start()
            server = Server(process, int(port))
            wait_until(lambda: workers == 1 or len(server.workers()) == workers)
            server.ask("/health")
            yield server
        finally:
            process.terminate()
            process.wait()


def wait_until(condition, seconds=120):
    started = time.perf_counter()
    while not condition():
        if time.perf_counter() - started > seconds:
            raise SystemExit(f"The server was not ready after {seconds} s.")
        time.sleep(0.05)
    return time.perf_counter() - started


def verdict(target, is_met):
    return f"{target}: {'met' if is_met else 'MISSED'}"


def retail_items():
    """The products have only a description, so its first word stands for a brand and its last for a kind."""
    products = pd.read_csv(data_file("online-retail/products.csv"), dtype={"StockCode": str}).dropna()
    words = products["Description"].str.split()
    return pd.DataFrame({"item": products["StockCode"], "brand": words.str[0], "kind": words.str[-1]})


def save_models(folder):
    """Fit the models that the folder lacks."""
    fits = {
        "fasthnbf": lambda: tallyrec.FastHNBF().fit(tallyrec.load_dataset("lastfm-2k")),
        "auto": lambda: tallyrec.AutoPF().fit(_read_online_retail(), item_features=retail_items()),
        "million": lambda: tallyrec.HPF(max_epochs=2).fit(_million_users()),
    }
    for name, fit in fits.items():
        if not (folder / f"{name}.tally").exists():
            fit().save(folder / f"{name}.tally")
    auto = tallyrec.load(folder / "auto.tally")
    auto.updated(item_features=retail_items().assign(brand="same")).save(folder / "auto-2.tally")


def _million_users():
    """Simulated: only its size matters."""
    users = np.arange(1_000_000).repeat(3)
    return pd.DataFrame({"user": users, "item": np.random.default_rng(0).integers(5000, size=len(users))})


def plain_requests(path):
    return [f"/recommend?{urlencode({'user': user})}" for user in tallyrec.load(path).user_ids]


def retail_rules():
    items = retail_items()
    kinds = items["kind"].value_counts().index[:5].tolist()
    boosted = items["item"][items["kind"] == kinds[0]][:3]
    return {"where": {"kind": kinds}, "at_most": {"brand": 2}, "boost": dict.fromkeys(boosted, 1.5)}


def merchandising():
    items = retail_items()
    kinds, brands = (items[name].value_counts().index[:2].tolist() for name in ("kind", "brand"))
    return {
        "where": {"kind": {"not": kinds}},
        "boost": {"brand": {brands[0]: 1.5}},
        "at_least": {"brand": {brands[1]: 2}},
        "offset": 10,
    }


def rates(folder, seconds, baseline):
    rows = []

    def measure(server, name, requests):
        duration = max(1, seconds // 3)
        before = sum(server.process.cpu_times())
        rate, slow, errors = server.load(requests, duration)
        cpu_ms = 1000 * (sum(server.process.cpu_times()) - before) / (rate * duration)
        rows.append([name, f"{rate:,.0f}", f"{slow:.1f}", f"{cpu_ms:.2f}", errors, ""])
        return rate, slow

    requests = plain_requests(folder / "fasthnbf.tally")
    if baseline:
        with serving(folder / "fasthnbf.tally", source=baseline) as server:
            baseline_rate, _ = measure(server, "FastHNBF, served by the baseline", requests)
    with serving(folder / "fasthnbf.tally") as server:
        rate, _ = measure(server, "FastHNBF", requests)
        if baseline:
            rows[-1][-1] = verdict("No slower than the baseline", rate >= baseline_rate)

    model = tallyrec.load(folder / "auto.tally")
    users = model.user_ids.tolist()
    visits = np.random.default_rng(0).choice(model.item_ids, (len(users), 3)).tolist()
    rules = {
        "a filter, a cap and a boost": retail_rules(),
        "`not`, a boost by column, `at_least` and a second page": merchandising(),
    }
    with serving(folder / "auto.tally") as server:
        rate, slow = measure(server, "AutoPF", plain_requests(folder / "auto.tally"))
        rows[-1][-1] = verdict(
            f"Over {MIN_RATE:,}, under {MAX_SLOW_MS} ms", rate > MIN_RATE and slow < MAX_SLOW_MS
        )
        for name, more in rules.items():
            requests = [f"/recommend {json.dumps({'user': user} | more)}" for user in users]
            share = measure(server, f"AutoPF with {name}", requests)[0] / rate
            rows[-1][-1] = verdict(f"{share:.0%} of the plain rate", share >= MIN_RULES_SHARE)
        bodies = [{"user": user, "visit": visit} for user, visit in zip(users, visits, strict=True)]
        measure(server, "AutoPF with a visit of three items", [f"/recommend {json.dumps(b)}" for b in bodies])
    header = ["One process", "Requests a second", "99th percentile, ms", "CPU, ms a request"]
    print_table([*header, "Errors", "Target"], rows)


def by_rename(source, path):
    shutil.copyfile(source, path.with_suffix(".new"))
    path.with_suffix(".new").replace(path)


def replacements(folder, seconds, baseline):
    rows = []
    path = folder / "served.tally"
    requests = plain_requests(folder / "auto.tally")
    for workers in (1, 2):
        shutil.copyfile(folder / "auto.tally", path)
        sources = cycle([folder / "auto-2.tally", folder / "auto.tally"])
        with serving(path, workers) as server, ThreadPoolExecutor(1) as pool:
            for way, replace in (("Renamed", by_rename), ("Overwritten", shutil.copyfile)):
                running = pool.submit(server.load, requests, seconds)
                fingerprints = []
                while not running.done():
                    replace(next(sources), path)
                    time.sleep(1)
                    fingerprints.append(json.loads(server.ask("/health")[1])["fingerprint"])
                n_changes = int(np.count_nonzero(np.array(fingerprints[1:]) != fingerprints[:-1]))
                rate, slow, errors = running.result()
                target = verdict("No error", errors == 0 and n_changes > 0)
                peak = max(map(peak_megabytes, server.workers() or [server.process]))
                figures = [f"{rate:,.0f}", f"{slow:.1f}", f"{peak:.0f}", errors]
                rows.append([way, workers, n_changes, *figures, target])
            if workers > 1:
                killed = server.workers()[0]
                killed.kill()
                waited = wait_until(lambda gone=killed: len(set(server.workers()) - {gone}) == 2)
    header = ["The file, each second", "Workers", "Changes seen", "Requests a second", "99th percentile, ms"]
    print_table([*header, "A worker's peak, MB", "Errors", "Target"], rows)
    print(f"A killed worker was replaced in {waited:.1f} s.\n")


def large_requests(model):
    """The largest of each kind that the limits allow, and two that they refuse."""
    users = model.user_ids[:200_000].tolist()
    items = model.item_ids.tolist()
    many = list(islice(cycle(users), 10_000))
    events = [{"item": item, "time": 1.3e9 + at} for at, item in enumerate(islice(cycle(items), 50_000))]
    rules = {"allow": items, "deny": dict.fromkeys(map(str, many), items[:30])}
    return {
        "Batch of 100 lists of 10,000": ("/recommend/batch", {"users": many[:100], "n": 10_000}),
        "Batch of 10,000 lists of 100, with rules": ("/recommend/batch", {"users": many, "n": 100} | rules),
        "Audience of 10,000": ("/audience", {"item": items[0], "n": 10_000}),
        "10,000 predictions": ("/predict", {"users": many, "items": items[:1]}),
        "History of 50,000 events": ("/recommend", {"history": events}),
        "Visit of 50,000 events": ("/recommend", {"user": users[0], "visit": events}),
        "Explanation of 50,000 events": ("/explain", {"history": events, "item": items[0]}),
        "4 MB of ids to deny": ("/recommend", {"user": users[0], "deny": [f"{n:x}" for n in range(520_000)]}),
        "1.3 million empty lists": ("/recommend", {"user": users[0], "deny": [[]] * 1_300_000}),
        "An id of 40,000 accents": ("/recommend", {"user": "a" + "\u0301" * 20_000 + "\u0316" * 20_000}),
    }


def peak_megabytes(process):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024 / 1e6


def hold_up_rows(folder):
    """One client sends small requests without a pause, while another sends a large one."""
    for name, file in (("AutoPF", "auto.tally"), ("HPF, a million users", "million.tally")):
        model = tallyrec.load(folder / file)
        small = f"/recommend?user={model.user_ids[0]}"
        size = (folder / file).stat().st_size / 1e6
        with serving(folder / file) as server, ThreadPoolExecutor(1) as pool:
            connection = server.connection()
            for kind, (route, body) in large_requests(model).items():
                content = json.dumps(body, separators=(",", ":")).encode()
                started = time.perf_counter()
                running = pool.submit(server.ask, route, content)
                waits = []
                while not (waits and running.done()):
                    sent = time.perf_counter()
                    assert server.ask(small, connection=connection)[0] == 200
                    waits.append(1000 * (time.perf_counter() - sent))
                took = time.perf_counter() - started
                extra = peak_megabytes(server.process) - size
                targets = [verdict(f"{MAX_EXTRA_MB} MB", extra < MAX_EXTRA_MB)]
                if kind.startswith(("Batch", "Audience")):
                    targets.append(verdict(f"{MAX_HOLD_UP_MS} ms", max(waits) < MAX_HOLD_UP_MS))
                figures = [running.result()[0], f"{took:.2f}", f"{max(waits):.0f}", f"{extra:.0f}"]
                yield [name, kind, *figures, ", ".join(targets)]


def hold_ups(folder, seconds, baseline):
    header = ["Model", "Request", "Status", "Seconds", "Slowest small request, ms"]
    print_table([*header, "Peak so far past the file's size, MB", "Targets"], hold_up_rows(folder))


PARTS = {"rates": rates, "replacements": replacements, "hold-ups": hold_ups}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument(
        "--seconds", type=int, default=30, help="of load for each replacement; rates take a third"
    )
    parser.add_argument("--baseline", help="the PYTHONPATH of another version, to serve FastHNBF too")
    parser.add_argument("--models", type=Path, help="a folder that keeps the fitted models between runs")
    options = parser.parse_args()
    if shutil.which("wrk") is None:
        parser.error("wrk is not installed.")
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.models or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        save_models(folder)
        for part in options.parts:
            PARTS[part](folder, options.seconds, options.baseline)
