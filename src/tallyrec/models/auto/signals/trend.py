"""Trend: an item's popularity, its bursts, and whether people take it again."""

import numpy as np

from tallyrec.models.auto.kernels.occasions import DEGREE, OCCASIONS, RECENT_OCCASIONS
from tallyrec.models.auto.popularity import PRIOR_OCCASIONS
from tallyrec.models.auto.signal import Feature, Signal

# The next share has learned from many windows how far to trust a burst, and one window must not undo that.
_FIRM = 1000


class Trend(Signal):
    """Every feature is a logarithm. A burst is a decayed count over what popularity predicts for it."""

    name = "trend"
    ITEM_FEATURES = (
        Feature("next share", ranking=0.9, cold_start=1.0, interacts=True, firmness=100),
        Feature("popularity", ranking=-0.4, firmness=3),
        *(Feature(f"burst, half-life {each}", firmness=_FIRM) for each in ("1/16", "1/4", "1", "4")),
        Feature("rate of being taken again", repeats=0.4),
        Feature("recent occasions", firmness=_FIRM),
    )

    def item_features(self) -> np.ndarray:
        popularity = self.snapshot.popularity
        degrees, occasions, recent = (
            popularity.counts[:, kind] for kind in (DEGREE, OCCASIONS, RECENT_OCCASIONS)
        )
        expected = popularity.all_time_shares[:, None] * popularity.decayed_counts.sum(axis=0)
        usual_repeats = occasions.sum() / max(degrees.sum(), 1) - 1
        repeats = (occasions - degrees + PRIOR_OCCASIONS * usual_repeats) / (degrees + PRIOR_OCCASIONS)
        ratios = [
            popularity.n_old * popularity.all_time_shares,
            (popularity.decayed_counts + 1) / (expected + 1),
            (repeats + 0.05) / (usual_repeats + 0.05),
            (recent + 1) / (occasions * (recent.sum() / max(occasions.sum(), 1)) + 1),
        ]
        logarithms = popularity.log_of_every_item(np.column_stack(ratios)).astype(np.float32)
        return np.column_stack([self.snapshot.log_next_shares, logarithms])
