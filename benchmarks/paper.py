"""A page that reproduces Kuo and Chen's table, and Todeschini and Caron's power law on simulated data."""

import argparse
import html
import logging
from pathlib import Path

import numpy as np
import paper_table
from scipy.special import gammaln
from threadpoolctl import threadpool_limits

import tallyrec
from tallyrec.models import figures

SIGMAS = {0.2: figures.BLUE, 0.5: figures.ORANGE, 0.8: "#3d8b57"}
N_USERS = 20_000
N_FITS, N_FITTED_USERS = 3, 500
WORLD = {"n_factors": 3, "alpha": 40, "lam": 1, "a": 1, "b": 20}
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
img { width: 100% }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: 0.2rem 0.6rem; text-align: right; border-bottom: 1px solid #ddd }
td { white-space: nowrap }
th:first-child, td:first-child { text-align: left }
"""


def tag(name, text):
    return f"<{name}>{html.escape(str(text))}</{name}>"


def table(header, rows):
    lines = ["".join(tag("th", cell) for cell in header)]
    lines += ["".join(tag("td", cell) for cell in row) for row in rows]
    return "<table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>"


def picture(figure, description):
    source, _ = figures.image(figure, description)
    return f'<img src="{source}" alt="{html.escape(description)}">'


def recall_plot(name, rows):
    """Each model's recall beside the published one."""
    figure, (panel,) = figures.panels(1)
    labels = [row[0] for row in rows]
    column = 1 + paper_table.COLUMNS.index("Recall@5")
    published = [paper_table.PUBLISHED[name].get(label, [np.nan] * 3)[1] for label in labels]
    places = np.arange(len(rows))
    panel.bar(places, [float(row[column].split()[0]) for row in rows], 0.6, color=figures.BLUE, label="Here")
    panel.hlines(published, places - 0.38, places + 0.38, figures.ORANGE, linewidth=2.5, label="Published")
    panel.set_xticks(places, [label.replace(", ", ",\n") for label in labels])
    panel.set(ylabel="Recall@5, %")
    figure.legend(frameon=False, loc="outside upper center", ncols=2)
    return picture(figure, f"Recall on {name}")


def data_set_section(name, options):
    yield tag("h3", name)
    try:
        tallyrec.load_dataset(name)
    except tallyrec.DataError as error:
        print(f"Left out: {error}", flush=True)
        yield tag("p", f"Left out. {error}")
        return
    rows = []
    for label in options.models:
        print(f"Fitting {label} to {name}", flush=True)
        rows.append(paper_table.row(name, label, options))
    yield recall_plot(name, rows)
    yield table(["Model", *paper_table.COLUMNS], rows)


def limit_shares(sigma, degrees):
    """The share of the items that have each degree, as the users grow many."""
    return sigma * np.exp(gammaln(degrees - sigma) - gammaln(1 - sigma) - gammaln(degrees + 1))


def power_law_plot(worlds):
    figure, (by_degree, by_users) = figures.panels(2)
    edges = 2 ** np.arange(11)
    centres = np.sqrt(edges[:-1] * (edges[1:] - 1))
    n_users = np.geomspace(10, N_USERS, 20).astype(int)
    for sigma, matrix in worlds.items():
        colour, degrees = SIGMAS[sigma], np.diff(matrix.tocsc().indptr)
        shares = np.histogram(degrees, edges - 0.5)[0] / len(degrees) / np.diff(edges)
        limits = np.add.reduceat(limit_shares(sigma, np.arange(1, edges[-1])), edges[:-1] - 1) / np.diff(
            edges
        )
        by_degree.plot(centres, shares, "o", color=colour, label=f"σ = {sigma}")  # noqa: RUF001
        by_degree.plot(centres, limits, color=colour)
        n_items = np.array([len(np.unique(matrix[:count].indices)) for count in n_users])
        by_users.plot(n_users, n_items, "o", color=colour, markersize=4)
        by_users.plot(n_users, n_items[-1] * (n_users / N_USERS) ** sigma, color=colour)
    by_degree.set(xscale="log", yscale="log", xlabel="Users of an item", ylabel="Share of the items")
    by_users.set(xscale="log", yscale="log", xlabel="Users", ylabel="Items that they have")
    figure.legend(frameon=False, loc="outside upper center", ncols=len(worlds))
    return picture(figure, "Item degrees and the catalogue's growth, beside their power laws")


def recovery_plot():
    figure, (panel,) = figures.panels(1)
    for sigma, colour in SIGMAS.items():
        for seed in range(N_FITS):
            data = tallyrec.simulate_powerlaw(N_FITTED_USERS, sigma=sigma, seed=seed, **WORLD)
            draws = tallyrec.PowerLawMF(WORLD["n_factors"], n_chains=2).fit(data).posterior["sigma"]
            panel.hist(draws.ravel(), 20, density=True, color=colour, alpha=0.3)
        panel.axvline(sigma, color=colour)
    panel.set(xlim=(0, 1), xlabel="sigma", ylabel="Posterior density")
    return picture(figure, "The posterior of sigma beside its true value")


def page(options):
    yield f'<!doctype html><html lang="en"><meta charset="utf-8"><style>{STYLE}</style>'
    yield tag("title", "The two publications, reproduced")
    yield tag("h1", "The two publications, reproduced")
    yield tag("h2", "Kuo and Chen's table")
    yield tag(
        "p",
        f"Table 4 of their paper on HNBF (AAAI 2021), with {paper_table.N_FACTORS} factors and "
        f"{paper_table.HELD_OUT:.0%} of the pairs held out at random. Figures are in per cent, and the "
        "published ones are precision / recall / nDCG. The authors' splits are not public, so compare "
        "recall.",
    )
    for name in options.data:
        yield from data_set_section(name, options)

    print("Simulating the power law", flush=True)
    worlds = {sigma: tallyrec.simulate_powerlaw(N_USERS, sigma=sigma, **WORLD).to_scipy() for sigma in SIGMAS}
    yield tag("h2", "Todeschini and Caron's power law")
    yield tag(
        "p",
        f"The dots are exact draws of {N_USERS:,} users from their model. The lines are its limits as the "
        "users grow many: item degrees follow a power law of exponent 1 + sigma, and the catalogue grows "
        "like the users to the power sigma.",
    )
    yield power_law_plot(worlds)
    yield tag(
        "p", f"PowerLawMF's posteriors, from {N_FITS} draws of {N_FITTED_USERS} users at each line's sigma."
    )
    yield recovery_plot()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("paper.html"))
    options = paper_table.parsed_options(parser, n_splits=1)
    if not options.output.absolute().parent.is_dir():
        parser.error(f"There is no folder {options.output.parent}.")
    logging.getLogger("tallyrec").setLevel(logging.ERROR)
    with threadpool_limits(1, "blas"):
        options.output.write_text("\n".join(page(options)), encoding="utf-8")
    print(f"Wrote {options.output}")


if __name__ == "__main__":
    main()
