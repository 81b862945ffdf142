"""The pixels that a fit looks at: single ones, their neighbours, and windows all over an image."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

SAMPLE_PIXELS = 1 << 18
MOST_SAMPLE_PIXELS = 4 * SAMPLE_PIXELS
"""With the masked ones."""
_WINDOW_PIXELS = 1000
_EXTREME_WINDOWS = 4
_LEVELS = 16
_CONSTANT_THINNING = (
    12  # Windows of one value are chosen this much less often, as they tell little.
)
_ROUGHNESS_PIXELS = 24
_BANDS_LOOKED_AT = 3
_SAMPLE = 1 << 15
# The roots of x^(d+1) = x + 1. Multiples of their powers never fall into rows or columns.
_IRRATIONALS = {2: 1.324717957244746, 3: 1.2207440846057596}


def spread_out(inside: np.ndarray, most: int = _SAMPLE) -> np.ndarray:
    """Flat indices of up to `most` pixels, evenly spread, with no regular stride."""
    count = np.count_nonzero(inside)
    if count <= most:
        return np.flatnonzero(inside)
    jitter = np.random.default_rng(0).random(most)
    ranks = ((np.arange(most) + jitter) * (count / most)).astype(np.intp)
    return ranks if count == inside.size else np.flatnonzero(inside)[ranks]


def even_ranks(cells: np.ndarray, shift: float = 0.0) -> np.ndarray:
    """From 0 to 1 for cells `(n, ndim)` of a grid. Those below any one value lie evenly."""
    ndim = cells.shape[1]
    return ((cells * _IRRATIONALS[ndim] ** -np.arange(1, ndim + 1)).sum(axis=1) + shift) % 1


def values_at(bands: list[np.ndarray], at: np.ndarray) -> np.ndarray:
    """The pixels at these flat indices, as float64 of shape `(C, n)`."""
    if all(band.flags.c_contiguous for band in bands):
        return np.array([band.take(at) for band in bands], float)
    places = np.unravel_index(at, bands[0].shape)  # Slower, but `take` would copy each band.
    return np.array([band[places] for band in bands], float)


class Sites:
    """Up to `most` usable pixels, each looking along one axis, drawn at random."""

    def __init__(self, usable: np.ndarray, rng: np.random.Generator, most: int = _SAMPLE) -> None:
        self.at = spread_out(usable, most)
        """Flat indices."""
        lengths = np.array(usable.shape)
        strides = np.r_[np.cumprod(lengths[:0:-1])[::-1], 1]
        axes = rng.choice(np.flatnonzero(lengths >= min(2, lengths.max())), len(self.at))
        self._usable, self._strides, self._lengths = usable.ravel(), strides[axes], lengths[axes]
        self._places = self.at // self._strides % self._lengths
        self._reached: dict[int, np.ndarray] = {}

    def along(self, lag: int) -> np.ndarray:
        """The pixel `lag` further on from each site; or the site itself, if a gap intervenes."""
        if lag not in self._reached:
            self._reached[lag] = self._walked(lag)
        return self._reached[lag]

    def _walked(self, lag: int) -> np.ndarray:
        reached = (self._places >= -lag) & (self._places < self._lengths - lag)
        there, step = self.at, self._strides if lag > 0 else -self._strides
        for _ in range(abs(lag)):
            there = there + step
            reached &= self._usable.take(there, mode="clip")
        return np.where(reached, there, self.at)


class Windows(NamedTuple):
    """What windows are chosen by. Choosing in each tile and then among the chosen does as well."""

    ranks: np.ndarray
    """Those below any one value lie evenly over the image."""
    counts: np.ndarray
    brightness: np.ndarray
    roughness: np.ndarray
    """The variance of a few pixels' brightness; very large where one of them is masked."""
    corners: np.ndarray
    """Shape `(n, ndim)`, in the whole image."""

    @classmethod
    def of(
        cls,
        bands: Sequence[np.ndarray],
        inside: np.ndarray,
        sides: tuple[int, ...],
        shift: float = 0.0,
        origin: tuple[int, ...] | int = 0,
    ) -> "Windows":
        """Those that hold data, in a part that begins at `origin` of the whole image."""
        counts = _window_sums(inside, sides, np.int32)
        bands = bands[:: math.ceil(len(bands) / _BANDS_LOOKED_AT)]
        sums = sum(_window_sums(np.where(inside, band, 0), sides, np.float64) for band in bands)
        occupied = counts > 0
        corners, brightness = np.argwhere(occupied) * sides, sums[occupied] / counts[occupied]
        few = (
            (np.arange(_ROUGHNESS_PIXELS) + 0.5)
            * _IRRATIONALS[len(sides)] ** -np.c_[1 : len(sides) + 1]
            % 1
        )
        places = corners.T[..., None] + (few * np.c_[list(sides)]).astype(int)[:, None]
        at = tuple(np.minimum(places, np.reshape(inside.shape, (-1, 1, 1)) - 1))
        with np.errstate(over="ignore", invalid="ignore"):
            levels = np.where(inside[at], sum(band[at].astype(float) for band in bands), np.nan)
            roughness = np.nan_to_num((levels - levels[:, :1]).var(axis=1), nan=np.inf)
        corners += origin
        return cls(
            even_ranks(corners // sides, shift), counts[occupied], brightness, roughness, corners
        )

    def taken(self, kept: np.ndarray) -> "Windows":
        return Windows(*(column[kept] for column in self))

    def chosen(self, sides: tuple[int, ...], pixels: int = SAMPLE_PIXELS) -> np.ndarray:
        """Evenly spread ones, and for rare classes the extremes and the flattest of each level."""
        thinned = self.ranks * np.where(self.roughness == 0, _CONSTANT_THINNING, 1)
        spread = np.argsort(thinned)[: MOST_SAMPLE_PIXELS // math.prod(sides)]
        spread = spread[: np.cumsum(self.counts[spread]).searchsorted(pixels) + 1]
        by_level = np.lexsort((self.ranks, self.brightness))
        extremes = np.r_[by_level[:_EXTREME_WINDOWS], by_level[-_EXTREME_WINDOWS:]]
        by_roughness = np.lexsort((self.ranks, self.roughness))
        ends = self.brightness[extremes] if len(extremes) else np.zeros(1)
        levels = np.linspace(ends.min(), ends.max(), _LEVELS + 1)[1:-1].searchsorted(
            self.brightness
        )
        flattest = by_roughness[np.unique(levels[by_roughness], return_index=True)[1]]
        kept = np.union1d(spread, np.r_[extremes, flattest])
        return kept[np.lexsort(self.corners[kept].T[::-1])]


def window_shape(shape: tuple[int, ...], pixels: float = _WINDOW_PIXELS) -> tuple[int, ...]:
    """Near to a cube, and longer where the image is thin."""
    sides = list(shape)
    for done, axis in enumerate(np.argsort(shape, kind="stable")):
        sides[axis] = min(shape[axis], round(pixels ** (1 / (len(shape) - done))))
        pixels /= sides[axis]
    return tuple(sides)


def window_coordinates(
    corners: np.ndarray, sides: tuple[int, ...], grid: tuple[int, ...]
) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    """An index that cuts windows from a plane as `(n, *sides)`, and where they lie in the grid."""
    coordinates, within = [], np.array(True)
    for starts, offsets, length in zip(
        corners.T, np.indices(sides, sparse=True), grid, strict=True
    ):
        along = starts.reshape(-1, *[1] * len(sides)) + offsets
        within = within & (along >= 0) & (along < length)
        coordinates.append(along.clip(0, length - 1))
    return tuple(coordinates), within


def _window_sums(plane: np.ndarray, sides: tuple[int, ...], dtype: type) -> np.ndarray:
    starts = range(0, len(plane), sides[0])
    sums = np.array([plane[first : first + sides[0]].sum(axis=0, dtype=dtype) for first in starts])
    for axis in range(1, plane.ndim):
        sums = np.add.reduceat(sums, range(0, plane.shape[axis], sides[axis]), axis)
    return sums
