"""Marks on blocks of nodes, so that a cut visits only the parts of the network that need it."""

import numpy as np

from mrfseg.compiled import Pointer, flat, inlined, kernel
from mrfseg.lanes import LANES, as_bits, load, store, where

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


@inlined
def can_give(excess: Pointer, first: int) -> bool:
    """Whether any of a block's worth of nodes, from `first` on, has excess and is not tied."""
    most = load(excess, first) * 4  # This turns `Network.tied`, and only that, into the sign bit.
    for node in range(first + LANES, first + BLOCK, LANES):
        most = max(most, load(excess, node) * 4)
    return as_bits(most > 0) != 0


@kernel
def lower(excesses: np.ndarray, tied: np.integer, amount: int) -> None:
    """Take `amount` from the excess of every node that is not tied."""
    excess = flat(excesses)
    for node in range(0, excesses.size, LANES):
        own = load(excess, node)
        store(excess, node, where(own == tied, own, own - amount))


@kernel
def keep_givers(excesses: np.ndarray, marks: np.ndarray, start: int, stop: int) -> None:
    """Unmark the blocks in which no node has excess that could move."""
    excess, marked = flat(excesses), flat(marks)
    for first in range(start, stop, BLOCK):
        if marked[first >> BLOCK_BITS]:
            marked[first >> BLOCK_BITS] = can_give(excess, first)
