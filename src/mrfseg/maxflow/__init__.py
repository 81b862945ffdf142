"""Minimum cuts on an undirected grid.

The edge from node `p` to `p + steps[e]` has `capacities[e, p]` in both directions, and carries
`flows[e, p]` forwards. `excesses[p]` is what is left of the node's link to the source (positive)
or the sink (negative). Any flow within the capacities is a valid start.

Diffusion moves most of the flow with vector code, and a tree search finishes exactly. The source
side found is the smallest there is, whatever the order in which flow was pushed, so it does not
depend on the number of threads.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mrfseg.grid import Grid
from mrfseg.maxflow import blocks, diffusion, trees
from mrfseg.maxflow.blocks import BLOCK_BITS, RUN
from mrfseg.resources import in_parallel, thread_count

_STRIPS_PER_THREAD = 2
_SMALLEST_STRIP = 1 << 14
_STRIP_PER_REACH = 8  # Thinner strips would leave most of the work to their seams.
_DIFFUSION_ROUNDS = 24


class Network(NamedTuple):
    steps: np.ndarray
    capacities: np.ndarray
    flows: np.ndarray
    excesses: np.ndarray


def tied_to_source(dtype: np.dtype) -> np.integer:
    """The excess of a node that is fixed on the source side, with its outgoing edges full.

    Every other excess must be smaller in size.
    """
    return dtype.type(1 << 8 * dtype.itemsize - 3)


class MinCut:
    """The working arrays of one grid, reused from cut to cut."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.parents = np.zeros(grid.size, np.uint8)
        self._forest = np.zeros((4, grid.size), np.int32)
        self._directions = trees.direction_table(grid.steps, grid.size)
        self._clock = 0
        self._abandoned = False

    def cut(
        self, network: Network, marks: np.ndarray, prepare: Callable[[np.ndarray], None]
    ) -> np.ndarray:
        """Find a maximum flow, given that only marked blocks hold excess that can move.

        `prepare(runs)` first brings the network up to date on those runs of nodes. The source
        side is then the nodes with a parent or a positive excess. All that are not tied to the
        source lie in the runs returned, and the caller sets their parents back to 0.
        """
        start, stop = self.grid.start, self.grid.stop
        if self._clock > trees.LAST_TICK:
            self._forest[:] = self._clock = 0
        tied = tied_to_source(network.excesses.dtype)

        def cut_strip(strip: tuple[int, int]) -> int:
            runs = blocks.runs(marks, *strip)
            prepare(runs)
            crossings = np.full(len(runs), 2 * RUN, np.int64)
            for _ in range(_DIFFUSION_ROUNDS):
                if self._abandoned or not diffusion.diffuse(
                    *network, tied, marks, runs, crossings, strip[1]
                ):
                    break
            blocks.keep_positive(network.excesses, tied, marks, *strip)
            return self._search(network, marks, blocks.runs(marks, *strip), *strip)

        seams = self._seams(marks)
        try:
            self._clock = max(in_parallel(cut_strip, [*itertools.pairwise([start, *seams, stop])]))
        except BaseException:
            self._abandoned = True
            raise
        if seams:
            reach = self.grid.start
            near_seams = np.zeros_like(marks)
            for seam in seams:
                near_seams[seam - reach >> BLOCK_BITS : (seam + reach >> BLOCK_BITS) + 1] = 1
            runs = blocks.runs(near_seams & marks, start, stop)
            self._clock = self._search(network, marks, runs, start, stop)
        return blocks.runs(marks, start, stop)

    def _seams(self, marks: np.ndarray) -> list[int]:
        """Where to split the nodes so that each strip gets an equal share of marked blocks."""
        threads = thread_count()
        smallest = max(_SMALLEST_STRIP, _STRIP_PER_REACH * self.grid.start)
        count = min(
            threads * _STRIPS_PER_THREAD, (int(np.count_nonzero(marks)) << BLOCK_BITS) // smallest
        )
        if threads == 1 or count < 2:
            return []
        marked = np.flatnonzero(marks)
        return [int(marked[len(marked) * i // count]) << BLOCK_BITS for i in range(1, count)]

    def _search(
        self, network: Network, marks: np.ndarray, runs: np.ndarray, start: int, stop: int
    ) -> int:
        """Finish the flow among the nodes from `start` to `stop`, and return the clock."""
        state = np.array([0, 0, self._clock + 1], np.int64)
        trees.activate(*network, self.parents, self._forest[0], runs, state)
        while state[0] and not self._abandoned:
            trees.search(
                self._directions,
                *network[1:],
                self.parents,
                *self._forest,
                marks,
                start,
                stop,
                state,
            )
        return int(state[2])
