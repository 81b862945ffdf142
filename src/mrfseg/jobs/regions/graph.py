"""A graph of touching regions, and greedy merging on it."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Self

import numpy as np

from mrfseg.compiled import flat, kernel
from mrfseg.components import connected

_DWARFED = 20  # A region this many times larger may take several others in one round.
_CANDIDATES_PER_REGION = 0.8  # More would make fewer rounds, and a less greedy order.


class RegionGraph(NamedTuple):
    """Every measure is a sum, so merged regions and merged boundaries just add their rows."""

    ends: np.ndarray
    """Shape `(2, boundaries)`, int32: the two regions, the lower first."""
    boundary_sums: np.ndarray
    """Shape `(boundaries, measures)`, float32. The first measure is the length."""
    region_sums: np.ndarray
    """Shape `(regions, measures)`, float32. The first measure is the area."""

    def contracted(self, owners: np.ndarray, count: int) -> Self:
        """The graph once each region has become part of its owner."""
        boundary_of, ends = distinct_pairs(owners.take(self.ends), count)
        boundary_sums = add_rows(self.boundary_sums, boundary_of, ends.shape[1])
        return type(self)(ends, boundary_sums, add_rows(self.region_sums, owners, count))


def merge(
    graph: RegionGraph,
    score: Callable[[RegionGraph], np.ndarray],
    *,
    threshold: float = np.inf,
    fewest: int = 1,
    patient: bool = True,
) -> np.ndarray:
    """Remove the boundaries that score lowest, and return each region's final owner.

    It stops when none scores under `threshold`, or `fewest` regions are left. Each round merges
    many pairs, so that scores are computed for whole arrays at once. If `patient`, a region whose
    best partner is taken waits for the next round; otherwise it takes its next best.
    """
    count = len(graph.region_sums)
    final_owners = np.arange(count, dtype=np.int32)
    while count > fewest and graph.ends.size:
        scores = score(graph)
        rank = min(int(_CANDIDATES_PER_REGION * count), len(scores) - 1)
        weak = np.flatnonzero((scores <= np.partition(scores, rank)[rank]) & (scores < threshold))
        if not len(weak):
            break
        candidates = graph.ends.take(weak[np.argsort(scores[weak], kind="stable")], 1)
        owners, count = _pair_off(candidates, graph.region_sums, count - fewest, patient)
        graph, final_owners = graph.contracted(owners, count), owners.take(final_owners)
    return final_owners


def extra_islands(inside: np.ndarray) -> int:
    """The parts of a mask beyond the first. They cannot merge, so they must not use up a count."""
    return 0 if inside.all() else connected(inside.astype(np.int32) - 1)[1] - 1


def add_pixels(planes: Iterable[np.ndarray], regions: np.ndarray, count: int) -> np.ndarray:
    """Shape `(count, planes)`: the sum of each plane over each region."""
    return np.hstack([add_rows(plane.reshape(-1, 1), regions.ravel(), count) for plane in planes])


@kernel
def cracks(regions: np.ndarray) -> np.ndarray:
    """Flat indices `(2, N)` of the unmasked pixels that face each other across a boundary."""
    height, width = regions.shape
    region = flat(regions)
    pixels = np.empty((2, 2 * regions.size), np.int32)
    count = 0
    for y in range(height):
        for x in range(width):
            pixel = y * width + x
            for other in (pixel + (x + 1 < width), pixel + width * (y + 1 < height)):
                pixels[0, count], pixels[1, count] = pixel, other
                own, beside = region[pixel], region[other]
                count += (own != beside) & (own >= 0) & (beside >= 0)
    return pixels[:, :count]


@kernel
def distinct_pairs(pairs: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Number the unordered pairs in `(2, N)`, with -1 for a region paired with itself.

    Returns each pair's number, and the distinct pairs.
    """
    total = pairs.shape[1]
    numbers = np.empty(total, np.int32)
    ends = np.empty((2, total), np.int32)
    newest = np.full(count, -1, np.int32)
    older = np.empty(total, np.int32)
    found = 0
    for index in range(total):
        low, high = min(pairs[0, index], pairs[1, index]), max(pairs[0, index], pairs[1, index])
        number = -1
        if low != high:
            number = newest[low]
            while number >= 0 and ends[1, number] != high:
                number = older[number]
            if number < 0:
                number = found
                ends[0, number], ends[1, number] = low, high
                older[number] = newest[low]
                newest[low] = number
                found += 1
        numbers[index] = number
    return numbers, ends[:, :found]


@kernel
def add_rows(rows: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """Sum the rows of each group. Group -1 is left out."""
    width = rows.shape[1]
    sums = np.zeros((count, width), np.float32)
    source, target = flat(rows), flat(sums)
    for row in range(len(rows)):
        if groups[row] >= 0:
            start = groups[row] * width
            for column in range(width):
                target[start + column] += source[row * width + column]
    return sums


@kernel
def _pair_off(
    candidates: np.ndarray, region_sums: np.ndarray, most_merges: int, patient: bool
) -> tuple[np.ndarray, int]:
    count = len(region_sums)
    host = np.full(count, -1, np.int32)
    taken = np.full(count, 0, np.int32)
    for index in range(candidates.shape[1]):
        small, large = candidates[0, index], candidates[1, index]
        if region_sums[small, 0] > region_sums[large, 0]:
            small, large = large, small
        # A background among thousands of specks would otherwise need a round for each.
        dwarfs = region_sums[large, 0] > _DWARFED * region_sums[small, 0] and host[large] < 0
        merges = most_merges > 0 and not taken[small] and (dwarfs or not taken[large])
        if merges:
            host[small] = large
            most_merges -= 1
        if merges or patient:
            taken[small] = taken[large] = 1
    owners = np.empty(count, np.int32)
    left = 0
    for region in range(count):
        owners[region] = left
        left += host[region] < 0
    for region in range(count):
        if host[region] >= 0:
            owners[region] = owners[host[region]]
    return owners, left
