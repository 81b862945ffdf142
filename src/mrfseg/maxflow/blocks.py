"""Marks on blocks of nodes, so that a cut visits only the parts of the grid that need it."""

import numpy as np

from mrfseg.compiled import flat, kernel

BLOCK_BITS = 6
BLOCK = 1 << BLOCK_BITS
RUN = 2048
"""Vector passes take at most this many nodes at a time, to stay in the first cache."""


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
        end = min((first | BLOCK - 1) + 1, stop)
        if marked[first >> BLOCK_BITS]:
            while end < stop and end - first <= RUN - BLOCK and marked[end >> BLOCK_BITS]:
                end = min(end + BLOCK, stop)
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
    first = start
    while first < stop:
        end = min((first | BLOCK - 1) + 1, stop)
        if marked[first >> BLOCK_BITS]:
            found = False
            for node in range(first, end):
                found |= (excess[node] > 0) & (excess[node] != tied)
            marked[first >> BLOCK_BITS] = found
        first = end
