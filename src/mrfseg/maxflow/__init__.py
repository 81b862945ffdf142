"""Minimum cuts on an undirected grid or graph.

Diffusion moves most of the flow, and a tree search finishes exactly, helped by waves where paths
are long. The source side found is the smallest there is, whatever the order in which flow was
pushed, so it does not depend on the number of threads.
"""

import itertools
from collections.abc import Callable

import numpy as np

from mrfseg.lanes.aligned import aligned_empty, aligned_zeros
from mrfseg.maxflow import blocks, diffusion, trees, waves
from mrfseg.maxflow.blocks import BLOCK_BITS
from mrfseg.maxflow.network import CUT_OFF, Neighbourhood, Network, Strip
from mrfseg.resources import in_parallel, thread_count

# Smaller strips gain less than it costs to share the caches. Where flow travels, twice this.
_SMALLEST_STRIP = 1 << 17
_STRIP_PER_REACH = 32  # Thinner strips would leave most of the work to their seams.
_WORK_PER_CALL = 1 << 22  # The search returns this often, so that Ctrl-C is heard.
# Waves take over once the search has done this much work an edge, and this much for each path.
# Where flow travels, a quarter as much an edge will do.
_WORK_PER_EDGE, _LONG_PATH, _LEAST_PATIENCE = 1, 40, 1 << 14
_USUAL_PATH = 100  # Paths that are longer still use up the patience sooner.
_MOST_WAVES, _DRAINED_WORK_PER_EDGE = 64, 100  # After these limits, the next step takes over.
_NARROW_SHARE = 0.15  # Of the mean capacity: an edge with no more room is a leak, not a channel.
_SAMPLE = 1024
_compiled: set[tuple[type, np.dtype]] = set()


