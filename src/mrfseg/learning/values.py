"""Whether the pixels' own values, in Gaussian classes, tell the strokes apart well enough."""

import numpy as np

from mrfseg.features.multiscale import FilterBank
from mrfseg.learning.strokes import FOLDS, Examples, clearly_positive

_NEARLY_WHITE = 1.4
"""Noise counts as white if a slight blur leaves no more than this times what it would of that."""
_SCALES = 4
_HOPELESS = 0.2
"""Values that mistake this share of the strokes, even when blurred, do not show the classes."""
_NEGLIGIBLE = 0.01
_UNSEEN_GAIN, _MANY_PIECES = 0.5, 50
"""Strokes keep clear of borders, where values do worst. So a forest that many pieces have taught
is credited with mending this part of the Gaussians' errors."""
_LEAK = 0.15
"""The errors that context is spared when it is tried on the rest of a stroke that it has seen."""


def values_suffice(
    examples: Examples, features: np.ndarray, mistaken: np.ndarray, bank: FilterBank
) -> bool:
    """True unless context clearly does better on the held-out examples.

    The forest, which has `mistaken` some of them, is one witness for context. Gaussian classes of
    blurred values are others, and with few strokes they are the steadier.
    """
    n_components, weights = len(bank.projection), examples.weights * (examples.folds >= 0)
    scales = features[: _SCALES * n_components].reshape(_SCALES, n_components, -1)
    wrong, *blurred = (_mistaken(values, examples) for values in scales)

    # This needs no proof against chance, which a few strokes could never give.
    least_wrong = min(weights @ each for each in (wrong, *blurred[:2]))
    if least_wrong > max(_HOPELESS * weights.sum(), 2 * weights @ mistaken):
        return False

    def beats(rival: np.ndarray, flags: np.ndarray, credit: np.ndarray | float = 0) -> bool:
        gains = np.bincount(examples.pieces, weights * np.subtract(flags, rival, dtype=float))
        credit = np.where(examples.whole_stroke, credit, -_LEAK) - _NEGLIGIBLE
        return clearly_positive(gains, weights @ credit)

    spread, blurred_spread = (_spread(values[0], examples.classes) for values in scales[:2])
    if blurred_spread < _NEARLY_WHITE * bank.noise_gain() * spread:
        # The Potts prior averages such noise away, as a blur does, and keeps the borders too.
        return not beats(mistaken, min(wrong, *blurred, key=weights.dot), -_LEAK)
    pieces = examples.pieces.max() + 1
    unseen = _UNSEEN_GAIN * pieces / (pieces + _MANY_PIECES) * wrong
    if beats(wrong, blurred[0]):  # Things are so thin that even a slight blur does harm.
        unseen[:] = 0
    return not (beats(mistaken, wrong, unseen) or any(beats(each, wrong) for each in blurred))


def _spread(values: np.ndarray, classes: np.ndarray) -> float:
    """The median distance of the examples from their class's median."""
    medians = np.array([np.median(values[classes == k]) for k in range(classes.max() + 1)])
    return float(np.median(np.abs(values - medians[classes])))


def _mistaken(values: np.ndarray, examples: Examples) -> np.ndarray:
    wrong = np.zeros(len(examples.classes), bool)
    for fold in range(FOLDS):
        held = examples.folds == fold
        costs = _gaussian_costs(values[:, ~held], examples.classes[~held], values[:, held])
        wrong[held] = costs.argmin(axis=0) != examples.classes[held]
    return wrong


def _gaussian_costs(points: np.ndarray, classes: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Costs of `pixels` under Gaussians fitted to `points`, shrunk to a shared covariance."""
    n_bands, groups = len(points), [points[:, classes == k] for k in range(classes.max() + 1)]
    means = [group.mean(axis=1, keepdims=True) for group in groups]
    scatters = [(g - mean) @ (g - mean).T for g, mean in zip(groups, means, strict=True)]
    shared = (sum(scatters) + 0.01 * np.eye(n_bands)) / len(classes)
    costs, pull = [], 4 * n_bands
    for group, mean, scatter in zip(groups, means, scatters, strict=True):
        root = np.linalg.cholesky((scatter + pull * shared) / (group.shape[1] + pull))
        white = np.linalg.solve(root, pixels - mean)
        costs.append(np.square(white).sum(axis=0) / 2 + np.log(root.diagonal()).sum())
    return np.array(costs)
