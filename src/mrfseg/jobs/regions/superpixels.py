"""Small regions that follow the edges: watershed basins, merged by colour and size."""

import numpy as np

from mrfseg.compiled import flat, kernel
from mrfseg.components import renumbered
from mrfseg.features.filters import blur, second_moments
from mrfseg.jobs.regions.graph import (
    RegionGraph,
    add_pixels,
    add_rows,
    cracks,
    distinct_pairs,
    extra_islands,
    merge,
)

# Shading changes lightness within an object far more than it changes hue.
_COLOUR_BALANCE = np.array([1, 2.5, 2.5], np.float32)[:, None, None]


def superpixels(lab: np.ndarray, mask: np.ndarray, count: int = 1500) -> np.ndarray:
    """About `count` connected regions, numbered from 0, with -1 where `mask` is false."""
    colour = lab * _COLOUR_BALANCE
    down, _, across = second_moments(blur(colour, 1.2))
    slope = np.sqrt(down + across)
    pieces, n_basins = basins(np.where(mask, slope, np.inf))
    sides = cracks(pieces)
    boundary_of, ends = distinct_pairs(pieces.take(sides), n_basins)
    ridge = slope.take(sides).max(0)
    graph = RegionGraph(
        ends,
        add_rows(np.stack([np.ones_like(ridge), ridge], 1), boundary_of, ends.shape[1]),
        add_pixels([np.ones_like(slope), *colour], pieces, n_basins),
    )
    owners = merge(graph, _merge_cost, fewest=count + extra_islands(mask), patient=False)
    return renumbered(pieces, owners)


def basins(slope: np.ndarray) -> tuple[np.ndarray, int]:
    """A watershed by steepest descent, and its count of basins. An infinite slope is masked.

    scikit-image's floods through a heap, which would take most of the job's time.
    """
    return catchments(_lowest_neighbours(slope))


def _merge_cost(graph: RegionGraph) -> np.ndarray:
    one, other = graph.region_sums.take(graph.ends, 0).transpose(0, 2, 1)
    gap = np.sqrt(sum((one[band] / one[0] - other[band] / other[0]) ** 2 for band in (1, 2, 3)))
    length, ridge = graph.boundary_sums.T
    return (ridge / length + 0.5 * gap + 0.5) * (one[0] * other[0] / (one[0] + other[0])) ** 0.7


@kernel
def _lowest_neighbours(slope: np.ndarray) -> np.ndarray:
    """Each pixel's lowest neighbour by flat index, or -1. Ties go up and left, so none cycle."""
    height, width = slope.shape
    level = flat(slope)
    drains = np.empty((height, width), np.int32)
    drain = flat(drains)
    for y in range(height):
        for x in range(width):
            pixel = lowest = y * width + x
            for other in (pixel - (x > 0), pixel - width * (y > 0)):
                lower = (other != pixel) & (level[other] <= level[lowest])
                lowest = other if lower else lowest
            for other in (pixel + (x + 1 < width), pixel + width * (y + 1 < height)):
                lowest = other if (level[other] < level[lowest]) else lowest
            drain[pixel] = lowest if level[pixel] < np.inf else -1
    return drains


@kernel
def catchments(drains: np.ndarray) -> tuple[np.ndarray, int]:
    """Number the groups of pixels whose `drains` lead to one pixel that drains to itself.

    `drains` holds flat indices, and -1 where masked. Returns the groups and their count.
    """
    groups = np.full(drains.shape, -1, np.int32)
    drain, basin = flat(drains), flat(groups)
    count = 0
    for pixel in range(drains.size):
        if drain[pixel] == pixel:
            basin[pixel] = count
            count += 1
    for pixel in range(drains.size):
        if drain[pixel] >= 0:
            known = pixel
            while basin[known] < 0:
                known = drain[known]
            step = pixel
            while step != known:
                basin[step] = basin[known]
                step = drain[step]
    return groups, count
