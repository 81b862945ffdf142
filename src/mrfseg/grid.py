"""Neighbourhoods, and the padded flat layout that lets one kernel serve them all."""

import itertools
import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from mrfseg.errors import InputError

Offset = tuple[int, ...]
PERIOD = 6
"""Solvers visit pixels in patterns that repeat this often. Crops and tiles start at multiples."""


def neighbour_offsets(ndim: int, connectivity: int) -> list[Offset]:
    """One offset for each pair of opposite neighbours, the axes first and in order."""
    if connectivity not in range(1, ndim + 1):
        raise InputError(f"connectivity must be from 1 to {ndim}, not {connectivity!r}")
    forward = [o for o in itertools.product((1, 0, -1), repeat=ndim) if o > (0,) * ndim]
    near = [offset for offset in forward if np.count_nonzero(offset) <= connectivity]
    return sorted(near, key=np.count_nonzero)


def pair_slices(shape: tuple[int, ...], offset: Offset) -> tuple[tuple[slice, ...], ...]:
    """Slices that pick the first and the second pixel of every pair `offset` apart."""
    return tuple(
        tuple(
            slice(max(0, -sign * step), max(0, size - max(0, sign * step)))
            for size, step in zip(shape, offset, strict=True)
        )
        for sign in (1, -1)
    )


def checked_mask(mask: ArrayLike | None, shape: tuple[int, ...]) -> np.ndarray | None:
    """A boolean mask of the given shape, or None where nothing is masked."""
    if mask is None:
        return None
    mask = np.asarray(mask)
    if mask.shape != shape:
        raise InputError(f"the mask has shape {mask.shape}, but the image has {shape}")
    if mask.dtype.kind == "f":
        mask = np.nan_to_num(mask, nan=0)
        if np.any(np.abs(mask - np.rint(mask)) > 1e-3):
            raise InputError(
                "the mask has fractional values: threshold it, or pass probabilities as `priors`"
            )
        mask = np.rint(mask)
    mask = mask.astype(bool, copy=False)
    return None if mask.all() else mask


class Grid:
    """Pixels as nodes of a flat array, padded so that every neighbour is a fixed step away.

    Kernels work on the nodes from `start` to `stop`, and may read one step beyond them. Both are
    multiples of `block`. Rows are a multiple of `lanes` long, unless they are single pixels. With
    no lanes every length is odd, so that even and odd nodes form a checkerboard.
    """

    def __init__(
        self, shape: tuple[int, ...], offsets: Iterable[Offset], lanes: int = 1, block: int = 1
    ) -> None:
        self.shape = shape
        # Offsets that leave the grid join no pixels.
        self.offsets = [o for o in offsets if all(np.abs(o) < shape)]
        reach = np.abs([(0,) * len(shape), *self.offsets]).max(axis=0)
        padded = [int(length) | (lanes == 1) for length in shape + reach]
        if shape[-1] > 1:
            padded[-1] = _rounded_up(padded[-1], lanes)
        self._padded = (shape[0], *padded[1:])
        strides = [math.prod(self._padded[axis + 1 :]) for axis in range(len(shape))]
        self.steps = np.array([np.dot(o, strides) for o in self.offsets], np.int64)
        self.start = _rounded_up(int(self.steps.max(initial=0)) + 1, block)
        self.stop = self.start + _rounded_up(math.prod(self._padded), block)
        self.size = _rounded_up(self.stop + self.start, 2)
        if self.size >= 2**31:
            raise InputError(f"a grid of shape {shape} is past the limit of 2 billion pixels")
        rows = np.zeros(1, np.int64) + self.start
        for size, stride in zip(shape[:-1], strides, strict=False):
            rows = np.add.outer(rows, np.arange(size) * stride).ravel()
        self.row_starts = rows

    def pixels(self, nodes: np.ndarray) -> np.ndarray:
        """A view of `nodes`, shape `(..., size)`, as `(..., *shape)`."""
        padded = nodes[..., self.start : self.start + math.prod(self._padded)]
        padded = padded.reshape(nodes.shape[:-1] + self._padded)
        return padded[(slice(None),) * (nodes.ndim - 1) + tuple(map(slice, self.shape))]

    def pad(self, pixels: np.ndarray, fill: float, dtype: DTypeLike) -> np.ndarray:
        """The inverse of `pixels`, as a new array."""
        nodes: np.ndarray = np.full((*pixels.shape[: -len(self.shape)], self.size), fill, dtype)
        self.pixels(nodes)[...] = pixels
        return nodes


def _rounded_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def local_mean(planes: np.ndarray, inside: np.ndarray, passes: int) -> np.ndarray:
    """Planes `(n, *grid)` averaged over the pixels inside, by passes of weights 1, 2, 1."""
    sums = np.concatenate([planes * inside, inside[None]], dtype=np.float32)
    for axis in list(range(1, sums.ndim)) * passes:
        along = np.moveaxis(sums, axis, 0)
        halves = along / 2
        along[1:] += halves[:-1]
        along[:-1] += halves[1:]
    return sums[:-1] / np.maximum(sums[-1], np.float32(1e-30))
