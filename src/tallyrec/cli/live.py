"""``tallyrec monitor``, and the live service of ``tallyrec demo --live``."""

import tempfile
import threading
from pathlib import Path
from typing import Annotated

import typer

import tallyrec
from tallyrec.cli.console import notice
from tallyrec.cli.output import Output, write_json

_DEMO_DAYS = 6  # of traffic, that the console has from the start
_DEMO_VISITS = 150  # on each of those days
_DEMO_PAUSE = 0.4  # seconds between later visits


def monitor(
    store: Annotated[
        str, typer.Argument(metavar="MODEL|STORE", help="A live service's model file, or its store.")
    ],
    *,
    days: Annotated[int, typer.Option(min=1, max=35, metavar="N", help="The days to show.")] = 14,
    as_json: Annotated[bool, typer.Option("--json", help="Print all the figures as JSON.")] = False,
    output: Output,
) -> None:
    """Compare a live service's lists with what people then did."""
    output.check()
    found = tallyrec.monitor(store, days=days)
    if as_json:
        write_json(found.summary())
    else:
        output.write([found.days])
        notice("\n".join(found.findings()))


def live_demo(port: int) -> None:
    """Serve a simulated shop, whose customers go on coming, from a temporary folder."""
    from tallyrec.errors import needing_extra
    from tallyrec.live.simulation import Shop
    from tallyrec.live.store import default_store

    with needing_extra("serve", "Serving"):
        import tallyrec.server.processes

    notice("Simulating a shop's last months, and its first days of live lists.")
    shop = Shop(_DEMO_DAYS)
    model = tallyrec.AutoPF(horizon=7, taste="fasthnbf").fit(
        shop.past_orders(), item_features=shop.catalogue()
    )
    with tempfile.TemporaryDirectory(prefix="tallyrec-") as folder:
        path, stopped = Path(folder, "shop.tally"), threading.Event()
        model.save(path)
        with tallyrec.Live(model, default_store(path), against="popular") as live:
            for moment in shop.moments(_DEMO_DAYS * _DEMO_VISITS):
                shop.visit(live, moment)

            def go_on() -> None:
                while not stopped.wait(_DEMO_PAUSE):
                    shop.visit(live, None)

            traffic = threading.Thread(target=go_on, daemon=True)
            traffic.start()
            try:
                tallyrec.serve(path, port=port, live=True, against="popular")
            finally:
                stopped.set()
                traffic.join()
