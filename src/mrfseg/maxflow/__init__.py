"""Minimum cuts on an undirected grid.

Diffusion moves most of the flow with vector code, and a tree search finishes exactly, helped by
waves where paths are long. The source side found is the smallest there is, whatever the order in
which flow was pushed, so it does not depend on the number of threads.
"""

import itertools
from collections.abc import Callable

import numpy as np

from mrfseg.grid import Grid
from mrfseg.maxflow import blocks, diffusion, trees, waves
from mrfseg.maxflow.blocks import BLOCK_BITS
from mrfseg.maxflow.network import Network
from mrfseg.resources import in_parallel, thread_count

_SMALLEST_STRIP = 1 << 17  # Smaller ones gain less than it takes to wake a thread.
_STRIP_PER_REACH = 8  # Thinner strips would leave most of the work to their seams.
_WORK_PER_CALL = 1 << 22  # The search returns this often, so that Ctrl-C is heard.
# Waves take over once the search has walked this many steps a node, in paths this long.
_STEPS_PER_NODE, _LONG_PATH, _LEAST_PATIENCE = 2, 18, 1 << 14


class MinCut:
    """The working arrays of one grid, reused from cut to cut."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.parents = np.zeros(grid.size, np.uint8)
        self._actives, self._orphans = np.zeros((2, grid.size), np.int32)
        self._depths, self._stamps = np.empty((2, grid.size), np.int32)  # Set as nodes join trees.
        self._directions = trees.direction_table(grid.steps, grid.size)
        self._has_cut = self._abandoned = False

    def cut(
        self, network: Network, marks: np.ndarray, prepare: Callable[[np.ndarray], None]
    ) -> None:
        """Find a maximum flow, given that only marked blocks hold excess that can move.

        `prepare(runs)` first brings the network up to date on those runs of nodes. The source
        side is then the nodes with a parent or a positive excess. All that are not tied to the
        source lie in blocks that are marked by then, and the caller sets their parents back to 0.
        """
        start, stop = self.grid.start, self.grid.stop
        if not self._has_cut:  # Compiled with the rest, or the first hard problem would seem slow.
            self._drain(network, marks, start, start)
            self._has_cut = True

        def cut_strip(strip: tuple[int, int]) -> int:
            runs = blocks.runs(marks, *strip)
            prepare(runs)
            for _ in diffusion.rounds(network, marks, runs, *strip):
                if self._abandoned:
                    break
            blocks.keep_positive(network.excesses, network.tied, marks, *strip)
            return self._search(network, marks, blocks.runs(marks, *strip), *strip, clock=0)

        seams = self._seams(marks)
        try:
            clock = max(in_parallel(cut_strip, [*itertools.pairwise([start, *seams, stop])]))
        except BaseException:
            self._abandoned = True
            raise
        if seams:
            reach = self.grid.start
            near_seams = np.zeros_like(marks)
            for seam in seams:
                near_seams[seam - reach >> BLOCK_BITS : (seam + reach >> BLOCK_BITS) + 1] = 1
            runs = blocks.runs(near_seams & marks, start, stop)
            self._search(network, marks, runs, start, stop, clock)

    def _seams(self, marks: np.ndarray) -> list[int]:
        """Where to split the nodes so that each strip gets an equal share of marked blocks."""
        threads = thread_count()
        smallest = max(_SMALLEST_STRIP, _STRIP_PER_REACH * self.grid.start)
        count = min(threads, (int(np.count_nonzero(marks)) << BLOCK_BITS) // smallest)
        if count < 2:
            return []
        marked = np.flatnonzero(marks)
        return [int(marked[len(marked) * i // count]) << BLOCK_BITS for i in range(1, count)]

    def _search(
        self,
        network: Network,
        marks: np.ndarray,
        runs: np.ndarray,
        start: int,
        stop: int,
        clock: int,
    ) -> int:
        """Finish the flow among the nodes from `start` to `stop`, and return the clock.

        `clock` is no earlier than any stamp in the trees that stand.
        """
        state = self._activated(network, runs, clock)
        marked = int(np.count_nonzero(marks[start >> BLOCK_BITS : stop >> BLOCK_BITS]))
        patience = _STEPS_PER_NODE * (marked << BLOCK_BITS) + _LEAST_PATIENCE
        forest = (self.parents, self._actives, self._orphans, self._depths, self._stamps)
        arrays = (self._directions, *network[1:], *forest, marks)
        drained = False
        while state[trees.HEAD] and not self._abandoned:
            trees.search(*arrays, start, stop, state, min(patience, _WORK_PER_CALL))
            long_paths = state[trees.STEPS] > max(patience, _LONG_PATH * state[trees.PATHS])
            if long_paths and state[trees.HEAD] and not drained:
                self._drain(network, marks, start, stop)
                state, drained = self._activated(network, blocks.runs(marks, start, stop)), True
        return int(state[trees.CLOCK])

    def _activated(self, network: Network, runs: np.ndarray, clock: int = 0) -> np.ndarray:
        state = np.zeros(5, np.int64)
        state[trees.CLOCK] = clock + 1
        trees.activate(*network, self.parents, self._actives, runs, state)
        return state

    def _drain(self, network: Network, marks: np.ndarray, start: int, stop: int) -> None:
        """Fell the trees, and move the remaining flow in waves, in the arrays that they used."""
        alive, queue, heights = self._actives, self._orphans, self._depths
        self.parents[start:stop] = alive[start:stop] = heights[start:stop] = 0
        self._activated(network, blocks.runs(marks, start, stop))
        roots = np.flatnonzero(alive[start:stop]) + start
        end = start + len(roots)
        alive[start:end] = roots
        arrays = (self._directions, *network[1:], heights, alive, queue, marks)
        while (end := waves.wave(*arrays, start, stop, end)) > start and not self._abandoned:
            pass
        alive[start:stop] = queue[start:stop] = 0
