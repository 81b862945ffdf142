"""Fairness to a class that has far fewer strokes than the others.

One stroke shows one corner of all that its class looks like. Trees would give the class that corner
and nothing more, however its examples were weighted. Two steps make up for what it has not shown.
"""

import numpy as np

from mrfseg.labelling import one_hot
from mrfseg.learning.strokes import Examples

_FEWER = 2
"""A class is scarce beside one that has more than this many times its pieces of stroke."""
_ENOUGH_PIECES = 12
_COPIES, _SPREAD = 400, 2.0
_TAKEN_OF_EACH, _TAKEN_IN_ALL = 0.15, 0.25
"""The share of each other class that a scarce one may take, and the sum of those shares."""
_MOST_ALLOWANCE, _GRANTED = 2.4, 0.8


def augmented(examples: Examples, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The features `(F, n)` and more, with the index of the example that each comes from.

    A scarce class's examples are copied, and each copy is moved as far as some piece of a better
    known class lies from that class's centre. So it is taken to vary as much as they do.
    """
    sources, scarcities = np.arange(features.shape[1]), _scarcities(examples)
    if not scarcities.any():
        return features, sources
    counts, owners = _piece_counts(examples)
    members = one_hot(examples.pieces, len(owners))
    means = features @ (members / members.sum(axis=1, keepdims=True)).T
    centres = np.array([np.median(means[:, owners == k], axis=1) for k in range(len(counts))]).T
    strays, rng = means - centres[:, owners], np.random.default_rng(0)
    for k in np.flatnonzero(scarcities):
        copied = rng.choice(np.flatnonzero(examples.classes == k), _COPIES)
        lent = rng.choice(np.flatnonzero(counts[owners] > _FEWER * counts[k]), _COPIES)
        moves = _SPREAD * scarcities[k] * rng.choice([-1, 1], _COPIES) * strays[:, lent]
        features = np.hstack([features, features[:, copied] + moves], dtype=np.float32)
        sources = np.r_[sources, copied]
    return features, sources


def allowances(examples: Examples, costs: np.ndarray) -> np.ndarray:
    """What to take off each class's costs, from the examples' held-out costs `(K, n)`.

    Nothing can show how much of a scarce class is missed. So it gets the benefit of the doubt: most
    of the margin by which it loses the nearest few of the better known classes' examples. If it
    wins more of them than that already, its allowance is negative.
    """
    counts, scarcities = _piece_counts(examples)[0], _scarcities(examples)
    found = np.zeros(len(costs))
    share = min(_TAKEN_OF_EACH, _TAKEN_IN_ALL / max(len(costs) - 1, 1))
    for k in np.flatnonzero(scarcities):
        others = costs[:, counts[examples.classes] > _FEWER * counts[k]]
        margins = others[k] - np.delete(others, k, axis=0).min(axis=0)
        margin = np.quantile(margins, share)
        found[k] = min(margin, _GRANTED * margin, _MOST_ALLOWANCE * scarcities[k])
    return found


def _piece_counts(examples: Examples) -> tuple[np.ndarray, np.ndarray]:
    """How many pieces each class has, and the class of each piece.

    A small class's seeds run together into few pieces, so its pixels may vouch for more.
    """
    owners = np.zeros(examples.pieces.max() + 1, int)
    owners[examples.pieces] = examples.classes
    usual = np.median(np.bincount(examples.pieces, examples.pixels)[examples.pieces])
    by_pixels = np.bincount(examples.classes, examples.pixels) / usual
    counts = np.bincount(owners)
    return np.maximum(counts, np.minimum(by_pixels, counts.max())), owners


def _scarcities(examples: Examples) -> np.ndarray:
    """From 0 to 1: the standard error of each class's centre, in deviations between pieces.

    It is 0 for a class that has enough pieces, or nearly as many as any other.
    """
    counts = _piece_counts(examples)[0]
    enough = min(counts.max() / _FEWER, _ENOUGH_PIECES)
    return np.sqrt(np.maximum(1 / counts - 1 / enough, 0))
