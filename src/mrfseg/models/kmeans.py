"""K-means starts. SciPy's takes no weights, and importing it costs more than a small job."""

import numpy as np

_SAMPLE = 8192
_MAX_ITER = 30
_CANDIDATES = 4
_SETTLED_SHARE = 0.001


def squared_distances(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Shape `(k, n)`, from points `(n, C)` and centres `(k, C)`."""
    lengths = np.einsum("nc,nc->n", points, points) + np.square(centres).sum(axis=1)[:, None]
    return np.maximum(lengths - 2 * centres @ points.T, 0)


def kmeans(
    points: np.ndarray, k: int, rng: np.random.Generator, weights: np.ndarray | None = None
) -> np.ndarray:
    """Centres `(k, C)` of points `(n, C)`, by greedy k-means++ and Lloyd's method on a sample.

    With fewer than `k` distinct points, some centres repeat.
    """
    if len(points) > _SAMPLE and weights is None:
        points = points[rng.integers(len(points), size=_SAMPLE)]
    weights = np.ones(len(points)) if weights is None else weights
    origin = points.mean(axis=0, dtype=float)
    points = points - origin
    centres = points[[_drawn(weights, 1, rng)[0]] * k]
    nearest = squared_distances(points, centres[:1])[0]
    for index in range(1, k):
        pull = nearest * weights
        if not pull.any():
            break
        candidates = points[_drawn(pull, _CANDIDATES, rng)]
        outcomes = np.minimum(nearest, squared_distances(points, candidates))
        best = np.argmin(outcomes @ weights)
        centres[index], nearest = candidates[best], outcomes[best]

    members = np.full(len(points), -1)
    weighted_channels = np.ascontiguousarray(points.T * weights)
    for _ in range(_MAX_ITER):
        previous = members
        members = (points @ (-2 * centres.T) + np.square(centres).sum(axis=1)).argmin(axis=1)
        if np.count_nonzero(members != previous) <= _SETTLED_SHARE * len(points):
            break
        sizes = np.bincount(members, weights, k)[:, None]
        sums = np.stack([np.bincount(members, channel, k) for channel in weighted_channels], axis=1)
        np.divide(sums, sizes, out=centres, where=sizes > 0)
    return centres + origin


def _drawn(chances: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.choice(len(chances), count, p=chances / chances.sum())
