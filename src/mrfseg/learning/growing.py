"""A forest for some examples: of trees that see texture, and trees that see only values."""

import numpy as np

from mrfseg.labelling import softmax
from mrfseg.learning.classifier import surprise
from mrfseg.learning.forest import MOST_LEAVES, Forest
from mrfseg.learning.strokes import FOLDS, Examples

_TREES_PER_FOLD = 8
_VALUE_TREES = (0, 2, 4, 6)
"""How many of them may see only values."""
_VALUE_LEAVES_PER_CLASS = 32
_TEMPERATURES = np.array([0.5, 0.7, 1, 1.4, 2], np.float32)


def forests_by_fold(examples: Examples, features: np.ndarray, n_values: int) -> list[Forest]:
    """For each fold, trees that have not seen it. The first `n_values` features are values."""
    taught = examples.weights * (examples.folds != np.arange(FOLDS)[:, None])
    repeats, classes = _repeats(features, examples), examples.classes
    leaves = min(_VALUE_LEAVES_PER_CLASS * (classes.max() + 1), MOST_LEAVES)
    families = [
        Forest.grown(features, classes, np.repeat(taught, count, axis=0), repeats, seen, most)
        for count, seen, most in (
            (_TREES_PER_FOLD, len(features), MOST_LEAVES),
            (max(_VALUE_TREES), n_values, leaves),
        )
    ]
    votes = np.zeros((2, classes.max() + 1, len(classes)), np.float32)
    for family, tried in zip(families, votes, strict=True):
        for fold, trees in enumerate(np.split(np.arange(len(family.sizes)), FOLDS)):
            held = examples.folds == fold
            tried[:, held] = family.part(trees[0], len(trees)).shares(features[:, held])

    def loss(count: int) -> float:
        mixed = votes[0] + (votes[1] - votes[0]) * (count / _TREES_PER_FOLD)
        return float(log_losses(surprise(mixed), classes, examples.weights).sum())

    count = min(_VALUE_TREES, key=loss)
    kept = zip(families, (_TREES_PER_FOLD - count, count), strict=True)
    runs = [(family, len(family.sizes) // FOLDS, trees) for family, trees in kept if trees]
    return [
        Forest.joined([family.part(fold * run, trees) for family, run, trees in runs])
        for fold in range(FOLDS)
    ]


def log_losses(costs: np.ndarray, classes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each example's weighted loss under costs `(K, n)`, once these are scaled to do best."""
    tempered = softmax(-costs[:, None] * _TEMPERATURES[:, None])
    losses = -np.log(tempered[classes, :, np.arange(len(classes))] + 1e-3) * weights[:, None]
    return losses[:, losses.sum(axis=0).argmin()]


def _repeats(features: np.ndarray, examples: Examples) -> np.ndarray:
    """For each feature, how many examples it takes to make one independent piece of evidence.

    This is Kish's design effect, with the pieces of stroke as its clusters.
    """
    members = examples.classes == np.arange(examples.classes.max() + 1)[:, None]
    means = features @ (members / members.sum(axis=1, keepdims=True)).T
    residuals = features - means[:, examples.classes]
    sums = np.array([np.bincount(examples.pieces, row) for row in residuals])
    return np.square(sums).sum(axis=1) / (np.square(residuals).sum(axis=1) + 1e-12)
