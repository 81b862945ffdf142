"""Beta by maximum pseudo-likelihood. `votes` is the weight of each class around each pixel."""

import numpy as np

from mrfseg.labelling import softmax

_SCORING_STEPS = 2
_LONGEST_STEP = 0.25  # Of the limit.


def pseudo_likelihood_beta(votes: np.ndarray, labels: np.ndarray, most: float) -> float:
    """The root of equation 6, by Brent's method. A constant or checkered labelling has none."""
    observed = votes[labels, np.arange(len(labels))].sum(dtype=float)
    # Few patterns of neighbours occur, so each is weighed once, with its count.
    keys = np.einsum("k,kn->n", np.random.default_rng(0).random(len(votes)), votes)
    _, first, counts = np.unique(keys, return_index=True, return_counts=True)
    patterns = votes[:, first].astype(float)

    def slope(beta: float) -> float:
        return observed - (softmax(beta * patterns) * patterns * counts).sum()

    if slope(0) <= 0:
        return 0.0
    if slope(most) >= 0:
        return most
    from scipy.optimize import brentq  # Slow to import, and most images stop at the limit.

    return brentq(slope, 0, most, xtol=1e-6)


def improved_beta(
    beta: float, votes: np.ndarray, log_weights: np.ndarray, costs: np.ndarray, most: float
) -> float:
    """Scoring steps on the pseudo-likelihood of the pixel values, with the labels unknown."""
    for _ in range(_SCORING_STEPS):
        logits = log_weights[:, None] + np.float32(beta) * votes
        before, after = softmax(logits), softmax(logits - costs)
        expected = (before * votes).sum(axis=0)
        slope = (after * votes).sum(dtype=float) - expected.sum(dtype=float)
        curvature = (before * np.square(votes - expected)).sum(dtype=float)
        step = np.clip(slope / (curvature + 1e-9), -most * _LONGEST_STEP, most * _LONGEST_STEP)
        beta = float(np.clip(beta + step, 0, most))
    return beta
