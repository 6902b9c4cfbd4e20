"""A small timed log of ratings, with two tastes and one item that nearly everyone dislikes."""

import numpy as np
import pandas as pd

from support.shop import START

TEAS = [f"tea{number}" for number in range(6)]
POTS = [f"pot{number}" for number in range(6)]


def reviews(low=1, high=5, top=None):
    """Even users like teas and odd ones pots. Nearly all rate the flop low, and the grump likes nothing."""
    rng = np.random.default_rng(0)
    rows = [(f"u{u}", item, high) for u in range(120) for item in rng.choice([TEAS, POTS][u % 2], 4, False)]
    rows += [(f"u{user}", "flop", low) for user in range(10, 120)]
    rows += [("grump", item, low) for item in TEAS[:3]] + [("u0", "gem", top or high)]
    log = pd.DataFrame(rows, columns=["user", "item", "rating"])
    return log.assign(time=START + pd.to_timedelta(rng.integers(60 * 24, size=len(log)), "h"))
