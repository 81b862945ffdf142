"""Marks on blocks of nodes, so that a cut visits only the parts of the network that need it."""

import numpy as np

from mrfseg.compiled import flat, kernel
from mrfseg.lanes import LANES, as_bits, as_flags, load

BLOCK_BITS = 6
BLOCK = 1 << BLOCK_BITS
_LONGEST_RUN = 2048
"""So that the passes over one run stay in the cache."""


def runs(marks: np.ndarray, start: int, stop: int) -> np.ndarray:
    """The (first, end) nodes of the marked stretches between `start` and `stop`."""
    bounds = np.empty(((stop - start) // BLOCK + 2, 2), np.int64)
    return bounds[: _find_runs(marks, start, stop, bounds)]


@kernel
def _find_runs(marks: np.ndarray, start: int, stop: int, runs: np.ndarray) -> int:
    marked, bounds = flat(marks), flat(runs)
    count = 0
    first = start
    while first < stop:
        end = first + BLOCK
        if marked[first >> BLOCK_BITS]:
            while end < stop and end - first < _LONGEST_RUN and marked[end >> BLOCK_BITS]:
                end += BLOCK
            bounds[2 * count], bounds[2 * count + 1] = first, end
            count += 1
        first = end
    return count


@kernel
def keep_positive(
    excesses: np.ndarray, tied: np.integer, marks: np.ndarray, start: int, stop: int
) -> None:
    """Unmark the blocks in which no node has excess that could move."""
    excess, marked = flat(excesses), flat(marks)
    for first in range(start, stop, BLOCK):
        if marked[first >> BLOCK_BITS]:
            found = as_flags(0)
            for node in range(first, first + BLOCK, LANES):
                found = found | (load(excess, node) > 0) & (load(excess, node) != tied)
            marked[first >> BLOCK_BITS] = as_bits(found) != 0
