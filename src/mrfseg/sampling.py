"""The pixels that a fit looks at: single ones, their neighbours, and windows all over an image."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mrfseg.resources import in_parallel

SAMPLE_PIXELS = 1 << 18
MOST_SAMPLE_PIXELS = 4 * SAMPLE_PIXELS
"""With the masked ones."""
_WINDOW_PIXELS = 1000
_EXTREME_WINDOWS = 4
_LEVELS = 16
_CONSTANT_THINNING = 12
"""Windows of one value are chosen this much less often, as they tell little."""
_ROUGHNESS_PIXELS = 24
_BANDS_LOOKED_AT = 3
_WINDOWS_PER_TASK = 2048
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
        bands = bands[:: math.ceil(len(bands) / _BANDS_LOOKED_AT)]
        counts, sums = _window_sums(bands, inside, sides)
        occupied = counts > 0
        corners, brightness = np.argwhere(occupied) * sides, sums[occupied] / counts[occupied]
        roughness = _roughness(bands, inside, corners, sides)
        corners += origin
        ranks = even_ranks(corners // sides, shift)
        return cls(ranks, counts[occupied], brightness, roughness, corners)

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
        edges = np.linspace(ends.min(), ends.max(), _LEVELS + 1)[1:-1]
        levels = edges.searchsorted(self.brightness)
        flattest = by_roughness[np.unique(levels[by_roughness], return_index=True)[1]]
        kept = np.union1d(spread, np.r_[extremes, flattest])
        return kept[np.lexsort(self.corners[kept].T[::-1])]


def window_shape(
    shape: tuple[int, ...], pixels: float = _WINDOW_PIXELS, aspect: np.ndarray | None = None
) -> tuple[int, ...]:
    """Near to a cube, and longer where the image is thin. `aspect` holds a pixel's sides."""
    steps = np.ones(len(shape)) if aspect is None else aspect
    sides, order = list(shape), np.argsort(shape * steps, kind="stable")
    for done, axis in enumerate(order):
        length = (pixels * steps[order[done:]].prod()) ** (1 / (len(shape) - done))
        sides[axis] = min(shape[axis], max(round(length / steps[axis]), 1))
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


def _window_sums(
    bands: Sequence[np.ndarray], inside: np.ndarray, sides: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """For each window, how many pixels are inside, and the sum of those over all bands."""

    def summed(layers: np.ndarray) -> np.ndarray:
        narrow = layers.dtype.kind != "f" and layers.itemsize <= 2
        sums = layers.sum(axis=0, dtype=np.int32 if narrow else float)
        for axis, side in enumerate(sides[1:]):
            sums = np.add.reduceat(sums, np.arange(0, sums.shape[axis], side), axis)
        return sums

    layer_counts = summed(np.ones((1, *inside.shape[1:]), bool))

    def of_layers(first: int) -> tuple[np.ndarray, np.ndarray]:
        used, *parts = (plane[first : first + sides[0]] for plane in (inside, *bands))
        if used.all():
            counts = layer_counts * len(used)
        else:
            counts, parts = summed(used), [np.where(used, part, 0) for part in parts]
        return counts, np.sum([summed(part) for part in parts], axis=0, dtype=float)

    counts, sums = zip(*in_parallel(of_layers, range(0, len(inside), sides[0])), strict=True)
    return np.array(counts), np.array(sums)


def _roughness(
    bands: Sequence[np.ndarray], inside: np.ndarray, corners: np.ndarray, sides: tuple[int, ...]
) -> np.ndarray:
    """The variance of a few pixels of each window, or a huge number if one of them is masked."""
    steps = _IRRATIONALS[len(sides)] ** -np.arange(1.0, len(sides) + 1)
    offsets = np.outer(steps, np.arange(_ROUGHNESS_PIXELS) + 0.5) % 1 * np.c_[list(sides)]
    offsets = offsets.astype(int)

    def of_windows(first: int) -> np.ndarray:
        places = corners[first : first + _WINDOWS_PER_TASK].T[..., None] + offsets[:, None]
        at = np.ravel_multi_index(tuple(places), inside.shape, mode="clip")
        with np.errstate(over="ignore", invalid="ignore"):
            levels = values_at([*bands], at).sum(axis=0)
            levels[values_at([inside], at)[0] == 0] = np.nan
            return np.nan_to_num((levels - levels[:, :1]).var(axis=1), nan=np.inf)

    return np.concatenate(in_parallel(of_windows, range(0, len(corners) + 1, _WINDOWS_PER_TASK)))
