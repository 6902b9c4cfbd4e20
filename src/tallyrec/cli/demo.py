"""``tallyrec demo``"""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

import tallyrec
from tallyrec.cli.console import draw_table, standard_output
from tallyrec.cli.evaluate import side_by_side
from tallyrec.cli.fit import fit_and_report
from tallyrec.cli.live import live_demo
from tallyrec.models.registry import model_class

if TYPE_CHECKING:
    from tallyrec.evaluation.pooling import Pooled
    from tallyrec.evaluation.rankers import Ranker
    from tallyrec.models.base import AnyModel

_HORIZON = 14  # days
_N_FOLDS = 2
_LIST_LENGTH = 10
_N_SHOWN = 5
_NEXT_STEPS = """Next, try a log of your own, with a user, an item and a time in each row:
  tallyrec backtest orders.csv
  tallyrec fit orders.csv -o shop.tally
  tallyrec recommend shop.tally USER
  tallyrec together shop.tally ITEM
If it has no times, start with: tallyrec evaluate plays.csv"""


def demo(
    live: Annotated[
        bool, typer.Option("--live", help="Serve a simulated shop and its console instead.")
    ] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="The port for --live.")] = 8000,
) -> None:
    """See tallyrec at work on a simulated listening log. Needs no network."""
    from tallyrec.evaluation.simulation import timed_listening_log

    if live:
        live_demo(port)
        return
    log = timed_listening_log()
    _show(_introduce(log))
    listener = _typical_listener(log)
    _show_backtest(log)
    _show_prediction(log, listener)
    _show_taste(log, listener)
    _show_pages()
    _show(f"\n{_NEXT_STEPS}")


def _show_backtest(log: "tallyrec.Interactions") -> None:
    """The models and the baselines on the log's last windows, with a verdict on AutoPF."""
    from tallyrec.evaluation.contest import Contest

    _show(
        f"\n1. A backtest: fit on the past, and score lists on the next {_HORIZON} days, at {_N_FOLDS} cuts."
    )
    _show("Here AutoPF takes its taste from FastHNBF, so their difference is what trend and habit add.")
    models = {"AutoPF": _auto_model(), "FastHNBF": model_class("fasthnbf")()}
    contest = Contest(models, _HORIZON, _LIST_LENGTH, progress=sys.stderr.isatty())
    pooled = [each for each in contest.findings(log, _N_FOLDS, seed=0).targets if each.target != "next"]
    _show(
        f"\nnDCG@{_LIST_LENGTH} on new bands, on repeats and on all (higher is better):",
        _ndcg_by_target(pooled),
    )
    _show("")
    for each in pooled:
        _show(each.verdict("AutoPF", models))


def _show_prediction(log: "tallyrec.Interactions", listener: int) -> None:
    """One listener's past, and AutoPF's lists beside what the listener went on to play."""

    _show(f"\n2. One listener of median activity, with the log's last {_HORIZON} days held back.")
    past, future = tallyrec.split(log, by="time", horizon=_HORIZON, repeats=True)
    model = _auto_model()
    fit_and_report(model, past)
    _show(f"\nListener {listener} played these most:", _most_played(past, listener))
    again = model.recommend(listener, n=_N_SHOWN, only_seen=True)
    _show("\nAutoPF expects them to go back to:", _marked(again, listener, future, "they did"))
    new = model.recommend(listener, n=_N_SHOWN)
    _show("\nAnd to try:", _marked(new, listener, future, "they did"))


def _show_taste(log: "tallyrec.Interactions", listener: int) -> None:
    """The models of taste alone, on a random split that ignores the times."""
    from tallyrec.evaluation.accuracy import judge
    from tallyrec.evaluation.holdout import line_up
    from tallyrec.evaluation.rankers import Popularity

    _show("\n3. Taste alone, as for a log without times. A fifth of the pairs are held out at random.")
    train, test = tallyrec.split(log, test=0.2, seed=0)
    models: dict[str, AnyModel] = {"FastHNBF": model_class("fasthnbf")(), "HPF": model_class("hpf")()}
    for model in models.values():
        fit_and_report(model, train)
    ranking = models["FastHNBF"].recommend(listener, n=_N_SHOWN)
    _show("\nFastHNBF recommends:", _marked(ranking, listener, test, "a held-out band of theirs"))

    hold_out = line_up(train, test)
    rankers: dict[str, Ranker | AnyModel] = {**models, "popularity": Popularity(train)}
    results = {name: judge(ranker, hold_out, [_LIST_LENGTH]).overall for name, ranker in rankers.items()}
    _show("\nAccuracy on the held-out pairs of all listeners:", side_by_side(results))


