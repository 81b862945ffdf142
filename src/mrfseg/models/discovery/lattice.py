"""The usable pixels of a sample, and what can be measured between them without crossing a gap."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from mrfseg.compiled import flat, kernel
from mrfseg.resources import in_parallel
from mrfseg.sampling import values_at

LAGS = (1, 3, 8)
"""The distances, in pixels, at which pairs of values are counted."""
_SITES, _CHANCE_LIKENESS = 4096, 0.05
_PIXELS_PER_TASK = 1 << 16
_Part = TypeVar("_Part")
_COARSEST_AXIS = 2.0  # Times the finest spacing. Slices farther apart are looked at one by one.


def spread_evenly(count: int, most: int) -> np.ndarray:
    """Up to `most` indices below `count`, with no regular stride."""
    if count <= most:
        return np.arange(count)
    return ((np.arange(most) + np.arange(most) * 0.6180339887 % 1) * (count / most)).astype(int)


class Tally(NamedTuple):
    """What the pixels of each of `B` cells of values look like, on average."""

    counts: np.ndarray
    means: np.ndarray
    """Shape `(B, D)`."""
    variances: np.ndarray
    slopes: np.ndarray
    """The length of the gradient."""
    root_slopes: np.ndarray
    """Its square root, which flat pixels weigh on more."""
    bends: np.ndarray
    """The size of the second differences."""
    residuals: np.ndarray
    """The squared change that smoothing made."""
    pairs: np.ndarray
    """Shape `(len(LAGS), B, B)`, symmetric: how often two cells lie that far apart."""

    def picked(self, cells: np.ndarray) -> "Tally":
        """These cells, in this order."""
        each = [field[cells] for field in self[:-1]]
        return Tally._make([*each, self.pairs[:, cells[:, None], cells]])


class Lattice:
    """Values over it are flat float32 planes of shape `(D, pixels of the grid)`."""

    def __init__(self, usable: np.ndarray, spacing: tuple[float, ...] | None = None) -> None:
        self.usable, self.spacing = np.ascontiguousarray(usable), spacing
        self.at = np.flatnonzero(usable)
        """The flat indices of the usable pixels."""
        lengths, sizes = np.array(usable.shape), np.array(spacing or (1,) * usable.ndim)
        long = lengths >= min(2, lengths.max())
        self.axes = axes = np.flatnonzero(long & (sizes <= _COARSEST_AXIS * sizes[long].min()))
        self.strides = np.r_[np.cumprod(lengths[:0:-1])[::-1], 1][axes]
        self.room = np.zeros((len(axes), 2, usable.size), np.uint8)
        """For each axis: how many usable pixels in a row lie behind each pixel, and ahead of it."""
        for room, stride, length in zip(self.room, self.strides, lengths[axes], strict=True):
            _measure_room(self.usable.view(np.uint8), stride, length, room)

    def without(self, pixels: np.ndarray) -> "Lattice":
        return Lattice(self.usable & ~pixels, self.spacing)

    def for_values(self, bands: list[np.ndarray]) -> "Lattice":
        """Slice by slice, if these values show that the slices of a volume lie far apart."""
        if len(self.axes) < 3:
            return self
        at = self.at[spread_evenly(len(self.at), _SITES)]
        here, likeness = values_at(bands[:1], at)[0], np.zeros(3)
        ranked = np.sort(here)
        for axis, ahead in enumerate(self.beside(at)[1::2]):
            ends = ranked.searchsorted([here, values_at(bands[:1], ahead)[0]])[:, ahead != at]
            offsets = ends - ends.sum() / max(ends.size, 1)
            likeness[axis] = 2 * offsets[0] @ offsets[1] / (np.square(offsets).sum() + 1)
        if likeness.min() > np.median(likeness) / _COARSEST_AXIS - _CHANCE_LIKENESS:
            return self
        return Lattice(self.usable, tuple(np.where(range(3) == likeness.argmin(), np.inf, 1)))

    def in_parts(self, work: Callable[[slice], _Part]) -> list[_Part]:
        """Share out some work on slices of `at` among the threads."""
        ends = np.linspace(0, len(self.at), len(self.at) // _PIXELS_PER_TASK + 2).astype(int)
        return in_parallel(work, [slice(*pair) for pair in pairwise(ends)])

    def _run(self, compiled: Callable[..., None], *arguments: object) -> None:
        self.in_parts(lambda part: compiled(self.at[part], *arguments))

    def points(self, planes: np.ndarray) -> np.ndarray:
        """The values `(D, n)` of the usable pixels."""
        return planes if len(self.at) == self.usable.size else planes.take(self.at, axis=1)

    def beside(self, at: np.ndarray, lag: int = 1) -> np.ndarray:
        """Shape `(2 * axes, n)`: the pixels `lag` away from these, or the last before a gap."""
        steps = (
            np.minimum(self.room.take(at, axis=2), lag) * np.outer(self.strides, [-1, 1])[..., None]
        )
        return (at + steps).reshape(-1, len(at))

    def smoothed(self, planes: np.ndarray, step: int) -> np.ndarray:
        """Averaged with weights 1, 2, 1 over pixels `step` apart, along each axis in turn."""
        for room, stride in zip(self.room, self.strides, strict=True):
            planes, source = np.zeros_like(planes), planes
            self._run(_smooth, source, room, stride, step, planes)
        return planes

    def despiked(self, planes: np.ndarray) -> np.ndarray:
        """With each value brought within the range of its neighbours."""
        result = np.zeros_like(planes)
        self._run(_despike, planes, self.room, self.strides, result)
        return result

    def tally(self, planes: np.ndarray, raw: np.ndarray, cells: np.ndarray, count: int) -> Tally:
        """`cells` holds each pixel's cell, as uint8, and `raw` the planes before smoothing."""

        def of_part(part: slice) -> tuple[np.ndarray, np.ndarray]:
            sums = np.zeros((count, 6 + len(planes)))
            pairs = np.zeros((len(LAGS), count, count), np.int32)
            _tally(planes, raw, cells, self.at[part], self.room, self.strides, sums, pairs)
            return sums, pairs

        sums, pairs = (np.sum(each, axis=0) for each in zip(*self.in_parts(of_part), strict=True))
        squares, slopes, roots, bends, residuals, *means = sums[:, 1:].T / np.maximum(sums[:, 0], 1)
        variances = np.maximum(squares - np.square(means).sum(axis=0), 0)
        both_ways = (pairs + pairs.transpose(0, 2, 1)).astype(float)
        return Tally(
            sums[:, 0], np.transpose(means), variances, slopes, roots, bends, residuals, both_ways
        )


