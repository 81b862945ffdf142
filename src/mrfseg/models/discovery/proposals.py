"""Proposals: the image's values, more or less smoothed, cut into a row of cells.

Every run of cells in a row is a candidate for a class.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mrfseg.compiled import flat, kernel, on_stack
from mrfseg.models.discovery.lattice import Lattice, Tally, spread_evenly

N_CELLS = 40
_SMOOTHING_STEPS = {1: (1, 2, 4), 2: (1, 2, 4), 3: (1, 2)}  # By the number of axes.
_BULK = (0.005, 0.995)  # The quantiles whose distance is the unit of the values.
_LINEAR_REACH = 8.0  # In that unit. Farther values are drawn in, so that they rule no average.
_MOST_AXES = 4
_POINTS = 4096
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


def views(bands: list[np.ndarray], lattice: Lattice) -> list[np.ndarray]:
    """Planes in units of their own: one band, or the main axis of several and then their space."""
    if len(bands) == 1:
        return [_standardized(bands[0], lattice)[None]]
    planes = np.array([_standardized(band, lattice) for band in bands])
    at = lattice.at[spread_evenly(len(lattice.at), (1 << 20) // len(bands))]
    here = planes.take(at, axis=1)
    noise = np.zeros((len(bands), len(bands)))
    for beside in lattice.beside(at)[1::2]:
        steps = planes.take(beside, axis=1) - here
        noise += steps @ steps.T / (2 * len(at) * len(lattice.strides))
    here -= here.mean(axis=1, keepdims=True)
    # Most of the noise is taken off, so that the axes follow what neighbours share.
    axes = np.linalg.eigh(here @ here.T / len(at) - 0.9 * noise)[1][:, ::-1][:, :_MOST_AXES]
    axes *= np.where(axes.sum(axis=0) < 0, -1, 1)
    noise = axes.T @ noise @ axes
    noise += (0.05 * np.trace(noise) / len(noise) + 1e-8) * np.eye(len(noise))
    whitened = np.linalg.solve(np.linalg.cholesky(noise / noise[0, 0]), axes.T)
    return [axes[:, :1].T.astype("f") @ planes, whitened.astype("f") @ planes]


def _standardized(band: np.ndarray, lattice: Lattice) -> np.ndarray:
    values = band.ravel()[lattice.at].astype(float)
    ranked = np.sort(values)
    low, middle, high = ranked[
        np.rint(np.array([_BULK[0], 0.5, _BULK[1]]) * (len(ranked) - 1)).astype(int)
    ]
    unit = high - low
    if not unit:  # Nearly all pixels have one value.
        others = np.abs(ranked[ranked != middle] - middle)
        unit = np.median(others) if len(others) else 1.0
    values -= middle
    with np.errstate(over="ignore"):
        values /= _LINEAR_REACH * unit
    plane = np.zeros(band.size, np.float32)
    plane[lattice.at] = _LINEAR_REACH * np.arcsinh(values.clip(-1e4, 1e4, out=values).astype("f"))
    return plane


def proposals(raw: np.ndarray, lattice: Lattice) -> Iterator[Proposal]:
    """For one view, from the sharpest to the smoothest."""
    planes = raw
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
        yield Proposal(level, planes, cells, row, tally.picked(row), borders)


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
    """Centres `(N_CELLS, D)`, by halving cells. Neither chance nor the pixels' order has a say."""
    if points.shape[1] > 4 * _POINTS:
        points = points[:, np.argsort(points[0])[spread_evenly(points.shape[1], 4 * _POINTS)]]

    def described(cell: np.ndarray) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        centre = cell.mean(axis=1, dtype=float)
        offsets = cell - centre[:, None].astype("f")
        scatter = offsets @ offsets.T
        return np.trace(scatter) / cell.shape[1] ** 0.5, centre, scatter, cell

    cells = [described(points)]
    for _ in range(N_CELLS - 1):
        widest = max(range(len(cells)), key=lambda index: cells[index][0])
        _, centre, scatter, cell = cells[widest]
        axis = np.linalg.eigh(scatter)[1][:, -1]
        upper = axis @ cell > axis @ centre
        if upper.all() or not upper.any():
            break
        cells[widest : widest + 1] = [described(cell.compress(h, axis=1)) for h in (upper, ~upper)]
    centres = np.array([cell[1] for cell in cells])
    for _ in range(2):  # Lloyd's steps move the borders into the gaps.
        members = nearest(points, centres)
        sizes = np.bincount(members, minlength=len(centres))[:, None]
        sums = np.transpose([np.bincount(members, axis, len(centres)) for axis in points])
        np.divide(sums, sizes, out=centres, where=sizes > 0)
    return centres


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
