"""The demo's listeners and bands in a log without times."""

import numpy as np
from scipy.sparse import coo_array

from tallyrec import Interactions
from tallyrec.evaluation.simulation import _band_names, _scene


def listening_log(n_listeners, n_artists, seed=0):
    """Play counts of at most 1,600 invented bands, each named with its main genre."""
    rng = np.random.default_rng(seed)
    styles, affinity, fame = _scene(rng, n_listeners, n_artists)

    # Sorting by weight over an exponential draw samples artists without replacement.
    preference = np.argsort(-affinity * fame / rng.exponential(size=affinity.shape), axis=1)
    n_played = np.ceil(rng.lognormal(np.log(35), 0.6, n_listeners))
    listeners, ranks = np.nonzero(np.arange(n_artists) < n_played[:, None])
    artists = preference[listeners, ranks]

    activity = rng.lognormal(np.log(20), 0.8, n_listeners)
    noise = rng.lognormal(0, 1.5, len(artists))
    plays = 1 + rng.poisson(activity[listeners] * np.sqrt(affinity[listeners, artists]) * noise)

    matrix = coo_array((plays, (listeners, artists)), shape=affinity.shape)
    return Interactions.from_matrix(matrix).with_names(_band_names(rng, styles))
