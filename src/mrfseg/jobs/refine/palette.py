"""An image's bands as a few colours, and a bilateral grid over those colours and coarse cells."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from mrfseg.compiled import flat, kernel, on_stack
from mrfseg.features.pca import PrincipalAxes
from mrfseg.resources import in_parallel

_COLOURS = 80
_CLIPPED_PERCENT = 0.1
_ALIKE = 0.07  # The distance at which colours count an eighth, where the image's deviation is 1.
_BATCH = 256
_PIXELS_PER_TASK = 1 << 16


class Palette(NamedTuple):
    mean: np.ndarray
    """Shape `(C,)`."""
    projection: np.ndarray
    """Shape `(3, C)`: from the bands, less their `mean`, to three coordinates."""
    colours: np.ndarray
    """Shape `(M, 3)`, in those coordinates."""

    @classmethod
    def of(cls, points: np.ndarray) -> Self:
        """Choose the colours from a few thousand pixels `(C, n)`."""
        ends = np.percentile(points, [_CLIPPED_PERCENT, 100 - _CLIPPED_PERCENT], 1, keepdims=True)
        points = points.clip(*ends)
        spreads = np.where(ends[0] < ends[1], points.std(1, keepdims=True), np.inf)
        found = PrincipalAxes.of(points / spreads, 3)
        # Half whitened, since hue varies less than brightness, and tells things apart better.
        deviations = np.sqrt(found.variances + 1e-3 * found.variances[0] + 1e-12)
        projection = np.zeros((3, len(points)), np.float32)
        scales = np.sqrt(deviations * deviations.sum())[:, None]
        projection[: len(scales)] = found.axes / scales / spreads.T
        mean = points.mean(1)
        coordinates = np.float32(projection @ (points - mean[:, None]))
        return cls(
            mean,
            projection,
            _kmeans_plus_plus(coordinates, np.random.default_rng(0).random(_COLOURS)),
        )

    def coordinates(self, bands: Sequence[np.ndarray], inside: np.ndarray) -> np.ndarray:
        """Project the bands to float32 `(3, *grid)`, which is 0 where not `inside`."""
        total = np.zeros((3, *inside.shape), np.float32)
        for band, mean, weights in zip(bands, self.mean.tolist(), self.projection.T, strict=True):
            centred = np.zeros(inside.shape, np.float32)
            np.subtract(band, mean, out=centred, where=inside, dtype=np.result_type(band, centred))
            for plane, weight in zip(total, weights, strict=True):
                plane += weight * centred
        return total

    def nearest(self, coordinates: np.ndarray) -> np.ndarray:
        """The index of each pixel's colour."""
        indices = np.empty(coordinates.shape[1:], np.int32)
        points, found = coordinates.reshape(3, -1), indices.reshape(-1)
        in_parallel(
            lambda first: _nearest(points, self.colours, first, first + _PIXELS_PER_TASK, found),
            range(0, indices.size, _PIXELS_PER_TASK),
        )
        return indices

    def likeness(self) -> np.ndarray:
        """How alike each two colours are. The long tail lets a rare one learn from the nearest."""
        squares = np.square(self.colours[:, None] - self.colours).sum(-1)
        return (1 + squares / np.float32(_ALIKE**2)) ** -3


