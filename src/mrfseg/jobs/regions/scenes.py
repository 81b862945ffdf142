"""A scene of any bands into uniform regions, at its own resolution.

Neighbours merge in the order of the error that merging adds, for each pixel of boundary
that it removes. That greedily lowers a Potts energy whose classes are the regions' means (Koepfler,
Lopez and Morel 1994).
"""

import numpy as np

from mrfseg.compiled import flat, kernel
from mrfseg.components import renumbered
from mrfseg.features.bands import in_grain_units
from mrfseg.features.contrast import squared_steps
from mrfseg.jobs.regions.graph import (
    RegionGraph,
    add_pixels,
    cracks,
    distinct_pairs,
    extra_islands,
    merge,
)
from mrfseg.jobs.regions.superpixels import catchments

_BOUNDARY_COST = 1.8  # Differences are in units of the grain. This is enough for white noise.
_LINEAR_FROM = 0.2  # Squared differences past this count less, or every bright speck would stay.
_ALIKE = 0.01  # Added to squared differences, so that equal regions merge smallest first.
_MOST_BANDS = 12


def uniform_regions(
    planes: np.ndarray, mask: np.ndarray | None, scale: float = 1, size: float | None = None
) -> np.ndarray:
    """Labels from 0, and -1 where masked, for planes `(C, height, width)`.

    With `size`, the regions have that many pixels on average. Otherwise `scale` changes the
    cost of a boundary.
    """
    inside = np.ones(planes.shape[1:], bool) if mask is None else mask
    values = in_grain_units(planes, inside, _MOST_BANDS)
    pieces, count = _smallest_pieces(values, inside)
    boundary_of, ends = distinct_pairs(pieces.take(cracks(pieces)), count)
    lengths = np.bincount(boundary_of).astype(np.float32)[:, None]
    sums = add_pixels([np.ones_like(values[0]), *values], pieces, count)
    graph = RegionGraph(ends, lengths, sums)
    if size is None:
        owners = merge(graph, _added_error, threshold=_BOUNDARY_COST * scale**0.5)
    else:
        wanted = max(round(np.count_nonzero(inside) / size), 1)
        owners = merge(graph, _added_error, fewest=wanted + extra_islands(inside))
    return renumbered(pieces, owners)


def _smallest_pieces(values: np.ndarray, inside: np.ndarray) -> tuple[np.ndarray, int]:
    """Join each pixel to the neighbour that is most like it, which keeps lines of one pixel."""
    steps = squared_steps(values, [(1, 0), (0, 1)])
    down, across = np.full((2, *inside.shape), np.inf, np.float32)
    np.copyto(down[:-1], steps[1, 0], where=inside[1:] & inside[:-1])
    np.copyto(across[:, :-1], steps[0, 1], where=inside[:, 1:] & inside[:, :-1])
    return catchments(np.where(inside, _closest_neighbours(down, across), np.int32(-1)))


@kernel
def _closest_neighbours(down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """Each pixel's most similar neighbour, by flat index. The first of a mutual pair is a root."""
    height, width = down.shape
    to_below, to_right = flat(down), flat(across)
    choices = np.empty((height, width), np.int32)
    choice = flat(choices)
    for pixel in range(down.size):
        # Ties go to the first pair in scan order, so that no longer cycle can form.
        closest, least = pixel, np.float32(np.inf)
        if pixel >= width and to_below[pixel - width] < least:
            closest, least = pixel - width, to_below[pixel - width]
        if pixel > 0 and to_right[pixel - 1] < least:
            closest, least = pixel - 1, to_right[pixel - 1]
        if to_right[pixel] < least:
            closest, least = pixel + 1, to_right[pixel]
        if to_below[pixel] < least:
            closest = pixel + width
        choice[pixel] = closest
        if closest < pixel and choice[closest] == pixel:
            choice[closest] = closest
    return choices


def _added_error(graph: RegionGraph) -> np.ndarray:
    return _errors_per_length(graph.ends, graph.region_sums, graph.boundary_sums)


@kernel
def _errors_per_length(ends: np.ndarray, sums: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    columns = sums.shape[1]
    total = flat(sums)
    errors = np.empty(ends.shape[1], np.float32)
    for pair in range(ends.shape[1]):
        one, other = ends[0, pair] * columns, ends[1, pair] * columns
        per_one, per_other = np.float32(1) / total[one], np.float32(1) / total[other]
        # It fades with size, or a large flat area would keep a boundary for no reason.
        squared = np.float32(_ALIKE) * np.sqrt(per_one + per_other)
        for band in range(1, columns):
            squared += (total[one + band] * per_one - total[other + band] * per_other) ** 2
        error = squared / np.sqrt(np.float32(1) + squared / np.float32(_LINEAR_FROM))
        errors[pair] = error / ((per_one + per_other) * lengths[pair, 0])
    return errors
