"""Ranking among items that have no training events, and the baselines for it."""

import logging
from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array, diags_array

from tallyrec.data.dataset import Dataset, with_every_featured_item
from tallyrec.data.pairs import Pairs
from tallyrec.data.vocabulary import Vocabulary
from tallyrec.evaluation.rankers import Ranker, liked_histories
from tallyrec.models.registry import MODELS, model_class
from tallyrec.query.rules import Seen
from tallyrec.query.scorer import UserBatch
from tallyrec.query.top import Lists, top_of_scores

logger = logging.getLogger(__name__)

NEW_ITEM_BASELINES = ("tf-idf", "random")

_BLOCK_SCORES = 2**22


class AmongCandidates:
    """A `Ranker` of some items alone. ``scores_of`` turns histories into (histories, candidates)."""

    def __init__(
        self, data: Dataset, candidates: np.ndarray, scores_of: Callable[[Pairs], np.ndarray]
    ) -> None:
        self.data = data
        self._candidates = candidates
        self._scores_of = scores_of

    def rank(self, batch: UserBatch, n: int, seen: Seen) -> Lists:
        histories = liked_histories(self.data, batch)
        if seen is Seen.ONLY:  # nobody has seen a candidate
            return Lists.empty(histories.n_users, n)
        n_candidates = len(self._candidates)
        lists = top_of_scores(
            lambda block: self._scores_of(histories.block(block.start, block.stop)),
            n,
            Pairs.empty(histories.n_users, n_candidates),
            allowed=None,
            block_size=max(1, _BLOCK_SCORES // n_candidates),
        )
        return Lists(np.where(lists.items >= 0, self._candidates[lists.items], -1), lists.scores)


def new_item_baselines(train: Dataset, new_items: Vocabulary, seed: int) -> dict[str, Ranker]:
    """The `NEW_ITEM_BASELINES` by name.

    TF-IDF scores an item by the sum of its cosines with the user's items. It is not tuned.
    """
    data = with_every_featured_item(train)
    candidates = _known(data, new_items)
    vectors = _tf_idf(data)
    of_candidates = csr_array(vectors[candidates].T)
    rng = np.random.default_rng(seed)

    def summed_cosines(histories: Pairs) -> np.ndarray:
        taken = histories.binary().to_scipy()
        return np.asarray((taken @ vectors @ of_candidates).toarray())

    def noise(histories: Pairs) -> np.ndarray:
        return rng.random((histories.n_users, len(candidates)), np.float32)

    rankers = [AmongCandidates(data, candidates, scores_of) for scores_of in (summed_cosines, noise)]
    return dict(zip(NEW_ITEM_BASELINES, rankers, strict=True))


def listable(data: Dataset, new_items: Vocabulary) -> np.ndarray:
    """The ascending indices of the new items that a model's data has. Having none gets a warning."""
    indices = _known(data, new_items)
    if len(indices) == 0:
        logger.warning(
            "The test items have no training events, and this model lists none of them, so it scores 0. "
            "These models list such items by their features: %s.",
            ", ".join(models_for_new_items()),
        )
    return indices


def models_for_new_items() -> list[str]:
    """The names of the models that list items without events, at their default settings."""
    return [name for name in MODELS if model_class(name)()._lists_new_items()]


def _known(data: Dataset, items: Vocabulary) -> np.ndarray:
    indices = data.items.indices(items.ids)
    return np.sort(indices[indices >= 0]).astype(np.int32)


def _tf_idf(data: Dataset) -> csr_array:
    """Items by tokens, with each token weighted by its rarity, in rows of length 1."""
    tokens = data.item_table.tokens or Pairs.empty(data.n_items, 1)
    rarity = np.log(data.n_items / np.maximum(tokens.item_degrees(), 1)).astype(np.float32)
    vectors = tokens.with_values(rarity[tokens.indices]).to_scipy()
    lengths = np.sqrt(vectors.power(2).sum(axis=1))
    return csr_array(diags_array(1 / np.where(lengths > 0, lengths, 1)) @ vectors)