def splatted(
    planes: np.ndarray, colours: np.ndarray, count: int, cell: Sequence[int]
) -> np.ndarray:
    """Shape `(K, *nodes, count)`: sums of the planes by the nearest node and by colour.

    Nodes lie at multiples of `cell`, up to the first at or past the end.
    """
    nodes = [-(-(length - 1) // side) + 1 for length, side in zip(colours.shape, cell, strict=True)]
    places: Sequence[np.ndarray] = np.indices(colours.shape, sparse=True)
    nearest = [(along + side // 2) // side for along, side in zip(places, cell, strict=True)]
    bins = (np.ravel_multi_index(nearest, nodes) * count + colours).ravel()
    sums = [np.bincount(bins, plane.ravel(), count * math.prod(nodes)) for plane in planes]
    return np.array(sums, np.float32).reshape(len(planes), *nodes, count)


def sliced(table: np.ndarray, colours: np.ndarray, cell: Sequence[int]) -> np.ndarray:
    """Shape `(K, *grid)`: a `splatted` table at each pixel's colour, interpolated between nodes."""
    nodes, grid = table.shape[1:-1], colours.shape
    # For each row of pixels: the rows of nodes around it, and their shares.
    sides = []
    for axis, places in enumerate(np.indices(grid[:-1]).reshape(len(grid) - 1, -1)):
        lower, share = places // cell[axis], np.float32(places % cell[axis] / cell[axis])
        upper, stride = np.minimum(lower + 1, nodes[axis] - 1), math.prod(table.shape[axis + 2 :])
        sides.append([(lower * stride, 1 - share), (upper * stride, share)])
    corners = [tuple(zip(*corner, strict=True)) for corner in itertools.product(*sides)]
    starts = np.stack([sum(offsets) for offsets, _ in corners], 1)
    shares = np.stack([math.prod(parts) for _, parts in corners], 1)
    values = np.empty((len(table), *grid), np.float32)
    table = np.ascontiguousarray(table).reshape(len(table), -1, table.shape[-1])
    rows = np.ascontiguousarray(colours).reshape(len(starts), -1)

    def fill(k: int) -> None:
        blended = np.zeros((nodes[-1] + 1) * table.shape[-1], np.float32)
        _look_up(table[k], rows, starts, shares, cell[-1], blended, values[k].reshape(rows.shape))

    in_parallel(fill, range(len(table)))
    return values


@kernel
def _look_up(
    table: np.ndarray,
    colours: np.ndarray,
    starts: np.ndarray,
    shares: np.ndarray,
    side: int,
    blended: np.ndarray,
    values: np.ndarray,
) -> None:
    (height, width), count = colours.shape, table.shape[1]
    entry, colour, value = flat(table), flat(colours), flat(values)
    per_pixel = np.float32(1 / side)
    row, used = flat(blended), (-(-(width - 1) // side) + 1) * count
    for y in range(height):
        for at in range(used):
            row[at] = 0
        for corner in range(starts.shape[1]):
            share, start = shares[y, corner], starts[y, corner]
            for at in range(used):
                row[at] += share * entry[start + at]
        for node in range(-(-width // side)):
            first = y * width + node * side
            for step in range(min(side, width - node * side)):
                at = node * count + colour[first + step]
                onward = np.float32(step) * per_pixel
                value[first + step] = row[at] + (row[at + count] - row[at]) * onward


@kernel
def _nearest(
    points: np.ndarray, colours: np.ndarray, first: int, stop: int, indices: np.ndarray
) -> None:
    size = points.shape[1]
    point, index = flat(points), flat(indices)
    least, best = on_stack(np.float32, _BATCH), on_stack(np.int32, _BATCH)
    for start in range(first, min(stop, size), _BATCH):
        count = min(_BATCH, min(stop, size) - start)
        for at in range(count):
            least[at], best[at] = np.inf, 0
        for colour in range(len(colours)):
            one, two, three = colours[colour, 0], colours[colour, 1], colours[colour, 2]
            for at in range(count):
                square = (point[start + at] - one) ** 2 + (point[size + start + at] - two) ** 2
                square += (point[2 * size + start + at] - three) ** 2
                best[at] = np.int32(colour) if square < least[at] else best[at]
                least[at] = min(square, least[at])
        for at in range(count):
            index[start + at] = best[at]


@kernel
def _kmeans_plus_plus(points: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Points drawn in turn, each as likely as it is far from those before, as k-means++ starts."""
    size = points.shape[1]
    point = flat(points)
    colours = np.empty((len(draws), 3), np.float32)
    distances = np.full(size, np.float32(1e3))
    for colour in range(len(draws)):
        total = np.float32(0)
        for at in range(size):
            total += distances[at]
        drawn, left = 0, draws[colour] * total - distances[0]
        while left > 0 and drawn + 1 < size:
            drawn += 1
            left -= distances[drawn]
        one, two, three = point[drawn], point[size + drawn], point[2 * size + drawn]
        colours[colour, 0], colours[colour, 1], colours[colour, 2] = one, two, three
        for at in range(size):
            square = (point[at] - one) ** 2 + (point[size + at] - two) ** 2
            square += (point[2 * size + at] - three) ** 2
            distances[at] = min(distances[at], np.sqrt(square))
    return colours
