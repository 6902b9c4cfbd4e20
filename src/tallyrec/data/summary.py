"""A data set's figures as plain values."""

from datetime import UTC, datetime, timedelta

import numpy as np

from tallyrec.data.pairs import Pairs


def summary_of_counts(pairs: Pairs) -> dict[str, object]:
    """The figures that every data set has."""
    values = pairs.values if pairs.n_pairs else np.zeros(1, np.float32)
    total = float(values.sum(dtype=np.float64))
    mean = total / len(values)
    variance = float(np.einsum("i,i->", values, values, dtype=np.float64)) / len(values) - mean**2
    return {
        "users": pairs.n_users,
        "items": pairs.n_items,
        "pairs": pairs.n_pairs,
        "total": _rounded(total),
        "density": pairs.n_pairs / max(pairs.n_users * pairs.n_items, 1),
        "overdispersion": max(variance, 0.0) / mean if mean else 0.0,
        "mean_count": mean,
        "median_count": _rounded(float(np.median(values))),
        "max_count": _rounded(float(values.max())),
    }


def iso_time(seconds: float) -> str:
    """Seconds since 1970 in ISO 8601."""
    clipped = min(max(float(seconds), -6.2e10), 2.5e11)  # the years that datetime holds
    return (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=clipped)).isoformat(timespec="seconds")


def _rounded(count: float) -> int | float:
    """A count to the precision that float32 gave it."""
    if count == int(count):
        return int(count)
    return float(f"{count:.7g}" if count < 1e6 else f"{count:.1f}")
