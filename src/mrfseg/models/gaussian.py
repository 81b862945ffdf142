"""Multivariate Gaussian classes (equation 2 of Flesia et al.), and their sufficient statistics."""

import math
from typing import NamedTuple

import numpy as np

from mrfseg.resources import in_parallel

_VALUES_PER_TASK = 1 << 16


class Gaussians(NamedTuple):
    means: np.ndarray
    """Shape `(K, C)`."""
    covariances: np.ndarray
    """Shape `(K, C, C)`."""

    def costs(self, features: np.ndarray) -> np.ndarray:
        """Negative log densities `(K, ...)` of features `(C, ...)`, in the features' type."""
        n_classes, n_channels = self.means.shape
        pixels = features.reshape(n_channels, -1)
        factors = np.linalg.cholesky(self.covariances)
        log_scales = np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1, keepdims=True)
        offsets = (log_scales + n_channels / 2 * math.log(2 * math.pi)).astype(features.dtype)
        whiteners = (np.linalg.inv(factors) * math.sqrt(0.5)).astype(features.dtype)
        means = self.means.astype(features.dtype)[:, :, None]
        costs = np.empty((n_classes, pixels.shape[1]), features.dtype)
        length = max(_VALUES_PER_TASK // (n_classes * n_channels), 256)

        def fill(first: int) -> None:
            residuals, out = (
                pixels[:, first : first + length] - means,
                costs[:, first : first + length],
            )
            if n_channels == 1:
                residuals *= whiteners
                np.square(residuals[:, 0], out=out)
            else:
                residuals = whiteners @ residuals
                np.einsum("kcn,kcn->kn", residuals, residuals, out=out)
            out += offsets

        in_parallel(fill, range(0, pixels.shape[1], length))
        return costs.reshape(n_classes, *features.shape[1:])

    def refit(self, features: np.ndarray, labelling: object) -> "Gaussians":
        """On their own, these classes are fixed."""
        return self

    def nearest(self, points: np.ndarray) -> np.ndarray:
        """The class nearest to each of the points `(n, C)`, whatever the classes' own widths."""
        shared = np.broadcast_to(self.covariances.mean(axis=0), self.covariances.shape)
        return Gaussians(self.means, shared).costs(points.T).argmin(axis=0)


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
        if memberships.size * len(points) > _VALUES_PER_TASK * 4 and len(memberships) > 1:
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
