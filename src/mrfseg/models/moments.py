"""The sufficient statistics of classes."""

from typing import NamedTuple

import numpy as np

_VALUES_AT_ONCE = 1 << 18


def scatter(weights: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """For each class, the weighted sum of outer products: `(K, n)` and `(K or 1, C, n)`."""
    weighted = weights[:, None] * vectors
    if vectors.shape[1] == 1:  # BLAS would split this sum by thread, and round it differently.
        return (weighted * vectors).sum(axis=2, keepdims=True).astype(float)
    return (weighted @ vectors.transpose(0, 2, 1)).astype(float)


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
        counts = memberships.sum(axis=1).astype(float)
        means = (memberships[:, None] * points).sum(axis=2) / np.maximum(counts, 1e-30)[:, None]
        residuals = points - means[:, :, None].astype(points.dtype)
        return cls(counts, means, scatter(memberships, residuals))

    def joined(self, other: "Moments", weight: float) -> "Moments":
        """With the points of `other` added, each counting for `weight`."""
        extra = other.counts * weight
        counts = self.counts + extra
        share = extra / np.maximum(counts, 1e-30)
        gaps = other.means - self.means
        between = np.einsum("k,kc,kd->kcd", self.counts * share, gaps, gaps)
        scatters = self.scatters + weight * other.scatters + between
        return Moments(counts, self.means + share[:, None] * gaps, scatters)
