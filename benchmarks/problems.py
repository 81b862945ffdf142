"""Potts problems for the solver benchmark: integer costs, so that every solver sees the same."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from mrfseg.grid import Offset, neighbour_offsets

UNITS_PER_NAT = 100


class Problem(NamedTuple):
    costs: np.ndarray
    weights: int | dict[Offset, np.ndarray]
    connectivity: int = 1

    def weights_by_offset(self) -> dict[Offset, np.ndarray]:
        if isinstance(self.weights, dict):
            return self.weights
        shape = self.costs.shape[:-1]
        return {
            offset: np.full(shape - np.abs(offset), self.weights, np.int32)
            for offset in neighbour_offsets(len(shape), self.connectivity)
        }


def blobs(shape: tuple[int, ...], k: int, width: float, rng: np.random.Generator) -> np.ndarray:
    """Smooth random regions, labelled from 0."""
    fields = [
        np.fft.irfftn(
            ndimage.fourier_gaussian(np.fft.rfftn(rng.normal(size=shape)), width, shape[-1]),
            shape,
            range(len(shape)),
        )
        for _ in range(k)
    ]
    return np.argmax(fields, axis=0)


def noisy(
    shape: tuple[int, ...],
    k: int,
    rng: np.random.Generator,
    sigma: float = 0.8,
    beta: float = 1.0,
    connectivity: int = 1,
) -> Problem:
    """Classes one unit apart under white noise."""
    image = blobs(shape, k, max(shape) ** 0.5 / 2, rng) + rng.normal(0, sigma, shape)
    costs = (image[..., None] - np.arange(k)) ** 2 / (2 * sigma**2) * UNITS_PER_NAT
    return Problem(np.rint(costs).astype(np.int32), round(beta * UNITS_PER_NAT), connectivity)


def photograph(path: Path, smoothing: float, rng: np.random.Generator, k: int = 10) -> Problem:
    """Squared L*a*b* distances to k-means centres, with contrast weights."""
    from skimage import color, io
    from sklearn.cluster import KMeans

    lab = color.rgb2lab(io.imread(path))
    sample = rng.choice(lab.reshape(-1, 3), 5000)
    centres = KMeans(k, n_init=1, random_state=0).fit(sample).cluster_centers_
    costs = ((lab[..., None, :] - centres) ** 2).sum(axis=-1)
    contrasts = [np.abs(np.diff(lab[..., 0], axis=axis)) for axis in (0, 1)]
    sigma = np.mean([contrast.mean() for contrast in contrasts])
    weights = [np.rint(smoothing * np.exp(-c / sigma)).astype(np.int32) for c in contrasts]
    return Problem(np.rint(costs).astype(np.int32), {(1, 0): weights[0], (0, 1): weights[1]})


def near_ties(side: int, rng: np.random.Generator) -> Problem:
    return Problem(rng.integers(1000, 1004, (side, side, 3), dtype=np.int32), 5)


def spiral(side: int, rng: np.random.Generator) -> Problem:
    """Strong ties only along a thin spiral, so that flow must travel its whole length."""
    y, x = np.indices((side, side)) - side / 2
    arm = (np.hypot(y, x) / 6 - np.arctan2(y, x) / (2 * np.pi)) % 1 < 0.5
    weights = {
        (1, 0): np.where(arm[1:] == arm[:-1], 2000, 0).astype(np.int32),
        (0, 1): np.where(arm[:, 1:] == arm[:, :-1], 2000, 0).astype(np.int32),
    }
    return Problem(rng.integers(0, 100, (side, side, 3), dtype=np.int32), weights)
