"""Explaining a probability by how it changes as the signals join, one part at a time."""

import numpy as np

from tallyrec.models.auto.features import Evidence, FeatureNames
from tallyrec.models.auto.predictor import Predictor
from tallyrec.query.explanations import PRIOR, TASTE
from tallyrec.query.scorer import Explanation


class Explainer:
    """A part is the probability with the signals up to it, less that with the signals before it."""

    def __init__(self, predictor: Predictor) -> None:
        features = predictor.features
        types = predictor.coefficients.signal_types
        up_to = {kind.part or kind.name: types[: number + 1] for number, kind in enumerate(types)}
        self._steps = {
            part: (
                FeatureNames(joined),
                Predictor(features, predictor.coefficients.only_of(joined), predictor.launches),
            )
            for part, joined in sorted(up_to.items(), key=lambda step: len(step[1]))
        }

    def explanation(self, evidence: Evidence, item: int, by_taste: Explanation) -> Explanation:
        """For one person. Taste is split among their items as the taste model splits its own score."""
        chances = [self._chance(*step, evidence, item) for step in self._steps.values()]
        parts = dict(zip(self._steps, np.diff(chances, prepend=0).tolist(), strict=True))
        taste, prior = parts.pop(TASTE), parts.pop(PRIOR)
        sizes = np.maximum(by_taste.history, 0) + 1e-30
        return Explanation(taste * sizes / sizes.sum(), prior, parts)

    def _chance(self, names: FeatureNames, predictor: Predictor, evidence: Evidence, item: int) -> float:
        """The item's probability, given only the features in ``names``."""
        if names.scores:
            return float(predictor.probabilities(evidence, with_repeats=bool(names.pairs))[0, item])
        seen = evidence.people.histories.indices
        return float(
            predictor.probabilities_without_taste(evidence.user_features, seen, bool(names.items))[item]
        )


def rescaled(parts: Explanation, probability: float) -> Explanation:
    """The same parts as shares of a probability."""
    total = float(parts.history.sum() + parts.prior + sum(parts.terms.values()))
    if total <= 0:
        return Explanation(np.zeros(len(parts.history)), probability)
    scale = probability / total
    terms = {name: scale * term for name, term in parts.terms.items()}
    return Explanation(scale * parts.history, scale * parts.prior, terms)
