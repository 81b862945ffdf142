"""A grid as a neighbourhood: every neighbour is a fixed step away, so passes are vector code."""

import numpy as np

from mrfseg.compiled import Pointer, flat, inlined, kernel
from mrfseg.grid import Grid
from mrfseg.lanes import LANES, as_bits, as_flags, count, load, lowest_bit, shuffle, store, where
from mrfseg.maxflow.blocks import BLOCK, BLOCK_BITS, can_give
from mrfseg.maxflow.diffusion import pushed
from mrfseg.maxflow.network import FIRST_ARC, Network, Strip
from mrfseg.maxflow.raster import raster_passes

MAX_OFFSETS = 126
"""So that the arc to a node's parent fits in a byte."""

# Sixteen nodes in a row, parted into the even and the odd ones, and joined again. These orders
# keep within each half of a register, which is cheapest.
_EVENS, _ODDS = shuffle(0, 2, 8, 10, 4, 6, 12, 14), shuffle(1, 3, 9, 11, 5, 7, 13, 15)
_FRONT, _REAR = shuffle(0, 8, 1, 9, 4, 12, 5, 13), shuffle(2, 10, 3, 11, 6, 14, 7, 15)


class Lattice:
    """The edge from node `p` to `p + steps[e]` has the number `e * size + p`."""

    first_arcs: np.ndarray | None = None
    raises_per_node = 0.03

    def __init__(self, grid: Grid) -> None:
        self.steps = grid.steps
        self.start, self.stop, self.size = grid.start, grid.stop, grid.size
        self.n_edges, self.reach = len(grid.steps) * grid.size, grid.start
        self.pushes_per_path = 15 * BLOCK * max(len(grid.steps), 2)
        self.arcs = np.zeros((FIRST_ARC + 2 * len(grid.steps), 4), np.int64)
        for edge, step in enumerate(grid.steps):
            ahead = FIRST_ARC + 2 * edge
            self.arcs[ahead] = step, edge * grid.size, 1, ahead + 1
            self.arcs[ahead + 1] = -step, edge * grid.size - step, -1, ahead

    def open_edges(
        self, network: Network, runs: np.ndarray, layers: int, strip: Strip
    ) -> np.ndarray:
        needs = np.zeros(self.size >> BLOCK_BITS, np.int32)
        _count_open_edges(self.steps, *network, runs, needs, layers, *strip)
        return needs

    def sweep(
        self,
        network: Network,
        marks: np.ndarray,
        runs: np.ndarray,
        stop: int,
        sweeps: int,
        damping: int,
    ) -> None:
        _sweep(self.steps, *network, marks, runs, stop, sweeps, damping)

    def frontier(
        self, network: Network, parents: np.ndarray, runs: np.ndarray, nodes: np.ndarray
    ) -> int:
        return _find_frontier(self.steps, *network, parents, runs, nodes)

    def raster(
        self, network: Network, heights: np.ndarray, narrow: int, strip: Strip
    ) -> np.ndarray:
        return raster_passes(self.steps, network, heights, narrow, strip)


@kernel
def _count_open_edges(
    steps: np.ndarray,
    capacities: np.ndarray,
    flows: np.ndarray,
    excesses: np.ndarray,
    runs: np.ndarray,
    needs: np.ndarray,
    layers: int,
    start: int,
    stop: int,
) -> None:
    """Count the edges with room from a node with excess to one without.

    Each block's count is added to the needs of those up to `layers` above and below it.
    """
    capacity, flow, excess = flat(capacities), flat(flows), flat(excesses)
    step_of, bounds, need = flat(steps), flat(runs), flat(needs)
    for run in range(len(runs)):
        for first in range(bounds[2 * run], bounds[2 * run + 1], BLOCK):
            found, layer, gives_here = 0, 0, can_give(excess, first)
            for edge in range(steps.size):
                step, links = step_of[edge], edge * excesses.size
                layer = max(layer, step)
                if not gives_here and not can_give(excess, first + step):
                    continue
                for node in range(first, first + BLOCK, LANES):
                    gives, other_gives = load(excess, node) > 0, load(excess, node + step) > 0
                    forwards = load(flow, links + node)
                    has_room = where(gives, forwards, forwards * -1) != load(capacity, links + node)
                    found += count(as_bits(has_room & (gives != other_gives)))
            if found:
                for shift in range(-layers, layers + 1):
                    near = first + BLOCK // 2 + shift * layer
                    if start <= near < stop:
                        need[near >> BLOCK_BITS] += found