def _show_pages() -> None:
    """What a site asks, answered by one fit to a shop's orders."""
    from tallyrec.evaluation.simulation import shop_orders

    _show("\n4. A site's pages, from one fit to the orders of a simulated shop.")
    model = _auto_model()
    fit_and_report(model, shop_orders())
    pages = {
        "The home page of customer 0": model.recommend_next(0, n=3),
        "The product page of the teapot": model.together("teapot", n=3),
        "Customer 0's cart, with a trowel in it": model.recommend_next(0, n=3, visit=["trowel"]),
        "A stranger's cart, with nappies in it": model.recommend_next(visit=["nappies"], n=3),
    }
    for title, table in pages.items():
        shown = [name for name in ("probability", "baskets", "lift") if name in table]
        columns = {
            name: table[name] if name == "baskets" else table[name].astype(float).round(2) for name in shown
        }
        _show(f"\n{title}:", tallyrec.Table({"rank": table["rank"], "product": table["item"], **columns}))


def _auto_model() -> "AnyModel":
    """AutoPF over the quickest taste model."""
    return model_class("auto")().set_params(horizon=_HORIZON, taste="fasthnbf")


def _show(text: str, table: "tallyrec.Table | None" = None) -> None:
    """Print some text, and a table under it."""
    with standard_output() as stream:
        print(text, file=stream)
        if table is not None:
            draw_table(table, stream)


def _introduce(log: "tallyrec.Interactions") -> str:
    """The opening lines, which say that the log is simulated and what it holds."""
    summary = log.summary()
    return (
        f"This listening log is simulated, and its bands are invented: {log.n_users:,} listeners, "
        f"{log.n_items:,} bands, {log.n_pairs:,} pairs.\n"
        "Bands rise and fade with their records, and listeners go back to what they played lately.\n"
        f"Its play counts are overdispersed, as real ones are: the median is {summary['median_count']:,} "
        f"and the largest {summary['max_count']:,}."
    )


def _typical_listener(log: "tallyrec.Interactions") -> int:
    """The id of the user of median activity, however well or badly the models serve them."""
    return int(log.users.ids[log.pairs.user_degrees().argsort(kind="stable")[log.n_users // 2]])


def _ndcg_by_target(pooled: "list[Pooled]") -> "tallyrec.Table":
    """A row for each ranker, best first on the first target, and a column for each target."""
    blocks = [each.columns() for each in pooled]
    labels = blocks[0]["model"]
    columns = {"model": labels}
    for block in blocks:
        rows = [block["model"].tolist().index(label) for label in labels]
        columns[str(block["target"][0])] = block["ndcg"][rows].round(3)
    return tallyrec.Table(columns)


def _most_played(log: "tallyrec.Interactions", listener: int) -> "tallyrec.Table":
    """The bands that the user with this id played most."""
    assert log.names is not None
    history = log.pairs.take(log.users.indices([listener]))
    top = (-history.values).argsort(kind="stable")[:_N_SHOWN]
    return tallyrec.Table({"band": log.names[history.indices[top]], "plays": history.values[top].astype(int)})


def _marked(
    ranking: "tallyrec.Table", listener: int, test: "tallyrec.Interactions", heading: str
) -> "tallyrec.Table":
    """A list for the user with this id, with the bands among their test pairs marked under ``heading``."""
    import numpy as np

    is_theirs = test.users.ids[test.pairs.pair_users()] == listener
    held_out = test.items.ids[test.pairs.indices[is_theirs]]
    columns = {"rank": ranking["rank"], "band": ranking["name"]}
    if "probability" in ranking:
        columns["probability"] = ranking["probability"].astype(float).round(2)
    return tallyrec.Table({**columns, heading: np.where(np.isin(ranking["item"], held_out), "yes", "")})
