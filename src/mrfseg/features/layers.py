"""Features kept on coarse lattices, and read at any pixel by linear interpolation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mrfseg.compiled import Pointer, flat, inlined, kernel
from mrfseg.io.windows import Window, extent
from mrfseg.windows import corner_of


class Layer(NamedTuple):
    """Planes `(F, *lattice)`, float32, whose sample `i` lies at pixel `first + i * step`."""

    planes: np.ndarray
    first: tuple[float, ...]
    step: tuple[float, ...]


class Boxes(NamedTuple):
    """Boxes of one shape, with corners `(ndim, n)`, of which every `stride`-th pixel is read."""

    corners: np.ndarray
    shape: tuple[int, ...]
    stride: tuple[int, ...]

    @classmethod
    def at(cls, points: np.ndarray) -> "Boxes":
        return cls(points, (1,) * len(points), (1,) * len(points))

    def points(self) -> np.ndarray:
        """The coordinates of its pixels, shape `(ndim, n, *shape)`."""
        axes = zip(self.corners, np.indices(self.shape), self.stride, strict=True)
        return np.array([np.add.outer(first, offsets * step) for first, offsets, step in axes])


def in_boxes(layers: Sequence[Layer], boxes: Boxes) -> np.ndarray:
    """The planes of all the layers at the pixels of some boxes, shape `(F, n, *shape)`."""
    ndim, count = boxes.corners.shape
    n_features = sum(len(layer.planes) for layer in layers)
    features = np.empty((n_features, count, *boxes.shape), np.float32)
    out, done = features.reshape(n_features, count, *(1, *boxes.shape)[-3:]), 0
    corners = np.zeros((count, 3))
    corners[:, -ndim:] = boxes.corners.T
    for planes, first, step in layers:
        volumes = planes.reshape(len(planes), *(1, *planes.shape[1:])[-3:])
        lattice = np.array([(0, *first)[-3:], (1, *step)[-3:], (1, *boxes.stride)[-3:]], float)
        _interpolate(volumes, corners, lattice, out[done : done + len(planes)])
        done += len(planes)
    return features


def in_window(layers: Sequence[Layer], window: Window) -> np.ndarray:
    """The planes of all the layers at every pixel of a window, shape `(F, *window)`."""
    corner = np.array(corner_of(window))[:, None]
    return in_boxes(layers, Boxes(corner, extent(window), (1,) * len(window)))[:, 0]


def at_points(layers: Sequence[Layer], points: np.ndarray) -> np.ndarray:
    """The planes of all the layers at the pixels `points`, shape `(ndim, n)`, as `(F, n)`."""
    features = in_boxes(layers, Boxes.at(np.asarray(points)))
    return features.reshape(features.shape[:2])


@kernel
def _interpolate(
    planes: np.ndarray, corners: np.ndarray, lattice: np.ndarray, out: np.ndarray
) -> None:
    """`lattice` holds the layer's `first` and `step`, and the boxes' `stride`."""
    count, depth, height, width = planes.shape
    _, boxes, slices, rows, columns = out.shape
    lefts, shares = np.empty(columns, np.int64), np.empty(columns, np.float32)
    # Each lattice row is widened once, and serves all the rows of pixels next to it.
    line, widened = np.zeros(width + 1, np.float32), np.empty(2 * columns, np.float32)
    left, share, mixed, wide = flat(lefts), flat(shares), flat(line), flat(widened)
    source, target, corner, scale = flat(planes), flat(out), flat(corners), flat(lattice)
    for box in range(boxes):
        aligned = True
        for x in range(columns):
            left[x], share[x] = _place(corner[3 * box + 2], x, scale, 2, width)
            aligned &= share[x] == 0 and left[x] == left[0] + x
        first, stop = left[0], min(left[columns - 1] + 2, width)
        for plane in range(count):
            for z in range(slices):
                front, deeper = _place(corner[3 * box], z, scale, 0, depth)
                behind, newest = (deeper > 0) * height * width, -1
                for y in range(rows):
                    above, lower = _place(corner[3 * box + 1], y, scale, 1, height)
                    below = above + (lower > 0)
                    for row in range(max(above, newest + 1), below + 1):
                        near, slot = (
                            ((plane * depth + front) * height + row) * width,
                            row % 2 * columns,
                        )
                        if aligned and not behind:
                            for x in range(columns):
                                wide[slot + x] = source[near + first + x]
                        else:
                            for x in range(first, stop):
                                value = source[near + x]
                                mixed[x] = value + deeper * (source[near + behind + x] - value)
                            for x in range(columns):
                                value = mixed[left[x]]
                                wide[slot + x] = value + share[x] * (mixed[left[x] + 1] - value)
                        newest = row
                    top, bottom = above % 2 * columns, below % 2 * columns
                    at = (((plane * boxes + box) * slices + z) * rows + y) * columns
                    for x in range(columns):
                        target[at + x] = wide[top + x] + lower * (wide[bottom + x] - wide[top + x])
    # This keeps them alive: Numba frees an array after its last use, and does not count `flat`.
    lefts[0] = shares[0] = line[0] = widened[0] = 0


@inlined
def _place(
    corner: float, index: int, lattice: Pointer, axis: int, length: int
) -> tuple[int, np.float32]:
    """The sample at or before a box's pixel, and how far the pixel lies towards the next."""
    place = (corner + index * lattice[6 + axis] - lattice[axis]) / lattice[3 + axis]
    place = min(max(place, 0.0), length - 1.0)
    return int(place), np.float32(place - int(place))