class MinCut:
    """The working arrays of one neighbourhood, reused from cut to cut."""

    def __init__(self, neighbourhood: Neighbourhood) -> None:
        self.neighbourhood = neighbourhood
        size = neighbourhood.size
        arc_type = np.uint8 if neighbourhood.first_arcs is None else np.int32
        room = aligned_zeros((size * (np.dtype(arc_type).itemsize + 1),), np.uint8)
        self.parents, self._queued = room[:-size].view(arc_type), room[-size:]
        self._arcs = (neighbourhood.arcs, neighbourhood.first_arcs)
        self._abandoned = False

    def cut(
        self,
        network: Network,
        marks: np.ndarray,
        prepare: Callable[[np.ndarray], None],
        travels: bool,
    ) -> None:
        """Find a maximum flow, given that only marked blocks hold excess that can move.

        `prepare(runs)` first brings the network up to date on those runs of nodes. The source
        side is then the nodes with a parent or a positive excess. All that are not tied to the
        source lie in blocks that are marked by then, and the caller sets their parents back to 0.
        Flow `travels` if few nodes are linked to the source or the sink.
        """
        whole = start, stop = self.neighbourhood.start, self.neighbourhood.stop
        if (kind := (type(self.neighbourhood), network.flows.dtype)) not in _compiled:
            # Compile the rarer kernels with the rest, or the first hard problem would seem slow.
            self._drain(network, marks, (start, start))
            self.neighbourhood.sweep(network, marks, blocks.runs(marks, start, start), stop, 0, 0)
            _compiled.add(kind)

        def cut_strip(strip: Strip) -> None:
            runs = blocks.runs(marks, *strip)
            prepare(runs)
            for _ in diffusion.rounds(self.neighbourhood, network, marks, runs, strip):
                if self._abandoned:
                    break
            self._finish(network, marks, _givers(network, marks, strip), strip, travels)

        seams = self._seams(marks, travels)
        if not seams:
            cut_strip(whole)
            return
        try:
            in_parallel(cut_strip, [*itertools.pairwise([start, *seams, stop])])
        except BaseException:
            self._abandoned = True
            raise
        reach, near_seams = self.neighbourhood.reach, np.zeros_like(marks)
        for seam in seams:
            near_seams[max(seam - reach, 0) >> BLOCK_BITS : (seam + reach >> BLOCK_BITS) + 1] = 1
        self._finish(network, marks, blocks.runs(near_seams & marks, *whole), whole, travels)

    def _seams(self, marks: np.ndarray, travels: bool) -> list[int]:
        """Where to split the nodes so that each strip gets an equal share of marked blocks."""
        thick = _STRIP_PER_REACH * self.neighbourhood.reach
        smallest = max(_SMALLEST_STRIP << travels, thick)
        count = (int(np.count_nonzero(marks)) << BLOCK_BITS) // smallest
        if count < 2:
            return []
        marked, count = np.flatnonzero(marks), min(count, thread_count())
        return [int(marked[len(marked) * i // count]) << BLOCK_BITS for i in range(1, count)]

    def _edges_in(self, strip: Strip) -> int:
        return (strip[1] - strip[0]) * self.neighbourhood.n_edges // self.neighbourhood.size

    def _finish(
        self, network: Network, marks: np.ndarray, runs: np.ndarray, strip: Strip, travels: bool
    ) -> None:
        """Finish the flow among the nodes of `strip`, searching from those in `runs`."""
        patience = (_WORK_PER_EDGE * self._edges_in(strip) >> 2 * travels) + _LEAST_PATIENCE
        while len(runs) and not self._search(network, marks, runs, strip, patience):
            self._drain(network, marks, strip)
            runs = _givers(network, marks, strip)
            patience = max(4 * patience, _DRAINED_WORK_PER_EDGE * self._edges_in(strip))

    def _search(
        self, network: Network, marks: np.ndarray, runs: np.ndarray, strip: Strip, patience: int
    ) -> bool:
        """Returns whether it finished. Where paths are long it gives up, and fells its trees."""
        actives, state = np.empty(strip[1] - strip[0], np.int32), np.zeros(5, np.int64)
        state[trees.QUEUED] = self.neighbourhood.frontier(network, self.parents, runs, actives)
        room = (actives, np.empty_like(actives), np.zeros(trees.MEMO_SHAPE, np.int64))
        arrays = (*self._arcs, *network, self.parents, self._queued, marks, *strip, *room)
        budget = min(patience // 8 + 1, _WORK_PER_CALL)
        while True:
            trees.search(*arrays, state, budget)
            if not state[trees.QUEUED] or self._abandoned:
                return True
            work = int(state[trees.WORK])
            per_path = work // (int(state[trees.PATHS]) + 1)
            if per_path >= _LONG_PATH and work * per_path >= patience * _USUAL_PATH:
                self.parents[slice(*strip)] = self._queued[slice(*strip)] = 0
                return False

    def _drain(self, network: Network, marks: np.ndarray, strip: Strip) -> None:
        """Move nearly all the remaining flow, and mark the whole strip.

        Waves fill a few wide channels quickly, but many narrow leaks only one after another. Trees
        press on all leaks at once, but then flood whatever lies behind. So waves first fill the
        wide channels. Every node that still has a wide way to a deficit is then lent one, which
        stops the trees there, and more waves carry on what the trees have delivered.
        """
        nodes, marked = slice(*strip), slice(strip[0] >> BLOCK_BITS, strip[1] >> BLOCK_BITS)
        sample = network.capacities[:: len(network.capacities) // _SAMPLE | 1]
        narrow = int(_NARROW_SHARE * sample.sum(dtype=float) / max(np.count_nonzero(sample), 1))
        heights = aligned_empty((self.neighbourhood.size,), np.int32)
        heights.fill(CUT_OFF)
        self._waves(network, heights, narrow, strip)

        loans = (heights[nodes] < CUT_OFF) * network.excesses.dtype.type(narrow)
        network.excesses[nodes] -= loans
        marks[marked] = 1
        patience = _DRAINED_WORK_PER_EDGE * self._edges_in(strip)
        self._search(network, marks, _givers(network, marks, strip), strip, patience)
        self.parents[nodes] = 0
        network.excesses[nodes] += loans

        self._waves(network, heights, 0, strip)
        marks[marked] = 1

    def _waves(self, network: Network, heights: np.ndarray, narrow: int, strip: Strip) -> None:
        """Run waves until no excess has a way to a deficit with more room than `narrow`."""
        lists = (aligned_empty(heights.shape, np.int32), np.empty(strip[1] - strip[0], np.int32))
        budget = int(self.neighbourhood.raises_per_node * (strip[1] - strip[0])) + 1
        for _ in range(_MOST_WAVES):
            waves.measure(self.neighbourhood, network, heights, lists[1], narrow, strip)
            unfinished = waves.wave(*self._arcs, *network, heights, *lists, narrow, *strip, budget)
            if not unfinished or self._abandoned:
                break


def _givers(network: Network, marks: np.ndarray, strip: Strip) -> np.ndarray:
    """The runs of marked blocks with excess that can move. The others lose their marks."""
    blocks.keep_givers(network.excesses, marks, *strip)
    return blocks.runs(marks, *strip)
