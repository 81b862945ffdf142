"""Windows from all over a large image, on which its model is fitted."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mrfseg.jobs.inputs import Scene
from mrfseg.models.sites import even_ranks

SAMPLE_PIXELS = 1 << 18
MOST_SAMPLE_PIXELS = 4 * SAMPLE_PIXELS
"""With the masked ones."""
_WINDOW_PIXELS = 1000
_EXTREME_WINDOWS = 4
_BANDS_LOOKED_AT = 3


@dataclass(frozen=True, eq=False)
class Sample:
    scene: Scene
    """The whole scene, or its windows stacked along the first axis with a masked layer between."""
    coordinates: tuple[np.ndarray, ...]
    """For each axis, where the sample's pixels lie; they broadcast to `(windows, *window)`."""

    @classmethod
    def whole(cls, scene: Scene) -> "Sample":
        return cls(scene, tuple(np.indices(scene.mask.shape, sparse=True)))

    @property
    def places(self) -> np.ndarray:
        """Shape `(ndim, *grid)`."""
        return np.reshape(np.broadcast_arrays(*self.coordinates), (-1, *self.scene.mask.shape))


class Windows(NamedTuple):
    """What windows are chosen by. Choosing in each tile and then among the chosen does as well."""

    ranks: np.ndarray
    """Those below any one value lie evenly over the image."""
    counts: np.ndarray
    brightness: np.ndarray
    corners: np.ndarray
    """Shape `(n, ndim)`, in the whole image."""

    @classmethod
    def of(
        cls, scene: Scene, sides: tuple[int, ...], shift: float, origin: tuple[int, ...] | int = 0
    ) -> "Windows":
        """Those that hold data, in a scene that begins at `origin` of the whole image."""
        counts = _window_sums(scene.mask, sides, np.int32)
        sums = sum(
            _window_sums(np.where(scene.mask, band, 0), sides, np.float64)
            for band in scene.bands[:: math.ceil(len(scene.bands) / _BANDS_LOOKED_AT)]
        )
        occupied = counts > 0
        corners = np.argwhere(occupied) * sides + origin
        ranks = even_ranks(corners // sides, shift)
        return cls(ranks, counts[occupied], (sums / np.maximum(counts, 1))[occupied], corners)

    def chosen(self, sides: tuple[int, ...], pixels: int = SAMPLE_PIXELS) -> np.ndarray:
        """Evenly spread ones, with the darkest and brightest added so that rare classes show."""
        spread = np.argsort(self.ranks)[: MOST_SAMPLE_PIXELS // math.prod(sides)]
        spread = spread[: np.cumsum(self.counts[spread]).searchsorted(pixels) + 1]
        by_level = np.lexsort((self.ranks, self.brightness))
        kept = np.union1d(spread, np.r_[by_level[:_EXTREME_WINDOWS], by_level[-_EXTREME_WINDOWS:]])
        return kept[np.lexsort(self.corners[kept].T[::-1])]


def window_shape(shape: tuple[int, ...], pixels: float = _WINDOW_PIXELS) -> tuple[int, ...]:
    """Near to a cube, and longer where the image is thin."""
    sides = list(shape)
    for done, axis in enumerate(np.argsort(shape, kind="stable")):
        sides[axis] = min(shape[axis], round(pixels ** (1 / (len(shape) - done))))
        pixels /= sides[axis]
    return tuple(sides)


def sample_of(scene: Scene, rng: np.random.Generator, pixels: int = SAMPLE_PIXELS) -> Sample:
    if scene.mask.size <= MOST_SAMPLE_PIXELS and np.count_nonzero(scene.mask) <= SAMPLE_PIXELS:
        return Sample.whole(scene)
    sides = window_shape(scene.mask.shape)
    windows = Windows.of(scene, sides, rng.random())
    return stacked(scene, windows.corners[windows.chosen(sides, pixels)], sides)


def stacked(scene: Scene, corners: np.ndarray, sides: tuple[int, ...]) -> Sample:
    within = np.indices((sides[0] + 1, *sides[1:]), sparse=True)
    real = within[0] < sides[0]
    coordinates = []
    for starts, offsets, length in zip(corners.T, within, scene.mask.shape, strict=True):
        along = starts.reshape(-1, *[1] * len(sides)) + offsets
        real = real & (along < length)
        coordinates.append(np.minimum(along, length - 1))
    stack = scene.each(lambda plane: plane[tuple(coordinates)].reshape(-1, *sides[1:]))
    stack.mask[...] &= real.reshape(stack.mask.shape)
    return Sample(stack, tuple(coordinates))


def _window_sums(plane: np.ndarray, sides: tuple[int, ...], dtype: type) -> np.ndarray:
    starts = range(0, len(plane), sides[0])
    sums = np.array([plane[first : first + sides[0]].sum(axis=0, dtype=dtype) for first in starts])
    for axis in range(1, plane.ndim):
        sums = np.add.reduceat(sums, range(0, plane.shape[axis], sides[axis]), axis)
    return sums
