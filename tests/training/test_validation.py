import numpy as np
from support.samples import pairs_of, random_counts

from tallyrec.training.validation import ValidationSplit


def test_held_out_pairs_do_not_depend_on_the_shard_and_spare_one_of_each_user():
    pairs = pairs_of(random_counts(300, 40, 0.1))
    split = ValidationSplit(0.5, 0.4, key=3)
    whole = split.held_out(pairs, np.arange(300))
    part = split.held_out(pairs.block(100, 300), np.arange(100, 300))
    np.testing.assert_array_equal(whole[pairs.indptr[100] :], part)
    assert 0.13 < whole.mean() < 0.25
    np.testing.assert_array_equal(pairs.where(~whole).user_degrees() > 0, pairs.user_degrees() > 0)
