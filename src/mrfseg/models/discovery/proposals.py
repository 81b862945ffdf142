"""Proposals: the image's values, more or less smoothed, cut into a row of cells.

Every run of cells in a row is a candidate for a class.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mrfseg.compiled import flat, kernel, on_stack
from mrfseg.models.discovery.lattice import Lattice, Tally, spread_evenly
from mrfseg.models.discovery.views import View

N_CELLS = 40
_SMOOTHING_STEPS = {1: (1, 2, 4), 2: (1, 2, 4), 3: (1, 2)}  # By the number of axes.
_POINTS = 1 << 14
_BLOCK = 256


class Proposal(NamedTuple):
    level: int
    """How many times the values were smoothed."""
    planes: np.ndarray
    """Those values, shape `(D, pixels)`. With one plane, the cells are ranges of it."""
    cells: np.ndarray
    """Each pixel's cell, before they were put in a row."""
    row: np.ndarray
    """The cells that hold any pixel, in their order."""
    tally: Tally
    """Of those cells, in that order."""
    borders: np.ndarray
    """With one plane, the value that parts each of them from the next."""
    setting: tuple[float, ...]
    """What the judge is told of how it was made."""


def proposals(view: View, lattice: Lattice) -> Iterator[Proposal]:
    """For one view, from the sharpest to the smoothest."""
    planes = raw = view.planes
    kind = (len(lattice.strides) == 3, view.n_bands > 1, len(raw) > 1, view.curve / 3)
    for level, step in enumerate((0, *_SMOOTHING_STEPS[len(lattice.strides)])):
        if level:
            planes = lattice.smoothed(lattice.despiked(raw) if level == 1 else planes, step)
        points = lattice.points(planes)
        centres = _levels(points[0])[:, None] if len(raw) == 1 else _clusters(points)
        cells = nearest(planes, centres)
        tally = lattice.tally(planes, raw, cells, len(centres))
        row = np.flatnonzero(tally.counts)
        if len(raw) > 1:
            row = row[_seriated(tally.picked(row))]
        borders = (centres[row[:-1], 0] + centres[row[1:], 0]) / 2
        setting = (level / 2, level == 0, level == 1, *kind)
        yield Proposal(level, planes, cells, row, tally.picked(row), borders, setting)


def _levels(values: np.ndarray) -> np.ndarray:
    """Centres as dense as the root of the histogram: between even in rank and even in range."""
    ranked = np.sort(values)
    reach = np.log(len(values) + 1)
    logits = np.r_[np.linspace(-reach, reach, 96), np.linspace(-2, 2, 48)]
    ranks = np.unique(np.rint((len(values) - 1) / (1 + np.exp(logits))).astype(int))
    knots = ranked[ranks].astype(float)
    gaps, masses = np.diff(knots), np.diff(ranks)
    roots = np.sqrt(masses * gaps)
    # A quarter go by rank alone, for classes that are narrow beside the whole range.
    measure = np.r_[0, np.cumsum(3 * roots + roots.sum() * masses / len(values) * (gaps > 0))]
    return np.interp((np.arange(N_CELLS) + 0.5) / N_CELLS * measure[-1], measure, knots)


def _clusters(points: np.ndarray) -> np.ndarray:
    """Centres `(N_CELLS, D)`, by halving cells. Chance has no say."""
    points = points.take(spread_evenly(points.shape[1], _POINTS), axis=1)
    centres = _halved(np.array(points.T, float, order="C"))
    for _ in range(2):  # Lloyd's steps move the borders into the gaps.
        members = nearest(points, centres)
        sizes = np.bincount(members, minlength=len(centres))[:, None]
        sums = np.transpose([np.bincount(members, axis, len(centres)) for axis in points])
        np.divide(sums, sizes, out=centres, where=sizes > 0)
    return centres