@kernel
def _measure_room(usable: np.ndarray, stride: int, length: int, room: np.ndarray) -> None:
    inside, behind, ahead = flat(usable), flat(room[0]), flat(room[1])
    for first in range(0, usable.size, stride * length):
        last = first + stride * length - 1
        for offset in range(stride, stride * length):
            low, high = first + offset, last - offset
            behind[low] = min(behind[low - stride] + 1, 64) * min(inside[low - stride], 1)
            ahead[high] = min(ahead[high + stride] + 1, 64) * min(inside[high + stride], 1)


@kernel
def _smooth(
    at: np.ndarray, planes: np.ndarray, room: np.ndarray, stride: int, step: int, out: np.ndarray
) -> None:
    behind, ahead = flat(room[0]), flat(room[1])
    for band in range(len(planes)):
        value, result = flat(planes[band]), flat(out[band])
        for pixel in at:
            low = value[pixel - stride * min(behind[pixel], step)]
            high = value[pixel + stride * min(ahead[pixel], step)]
            result[pixel] = np.float32(0.25) * (low + high) + np.float32(0.5) * value[pixel]


@kernel
def _despike(
    at: np.ndarray, planes: np.ndarray, room: np.ndarray, strides: np.ndarray, out: np.ndarray
) -> None:
    space, size = flat(room), planes.shape[1]
    for band in range(len(planes)):
        value, result = flat(planes[band]), flat(out[band])
        for pixel in at:
            least, most = np.float32(np.inf), np.float32(-np.inf)
            for axis in range(len(strides)):
                low = value[pixel - strides[axis] * min(space[2 * axis * size + pixel], 1)]
                high = value[pixel + strides[axis] * min(space[(2 * axis + 1) * size + pixel], 1)]
                least, most = min(least, low, high), max(most, low, high)
            result[pixel] = min(max(value[pixel], least), most)


@kernel
def _tally(
    planes: np.ndarray,
    raw: np.ndarray,
    cells: np.ndarray,
    at: np.ndarray,
    room: np.ndarray,
    strides: np.ndarray,
    sums: np.ndarray,
    pairs: np.ndarray,
) -> None:
    value, before, cell_of, space = flat(planes), flat(raw), flat(cells), flat(room)
    total, pair, (n_bands, size), count = flat(sums), flat(pairs), planes.shape, len(sums)
    for pixel in at:
        cell = np.int64(cell_of[pixel])
        row = cell * sums.shape[1]
        slope = bend = np.float32(0)
        for axis in range(len(strides)):
            stride, ahead = strides[axis], space[(2 * axis + 1) * size + pixel]
            back, forth = stride * min(space[2 * axis * size + pixel], 1), stride * min(ahead, 1)
            for band in range(n_bands):
                here = band * size + pixel
                low, high = value[here - back] - value[here], value[here + forth] - value[here]
                slope += (high - low) * (high - low)
                bend += (high + low) * (high + low)
            for index in range(len(LAGS)):
                if ahead >= LAGS[index]:
                    pair[
                        (index * count + cell) * count + cell_of[pixel + LAGS[index] * stride]
                    ] += 1
        total[row] += 1
        total[row + 2] += np.sqrt(slope)
        total[row + 3] += np.sqrt(np.sqrt(slope))
        total[row + 4] += np.sqrt(bend)
        for band in range(n_bands):
            level = np.float64(value[band * size + pixel])
            total[row + 1] += level * level
            total[row + 5] += (before[band * size + pixel] - level) ** 2
            total[row + 6 + band] += level
