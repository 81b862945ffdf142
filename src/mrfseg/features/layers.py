"""Features kept on coarse lattices, and read at any pixel by linear interpolation."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from mrfseg.compiled import flat, kernel

Window = tuple[slice, ...]
"""A box of pixels: one slice for each axis, with a start and a stop and no step."""


class Layer(NamedTuple):
    """Planes `(F, *lattice)`, float32, whose sample `i` lies at pixel `first + i * step`."""

    planes: np.ndarray
    first: tuple[float, ...]
    step: tuple[float, ...]

    def between(self, axis: int, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The samples before and after these pixels, and the weight of the latter."""
        last = self.planes.shape[1 + axis] - 1
        place = np.minimum(np.maximum((pixels - self.first[axis]) / self.step[axis], 0), last)
        before = place.astype(np.int64)
        return before, np.minimum(before + 1, last), (place - before).astype(np.float32)


def whole(shape: Sequence[int]) -> Window:
    return tuple(slice(0, size) for size in shape)


def shape_of(window: Window) -> tuple[int, ...]:
    return tuple(side.stop - side.start for side in window)


def strips(window: Window, pixels: int) -> Iterator[Window]:
    """The window in parts of whole rows, each of about this many pixels."""
    shape = shape_of(window)
    lengths = [max(pixels // prod(shape[axis + 1 :]), 1) for axis in range(len(shape) - 1)]
    cuts = [
        [slice(at, min(at + length, side.stop)) for at in range(side.start, side.stop, length)]
        for side, length in zip(window, lengths, strict=False)
    ]
    return product(*cuts, window[-1:])


def in_window(layers: Sequence[Layer], window: Window) -> np.ndarray:
    """The planes of all the layers at every pixel of a window, shape `(F, *window)`."""
    shape = shape_of(window)
    features = np.empty((sum(len(layer.planes) for layer in layers), *shape), np.float32)
    volume, done = features.reshape(len(features), *(1, *shape)[-3:]), 0
    for layer in layers:
        first, step = (0, *layer.first)[-3:], (1, *layer.step)[-3:]
        planes = layer.planes.reshape(len(layer.planes), *(1, *layer.planes.shape[1:])[-3:])
        corner = (0, *(side.start for side in window))[-3:]
        starts = np.subtract(corner, first, dtype=float)
        _enlarge(planes, starts, np.array(step, float), volume[done : done + len(planes)])
        done += len(planes)
    return features


def at_points(layers: Sequence[Layer], points: np.ndarray) -> np.ndarray:
    """The same at the pixels `points`, shape `(ndim, n)`, as `(F, n)`."""
    parts = []
    for layer in layers:
        lattice = layer.planes.shape[1:]
        sites, weights = np.zeros((1, points.shape[1]), np.int64), np.ones((1, 1), np.float32)
        for axis, pixels in enumerate(points):
            before, after, share = layer.between(axis, pixels)
            sites = sites * lattice[axis]
            if share.any():
                sites = np.concatenate([sites + before, sites + after])
                weights = np.concatenate([weights * (1 - share), weights * share])
            else:
                sites += before
        corners = layer.planes.reshape(len(layer.planes), -1).take(sites, axis=1)
        parts.append((corners * weights).sum(axis=1))
    return np.concatenate(parts)


@kernel
def _enlarge(planes: np.ndarray, starts: np.ndarray, steps: np.ndarray, out: np.ndarray) -> None:
    """Fill `out`, whose first pixel lies `starts` pixels past the first sample of `planes`."""
    count, depth, height, width = planes.shape
    _, slices, rows, columns = out.shape
    source, target = flat(planes), flat(out)
    places = np.minimum(np.maximum((starts[2] + np.arange(columns)) / steps[2], 0), width - 1)
    lefts = places.astype(np.int64)
    shares = (places - lefts).astype(np.float32)
    aligned = not shares.any() and lefts[-1] - lefts[0] == columns - 1
    # Each lattice row is widened once, and serves all the rows of pixels next to it.
    line, widened = np.zeros(width + 1, np.float32), np.empty(2 * columns, np.float32)
    left, share, mixed, wide = flat(lefts), flat(shares), flat(line), flat(widened)
    for plane in range(count):
        for z in range(slices):
            place = min(max((starts[0] + z) / steps[0], 0), depth - 1)
            front, back = int(place), min(int(place) + 1, depth - 1)
            deeper, newest = np.float32(place - front), -1
            for y in range(rows):
                place = min(max((starts[1] + y) / steps[1], 0), height - 1)
                above = int(place)
                lower = np.float32(place - above)
                below = above + (lower > 0)
                for row in range(max(above, newest + 1), below + 1):
                    near = ((plane * depth + front) * height + row) * width
                    far = ((plane * depth + back) * height + row) * width
                    for x in range(left[0], min(left[columns - 1] + 2, width)):
                        mixed[x] = source[near + x] + deeper * (source[far + x] - source[near + x])
                    slot, first = row % 2 * columns, left[0]
                    if aligned:
                        for x in range(columns):
                            wide[slot + x] = mixed[first + x]
                    else:
                        for x in range(columns):
                            value = mixed[left[x]]
                            wide[slot + x] = value + share[x] * (mixed[left[x] + 1] - value)
                    newest = row
                top, bottom = above % 2 * columns, below % 2 * columns
                at = ((plane * slices + z) * rows + y) * columns
                for x in range(columns):
                    target[at + x] = wide[top + x] + lower * (wide[bottom + x] - wide[top + x])
    # Numba frees an array after its last use, and `flat` is none.
    lefts[0] = shares[0] = line[0] = widened[0] = 0
