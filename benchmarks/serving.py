"""``tallyrec serve`` with FastHNBF on Last.fm 2K, under wrk on loopback, beside its own /health route."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from common import print_table

import tallyrec

SCRIPT = """
users = {%s}
request = function() return wrk.format("GET", "%s?user=" .. users[math.random(#users)]) end
done = function(run, latency)
  local failed = 0
  for _, count in pairs(run.errors) do failed = failed + count end
  print(run.requests / run.duration * 1e6, latency:percentile(99) / 1e3, failed)
end
"""


def load(address, script, users, route, n_connections, seconds):
    script.write_text(SCRIPT % (",".join(f'"{user}"' for user in users), route))
    command = ["wrk", "-t1", f"-c{n_connections}", f"-d{seconds}s", "-s", script, address]
    rate, slow, errors = map(float, subprocess.check_output(command, text=True).split()[-3:])
    return [route, n_connections, seconds, f"{rate:,.0f}", f"{slow:.1f}", int(errors)]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        model = tallyrec.FastHNBF().fit(tallyrec.load_dataset("lastfm-2k"))
        model.save(path := Path(folder, "model.tally"))
        command = [sys.executable, "-m", "tallyrec", "serve", path, "--port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                address = next(
                    found[0] for line in server.stderr if (found := re.search(r"http://\S+\d", line))
                )
                loads = [("/recommend", 16, 30), ("/health", 16, 5)]
                rows = [load(address, Path(folder, "load.lua"), model.user_ids, *each) for each in loads]
            finally:
                server.terminate()
    print_table(["Route", "Connections", "Seconds", "Requests a second", "p99, ms", "Errors"], rows)
