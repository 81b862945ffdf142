"""Windows from all over a large image, on which its model is fitted."""

import math
from dataclasses import dataclass

import numpy as np

from mrfseg.jobs.inputs import Scene

SAMPLE_PIXELS = 1 << 18
_WINDOW_PIXELS = 1000
_EXTREME_WINDOWS = 4


@dataclass(frozen=True, eq=False)
class Sample:
    scene: Scene
    """The whole scene, or its windows stacked along the first axis with a masked layer between."""
    coordinates: tuple[np.ndarray, ...]
    """For each axis, where the sample's pixels lie; they broadcast to `(windows, *window)`."""

    @property
    def places(self) -> np.ndarray:
        """Shape `(ndim, *grid)`."""
        return np.reshape(np.broadcast_arrays(*self.coordinates), (-1, *self.scene.mask.shape))


def window_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Near to a cube, and longer where the image is thin."""
    sides = list(shape)
    pixels = float(_WINDOW_PIXELS)
    for done, axis in enumerate(np.argsort(shape)):
        sides[axis] = min(shape[axis], round(pixels ** (1 / (len(shape) - done))))
        pixels /= sides[axis]
    return tuple(sides)


def sample_of(scene: Scene, rng: np.random.Generator, pixels: int = SAMPLE_PIXELS) -> Sample:
    """Evenly spread windows, with the darkest and brightest added so that rare classes show."""
    shape, marked = scene.mask.shape, int(np.count_nonzero(scene.mask))
    if marked <= pixels and scene.mask.size <= 4 * pixels:
        return Sample(scene, tuple(np.indices(shape, sparse=True)))
    sides = window_shape(shape)
    counts = _window_sums(scene.mask, sides, np.int32)
    occupied = np.flatnonzero(counts)
    wanted = min(math.ceil(len(occupied) * pixels / marked), 4 * pixels // math.prod(sides))
    chosen = occupied
    if wanted < len(occupied):
        spread = (np.arange(wanted) + rng.random(wanted)) * len(occupied) / wanted
        brightness = sum(
            _window_sums(np.where(scene.mask, band, 0), sides, np.float64)
            for band in scene.bands[:: -(-len(scene.bands) // 3)]
        )
        ranked = np.argsort(np.ravel(brightness)[occupied] / counts.ravel()[occupied])
        extremes = np.r_[ranked[:_EXTREME_WINDOWS], ranked[-_EXTREME_WINDOWS:]]
        chosen = occupied[np.union1d(spread.astype(np.intp), extremes)]

    within = np.indices((sides[0] + 1, *sides[1:]), sparse=True)
    real = within[0] < sides[0]
    coordinates = []
    for corner, side, offsets, length in zip(
        np.unravel_index(chosen, counts.shape), sides, within, shape, strict=True
    ):
        along = (corner * side).reshape(-1, *[1] * len(shape)) + offsets
        real = real & (along < length)
        coordinates.append(np.minimum(along, length - 1))
    stacked = scene.each(lambda plane: plane[tuple(coordinates)].reshape(-1, *sides[1:]))
    stacked.mask[...] &= real.reshape(stacked.mask.shape)
    return Sample(stacked, tuple(coordinates))


def _window_sums(plane: np.ndarray, sides: tuple[int, ...], dtype: type) -> np.ndarray:
    starts = range(0, len(plane), sides[0])
    sums = np.array([plane[first : first + sides[0]].sum(axis=0, dtype=dtype) for first in starts])
    for axis in range(1, plane.ndim):
        sums = np.add.reduceat(sums, range(0, plane.shape[axis], sides[axis]), axis)
    return sums
