"""Any graph as a neighbourhood. Passes take eight edges at a time, and look up their ends."""

import numpy as np

from mrfseg.compiled import flat, kernel
from mrfseg.lanes import (
    LANES,
    add_at,
    as_bits,
    count,
    load,
    load_indices,
    lookup,
    lowest_bit,
    store,
    where,
)
from mrfseg.maxflow.blocks import BLOCK, BLOCK_BITS
from mrfseg.maxflow.diffusion import pushed
from mrfseg.maxflow.layout import lay_out
from mrfseg.maxflow.network import STEP, Network, Strip, room_from

_HARDNESS_PER_LAYER = 0.27


class Graph:
    """The arguments are those of `lay_out`."""

    pushes_per_path = 100
    raises_per_node = 0.2

    def __init__(self, n_nodes: int, pairs: np.ndarray, renumber: bool) -> None:
        self.layout = layout = lay_out(n_nodes, pairs, renumber)
        self.size, self.n_edges = len(layout.first_arcs) - 1, len(layout.edges.tails)
        self.start, self.stop, self.reach = BLOCK, self.size - BLOCK, layout.reach
        self.arcs = layout.arcs
        self.first_arcs: np.ndarray | None = layout.first_arcs

    def open_edges(
        self, network: Network, runs: np.ndarray, layers: int, strip: Strip
    ) -> np.ndarray:
        needs = np.zeros(self.size >> BLOCK_BITS, np.int32)
        _count_open_edges(*self.layout.edges, *network, runs, needs)
        if layers:  # A few steps lead to almost any block, and open edges that last are hard ones.
            mean = int(needs.sum()) * BLOCK / (strip[1] - strip[0])
            needs[:] = min(mean * (2 * layers + 1) ** 2 * _HARDNESS_PER_LAYER, 2**30)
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
        _sweep(*self.layout.edges, *network, marks, runs, stop, sweeps, damping)

    def frontier(
        self, network: Network, parents: np.ndarray, runs: np.ndarray, nodes: np.ndarray
    ) -> int:
        arcs = (self.arcs, self.first_arcs)
        return _find_frontier(*arcs, *network, network.tied, parents, runs, nodes)

    def raster(
        self, network: Network, heights: np.ndarray, narrow: int, strip: Strip
    ) -> np.ndarray:
        return np.ones(self.size >> BLOCK_BITS, np.uint8)


@kernel
def _count_open_edges(
    tails: np.ndarray,
    heads: np.ndarray,
    first_edges: np.ndarray,
    capacities: np.ndarray,
    flows: np.ndarray,
    excesses: np.ndarray,
    runs: np.ndarray,
    needs: np.ndarray,
) -> None:
    """Estimate each block's count from half of its edges."""
    capacity, flow, excess, need = flat(capacities), flat(flows), flat(excesses), flat(needs)
    tail, head, first_edge, bounds = flat(tails), flat(heads), flat(first_edges), flat(runs)
    for run in range(len(runs)):
        for block in range(bounds[2 * run] >> BLOCK_BITS, bounds[2 * run + 1] >> BLOCK_BITS):
            found = 0
            for edge in range(first_edge[block], first_edge[block + 1], 2 * LANES):
                gives, forwards = lookup(excess, load_indices(tail, edge)) > 0, load(flow, edge)
                other_gives = lookup(excess, load_indices(head, edge)) > 0
                has_room = where(gives, forwards, forwards * -1) != load(capacity, edge)
                found += count(as_bits(has_room & (gives != other_gives)))
            need[block] = 2 * found


@kernel
def _sweep(
    tails: np.ndarray,
    heads: np.ndarray,
    first_edges: np.ndarray,
    capacities: np.ndarray,
    flows: np.ndarray,
    excesses: np.ndarray,
    marks: np.ndarray,
    runs: np.ndarray,
    stop: int,
    sweeps: int,
    damping: int,
) -> None:
    capacity, flow, excess, marked = flat(capacities), flat(flows), flat(excesses), flat(marks)
    tail, head, first_edge, bounds = flat(tails), flat(heads), flat(first_edges), flat(runs)
    is_partial = not marks[1:-1].all()
    has_seam = stop < excesses.size - BLOCK
    for sweep in range(sweeps):
        for run in range(len(runs)):
            first, end = bounds[2 * run] >> BLOCK_BITS, bounds[2 * run + 1] >> BLOCK_BITS
            for edge in range(first_edge[first], first_edge[end], LANES):
                if has_seam and as_bits(max(load(tail, edge), load(head, edge)) > stop - 1):
                    continue
                here, there = load_indices(tail, edge), load_indices(head, edge)
                old, rise = load(flow, edge), lookup(excess, there) - lookup(excess, here)
                new = pushed(old, rise, load(capacity, edge), damping)
                store(flow, edge, new)
                add_at(excess, here, old - new)
                add_at(excess, there, new - old)
                if sweep == 0 and is_partial:
                    for each in range(edge, edge + LANES):
                        marked[max(tail[each], head[each]) >> BLOCK_BITS] = 1
            for block in range(first, end):
                marked[block] = 1


@kernel
def _find_frontier(
    arcs: np.ndarray,
    first_arcs: np.ndarray,
    capacities: np.ndarray,
    flows: np.ndarray,
    excesses: np.ndarray,
    tied: np.integer,
    parents: np.ndarray,
    runs: np.ndarray,
    nodes: np.ndarray,
) -> int:
    table, capacity, flow, excess = flat(arcs), flat(capacities), flat(flows), flat(excesses)
    first_arc, bounds, parent, listed = flat(first_arcs), flat(runs), flat(parents), flat(nodes)
    found = 0
    for run in range(len(runs)):
        for first in range(bounds[2 * run], bounds[2 * run + 1], BLOCK):
            in_trees = 0
            for node in range(first, first + BLOCK, LANES):
                in_tree = (load(excess, node) > 0) & (load(excess, node) != tied)
                in_trees |= as_bits(in_tree | (load(parent, node) != 0)) << node - first
            while in_trees:
                node, is_open = first + lowest_bit(in_trees), False
                in_trees ^= 1 << node - first
                for arc in range(first_arc[node], first_arc[node + 1]):
                    takes = excess[node + table[4 * arc + STEP]] <= 0
                    is_open |= takes & (room_from(table, capacity, flow, node, arc) != 0)
                listed[found] = node
                found += is_open
    return found