@inlined
def _push_in_row(
    capacity: Pointer, flow: Pointer, excess: Pointer, node: int, link: int, damping: int
) -> None:
    """Between `node` and the next, and likewise for the seven pairs after them."""
    front, rear = load(excess, node), load(excess, node + LANES)
    here, there = _EVENS(front, rear), _ODDS(front, rear)
    front, rear = load(flow, link), load(flow, link + LANES)
    old, idle = _EVENS(front, rear), _ODDS(front, rear)
    limit = _EVENS(load(capacity, link), load(capacity, link + LANES))
    new = pushed(old, there - here, limit, damping)  # Evens less odds would be a slow `phsub`.
    here, there = here - (new - old), there + (new - old)
    store(flow, link, _FRONT(new, idle))
    store(flow, link + LANES, _REAR(new, idle))
    store(excess, node, _FRONT(here, there))
    store(excess, node + LANES, _REAR(here, there))


@kernel
def _sweep(
    steps: np.ndarray,
    capacities: np.ndarray,
    flows: np.ndarray,
    excesses: np.ndarray,
    marks: np.ndarray,
    runs: np.ndarray,
    stop: int,
    sweeps: int,
    damping: int,
) -> None:
    """Push along every edge that starts in `runs` and ends before `stop`.

    No node may be pushed on twice at once. So rows take even pairs and then odd ones, and any other
    edge that is shorter than the lanes is left to the search.
    """
    capacity, flow, excess = flat(capacities), flat(flows), flat(excesses)
    step_of, bounds, marked = flat(steps), flat(runs), flat(marks)
    if not len(runs):
        return
    # Each sweep follows the last by just over a layer, and so finds the nodes in the cache.
    lag = steps.max() * len(runs) // (bounds[runs.size - 1] - bounds[0]) + 1
    for front in range(len(runs) + lag * (sweeps - 1)):
        for sweep in range(max((front - len(runs)) // lag + 1, 0), min(front // lag + 1, sweeps)):
            run = front - sweep * lag
            first, end = bounds[2 * run], bounds[2 * run + 1]
            for edge in range(steps.size):
                step, links = step_of[edge], edge * excesses.size
                last = min(end, stop - step)
                if step == 1:
                    for parity in range(2):
                        for node in range(first + parity, last + parity - 2 * LANES + 1, 2 * LANES):
                            _push_in_row(capacity, flow, excess, node, links + node, damping)
                elif step >= LANES:
                    for node in range(first, last - LANES + 1, LANES):
                        here, there = load(excess, node), load(excess, node + step)
                        old = load(flow, links + node)
                        new = pushed(old, there - here, load(capacity, links + node), damping)
                        store(flow, links + node, new)
                        store(excess, node, here - (new - old))
                        store(excess, node + step, there + (new - old))
                if sweep == 0:
                    for node in range(first, last, BLOCK):
                        marked[node >> BLOCK_BITS] = marked[node + step >> BLOCK_BITS] = 1
                        marked[min(node + step + BLOCK, stop) - 1 >> BLOCK_BITS] = 1


@kernel
def _find_frontier(
    steps: np.ndarray,
    capacities: np.ndarray,
    flows: np.ndarray,
    excesses: np.ndarray,
    parents: np.ndarray,
    runs: np.ndarray,
    nodes: np.ndarray,
) -> int:
    capacity, flow, excess = flat(capacities), flat(flows), flat(excesses)
    step_of, bounds, parent, listed = flat(steps), flat(runs), flat(parents), flat(nodes)
    found = 0
    for run in range(len(runs)):
        for first in range(bounds[2 * run], bounds[2 * run + 1], LANES):
            in_tree = (load(excess, first) > 0) | (load(parent, first) != 0)
            is_open = as_flags(0)
            for edge in range(steps.size):
                step = step_of[edge]
                ahead = edge * excesses.size + first
                room_ahead = load(flow, ahead) != load(capacity, ahead)
                room_behind = load(flow, ahead - step) + load(capacity, ahead - step) != 0
                is_open = is_open | room_ahead & (load(excess, first + step) <= 0)
                is_open = is_open | room_behind & (load(excess, first - step) <= 0)
            waiting = as_bits(in_tree & is_open)
            while waiting:
                listed[found] = first + lowest_bit(waiting)
                found += 1
                waiting &= waiting - 1
    return found