def _halved(points: np.ndarray) -> np.ndarray:
    """The widest cell of points `(n, D)` is cut across its main axis, again and again."""
    dims = points.shape[1]
    cells, moments = [points], np.zeros((N_CELLS + 1, dims + 1, dims))
    _split(points, np.zeros(dims), 1.0, moments[0], moments[-1])
    widths = [1.0]
    while len(cells) < N_CELLS and widths[widest := int(np.argmax(widths))] > 1e-12:
        cell, halves = cells[widest], (moments[widest], moments[len(cells)])
        axis = np.linalg.eigh(halves[0][1:])[1][:, -1]
        size = _split(cell, axis, axis @ halves[0][0], *halves)
        if 0 < size < len(cell):
            cells[widest] = cell[:size]
            cells.append(cell[size:])
            widths[widest] = halves[0][1:].trace() / size**0.5
            widths.append(halves[1][1:].trace() / (len(cell) - size) ** 0.5)
        else:
            halves[0][0], widths[widest] = cell[0], 0.0
    return moments[: len(cells), 0].copy()


@kernel
def _split(
    points: np.ndarray, axis: np.ndarray, level: float, lower: np.ndarray, upper: np.ndarray
) -> int:
    """Move the points below `level` to the front, and count them. Each side's table gets its
    centre as the first row, and its scatter matrix below that."""
    value, (count, dims), size = flat(points), points.shape, 0
    for point in range(count):
        height = 0.0
        for one in range(dims):
            height += axis[one] * value[point * dims + one]
        for one in range(dims):
            here, front = point * dims + one, size * dims + one
            value[here], value[front] = value[front], value[here]
        size += height < level
    for table, start, stop in ((lower, 0, size), (upper, size, count)):
        for one in range(dims):
            total = 0.0
            for point in range(start, stop):
                total += value[point * dims + one]
            table[0, one] = total / max(stop - start, 1)
            for other in range(one + 1):
                total, centre = 0.0, table[0, other]
                for point in range(start, stop):
                    offset = value[point * dims + one] - table[0, one]
                    total += offset * (value[point * dims + other] - centre)
                table[1 + one, other] = table[1 + other, one] = total
    return size


def _seriated(tally: Tally) -> np.ndarray:
    """An order in which cells that are alike, and have like neighbours, stand together."""
    if len(tally.counts) < 3:
        return np.arange(len(tally.counts))
    from scipy.cluster import hierarchy  # Slow to import, and one band does not need it.

    touching = tally.pairs[0] + np.eye(len(tally.counts))
    around = touching @ tally.means / touching.sum(axis=1, keepdims=True)
    tree = hierarchy.linkage(around + 0.3 * tally.means, "average", optimal_ordering=True)
    order = hierarchy.leaves_list(tree)
    return order if around[order[0], 0] <= around[order[-1], 0] else order[::-1]


def nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The index, as uint8, of the centre `(B, D)` that is nearest to each point `(D, n)`."""
    cells = np.empty(points.shape[1], np.uint8)
    _nearest(np.ascontiguousarray(points), np.ascontiguousarray(centres, np.float32), cells)
    return cells


@kernel
def _nearest(points: np.ndarray, centres: np.ndarray, cells: np.ndarray) -> None:
    value, cell_of, (n_bands, size) = flat(points), flat(cells), points.shape
    square, least = on_stack(np.float32, _BLOCK), on_stack(np.float32, _BLOCK)
    winner = on_stack(np.int32, _BLOCK)
    for first in range(0, size, _BLOCK):
        count = min(_BLOCK, size - first)
        for i in range(_BLOCK):
            least[i], winner[i], square[i] = np.inf, 0, 0
        for cell in range(len(centres)):
            for band in range(n_bands):
                centre, start = centres[cell, band], band * size + first
                for i in range(count):
                    square[i] += (value[start + i] - centre) * (value[start + i] - centre)
            for i in range(_BLOCK):
                winner[i] = max(winner[i], np.int32(cell * (square[i] < least[i])))
                least[i], square[i] = min(least[i], square[i]) + np.float32(0), 0
        for i in range(count):
            cell_of[first + i] = winner[i]
