"""What a prior hands back to the loop, and the steps between costs, probabilities and labels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Labelling(NamedTuple):
    labels: np.ndarray
    """Shape `grid`, signed: an index into the cost planes, or -1 where masked."""
    energy: float
    posteriors: np.ndarray | None = None
    """Shape `(K, *grid)`, float32, from priors that have them."""


def softmax(logits: np.ndarray) -> np.ndarray:
    """Probabilities along the first axis. SciPy's takes longer to import than a small job runs."""
    # Smaller odds would be denormal in float32, and slow.
    behind = logits - logits.max(axis=0)
    odds = np.exp(np.maximum(behind, -60)) * (behind > -60)
    odds /= odds.sum(axis=0)
    return odds


def one_hot(labels: np.ndarray, count: int) -> np.ndarray:
    """Shape `(count, *grid)`: for each class, whether a pixel has it."""
    return np.equal.outer(np.arange(count, dtype=labels.dtype), labels)


def along_classes(values: ArrayLike, ndim: int) -> np.ndarray:
    """One value for each class, as float32 that can be added to planes `(K, *grid)`."""
    return np.asarray(values, np.float32).reshape(-1, *[1] * ndim)


def cheapest(costs: np.ndarray) -> np.ndarray:
    """`costs.argmin(axis=0)` as int32, several times faster."""
    return _first_best(costs, np.less, np.minimum)


def likeliest(probabilities: np.ndarray) -> np.ndarray:
    """Likewise `probabilities.argmax(axis=0)`."""
    return _first_best(probabilities, np.greater, np.maximum)


def _first_best(planes: np.ndarray, beats: np.ufunc, better: np.ufunc) -> np.ndarray:
    labels, best = np.zeros(planes.shape[1:], np.int32), planes[0].copy()
    for k in range(1, len(planes)):
        np.maximum(labels, beats(planes[k], best) * np.int32(k), out=labels)
        better(best, planes[k], out=best)
    return labels


def logistic(logits: np.ndarray) -> np.ndarray:
    """From log odds to probabilities, with no overflow."""
    return 0.5 + 0.5 * np.tanh(logits / 2)
