"""Small data sets whose right answers are known."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.sparse import csr_array

import tallyrec
from tallyrec.data.pairs import Pairs


def pairs_of(dense):
    return Pairs.from_scipy(csr_array(np.asarray(dense, float)))


def random_counts(n_users, n_items, density=0.3, seed=0):
    rng = np.random.default_rng(seed)
    return (rng.random((n_users, n_items)) < density) * rng.geometric(0.2, (n_users, n_items)).astype(float)


def tastes(n_users=90, n_items=60, n_groups=3, seed=0):
    """User u takes about 60% of the items i with i = u modulo ``n_groups``, and nothing else."""
    same = np.arange(n_users)[:, None] % n_groups == np.arange(n_items) % n_groups
    return same * random_counts(n_users, n_items, 0.6, seed)


def labelled(dense):
    """The matrix with the text ids u00, u01, ... and i00, i01, ..., and the names "Item 0", ..."""
    import pandas as pd

    users, items = np.nonzero(dense)
    frame = pd.DataFrame(
        {
            "user": [f"u{u:02}" for u in users],
            "item": [f"i{i:02}" for i in items],
            "count": dense[users, items],
        }
    )
    return tallyrec.Interactions.from_frame(frame).with_names({f"i{i:02}": f"Item {i}" for i in items})


def same_table(first, second):
    return first.columns == second.columns and all(np.array_equal(first[c], second[c]) for c in first.columns)


counts = st.sampled_from([0.0, 0.0, 0.0, 1e-6, 0.25, 1.0, 2.0, 37.0, 1e9])
matrices = arrays(float, array_shapes(min_dims=2, max_dims=2, max_side=7), elements=counts).filter(np.any)


def numbers(ids):
    """Undo ``labelled``'s ids."""
    return np.array([int(id_[1:]) for id_ in ids])
