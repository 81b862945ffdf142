"""Principal components, for every job that needs fewer bands or features than it has."""

from typing import NamedTuple, Self

import numpy as np


class PrincipalAxes(NamedTuple):
    mean: np.ndarray
    """Shape `(C,)`."""
    axes: np.ndarray
    """Shape `(count, C)`: unit vectors, the one of most variance first."""
    variances: np.ndarray
    """Of the points along each axis."""

    @classmethod
    def of(cls, points: np.ndarray, count: int | None = None) -> Self:
        """The first `count` axes of points `(C, n)`, or all of them."""
        mean = points.mean(axis=1, dtype=float)
        centred = points - mean[:, None]
        variances, axes = np.linalg.eigh(centred @ centred.T / points.shape[1])
        return cls(mean, axes.T[::-1][:count], np.maximum(variances[::-1][:count], 0))

    def project(self, features: np.ndarray) -> np.ndarray:
        """Float features `(C, ...)` into coordinates `(count, ...)`, in the features' type."""
        flat = features.reshape(len(features), -1)
        centred = flat - self.mean[:, None].astype(flat.dtype)
        return (self.axes.astype(flat.dtype) @ centred).reshape(-1, *features.shape[1:])
