"""The sufficient statistics of classes."""

from typing import NamedTuple

import numpy as np

_VALUES_AT_ONCE = 1 << 18
_TINY = 1e-30


class Moments(NamedTuple):
    counts: np.ndarray
    means: np.ndarray
    scatters: np.ndarray
    """Sums of outer products about the means."""

    @classmethod
    def of(cls, points: np.ndarray, memberships: np.ndarray) -> "Moments":
        """Equations 12 and 13, for points `(C, n)` that belong in part to each class `(K, n)`."""
        if memberships.size * len(points) > _VALUES_AT_ONCE and len(memberships) > 1:
            each = [cls.of(points, member[None]) for member in memberships]
            return cls(*map(np.concatenate, zip(*each, strict=True)))
        counts, means = _counts_and_means(points, memberships)
        residuals = points - means[:, :, None].astype(points.dtype)
        weighted = memberships[:, None] * residuals
        if len(points) == 1:  # BLAS would split this sum by thread, and round it differently.
            scatters = np.einsum("kcn,kdn->kcd", weighted, residuals)
        else:
            scatters = weighted @ residuals.transpose(0, 2, 1)
        return cls(counts, means, scatters.astype(float))

    def joined(self, other: "Moments", weight: float) -> "Moments":
        """With the points of `other` added, each counting for `weight`."""
        extra = other.counts * weight
        counts = self.counts + extra
        share = extra / np.maximum(counts, _TINY)
        gaps = other.means - self.means
        scatters = self.scatters + weight * other.scatters + _outer(self.counts * share, gaps)
        return Moments(counts, self.means + share[:, None] * gaps, scatters)

    def recentred(self, points: np.ndarray, memberships: np.ndarray) -> "Moments":
        """About the means that these other memberships give."""
        means = _counts_and_means(points, memberships)[1]
        return Moments(self.counts, means, self.scatters + _outer(self.counts, means - self.means))


def _counts_and_means(points: np.ndarray, memberships: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    counts = memberships.sum(axis=1).astype(float)
    return counts, np.einsum("kn,cn->kc", memberships, points) / np.maximum(counts, _TINY)[:, None]


def _outer(weights: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("k,kc,kd->kcd", weights, vectors, vectors)
