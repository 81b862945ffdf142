"""What the class models of `segment` share: a centre and a covariance for each class."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from mrfseg.resources import in_parallel

_VALUES_PER_TASK = 1 << 17
_FEWEST_PIXELS_PER_TASK = 256
_ALIKE_BELOW = 0.1


@dataclass(frozen=True, eq=False)
class Densities:
    """A class model gives `falloff`, and is listed in `CLASS_MODELS`.

    Its own fields must be numbers that have defaults and no units. They are saved with the model,
    and `learnt` fits them.
    """

    means: np.ndarray
    """Shape `(K, C)`."""
    covariances: np.ndarray
    """Shape `(K, C, C)`."""

    @classmethod
    def around(cls, centres: np.ndarray, variance: float = 1.0) -> Self:
        """Round classes at these centres `(K, C)`."""
        return cls(centres, np.tile(variance * np.eye(centres.shape[1]), (len(centres), 1, 1)))

    def falloff(self, squares: np.ndarray) -> np.ndarray:
        """Minus the log density, under a unit covariance, at these squared distances.

        It may overwrite them.
        """
        raise NotImplementedError

    def influence(self, points: np.ndarray) -> np.ndarray | float:
        """How much each of the points `(C, n)` counts when each class is refitted: `(K, n)`."""
        return 1.0

    def learnt(self, points: np.ndarray, memberships: np.ndarray) -> Self:
        """With its own fields fitted to points that belong in part to each class `(K, n)`."""
        return self

    def squares(self, points: np.ndarray) -> np.ndarray:
        """The squared Mahalanobis distances `(K, n)` of points `(C, n)`, in the points' type."""
        return _squares(points, self.means, self._whiteners)

    def costs(self, features: np.ndarray) -> np.ndarray:
        """Negative log densities `(K, ...)` of features `(C, ...)`, in the features' type."""
        n_classes, n_channels = self.means.shape
        pixels, whiteners = features.reshape(n_channels, -1), self._whiteners
        log_sizes = -np.log(whiteners.diagonal(axis1=1, axis2=2)).sum(axis=1, keepdims=True)
        log_sizes = log_sizes.astype(features.dtype)
        costs = np.empty((n_classes, pixels.shape[1]), features.dtype)
        length = max(_VALUES_PER_TASK // (n_classes * n_channels), _FEWEST_PIXELS_PER_TASK)

        def fill(first: int) -> None:
            part = np.s_[:, first : first + length]
            squares = _squares(pixels[part], self.means, whiteners)
            np.add(self.falloff(squares), log_sizes, out=costs[part])

        in_parallel(fill, range(0, pixels.shape[1], length))
        return costs.reshape(n_classes, *features.shape[1:])

    def nearest(self, points: np.ndarray) -> np.ndarray:
        """The class nearest to each of the points `(n, C)`, whatever the classes' own widths."""
        shared = replace(self, covariances=self.covariances.mean(axis=0, keepdims=True))
        return shared.squares(points.T).argmin(axis=0)

    def alike(self, one: int, other: int) -> bool:
        """Whether two classes are nearly the same, by Bhattacharyya's distance for Gaussians."""
        pair, gap = self.covariances[[one, other]], self.means[one] - self.means[other]
        mean = pair.mean(axis=0)
        unlike_sizes = np.linalg.slogdet(mean)[1] - np.linalg.slogdet(pair)[1].mean()
        return bool(gap @ np.linalg.solve(mean, gap) / 8 + unlike_sizes / 2 < _ALIKE_BELOW)

    @cached_property
    def _whiteners(self) -> np.ndarray:
        if self.means.shape[1] == 1:
            return self.covariances**-0.5
        return np.linalg.inv(np.linalg.cholesky(self.covariances))


def _squares(points: np.ndarray, means: np.ndarray, whiteners: np.ndarray) -> np.ndarray:
    residuals = points - means.astype(points.dtype)[:, :, None]
    if len(points) == 1:
        residuals *= whiteners.astype(points.dtype)
        return np.square(residuals[:, 0], out=residuals[:, 0])
    residuals = whiteners.astype(points.dtype) @ residuals
    return np.einsum("kcn,kcn->kn", residuals, residuals)
