"""The vectorised head start of a maximum flow: neighbours even out their excess.

Noise cancels and the edges of the cut fill up. Each push overshoots the even share, as in
successive over-relaxation, so excess travels like a wave: n nodes in about n sweeps, not n squared.
"""

from collections.abc import Iterator

import numpy as np

from mrfseg.compiled import flat, inlined, kernel
from mrfseg.lanes import LANES, Lanes, as_bits, as_flags, count, load, store, swap_pairs, where
from mrfseg.maxflow import blocks
from mrfseg.maxflow.blocks import BLOCK, BLOCK_BITS
from mrfseg.maxflow.network import Network

# Sweeps, damping, and how many layers around an open edge take part. A push is all but
# 2**-damping of the gap: noise dies out under strong damping, and waves carry far under weak.
_ROUNDS = ((5, 2, 0), (8, 3, 4), (12, 4, 10), *[(20, 5, 20)] * 5)
_SWEEPS_PER_OPEN_EDGE = 30  # Of a block, along one axis: about what it costs the search.
_FEWEST_BLOCKS = 8
_EDGES_PER_CALL = 1 << 27
_EVEN_LANES = 0b01010101


def rounds(
    network: Network, marks: np.ndarray, runs: np.ndarray, start: int, stop: int
) -> Iterator[None]:
    """Work outwards from `runs` while many edges are open, and mark the blocks that it touches.

    It yields often enough for Ctrl-C to be heard.
    """
    for sweeps, damping, layers in _ROUNDS:
        needs = np.zeros(len(marks), np.int32)
        _count_open_edges(*network, runs, needs, layers, start, stop)
        worthwhile = needs > (2 * layers + 1) * sweeps * len(network.steps) // _SWEEPS_PER_OPEN_EDGE
        chosen = int(np.count_nonzero(worthwhile))
        runs = blocks.runs(worthwhile.view(np.uint8), start, stop)
        at_once = max(_EDGES_PER_CALL // (chosen * BLOCK * len(network.steps) + 1), 1)
        for done in range(0, sweeps, at_once):
            _sweep(*network, marks, runs, stop, min(at_once, sweeps - done), damping)
            yield
        if chosen <= _FEWEST_BLOCKS:
            return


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
            found = layer = 0
            for edge in range(steps.size):
                step, links = step_of[edge], edge * excesses.size
                layer = max(layer, step)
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
def _pushed(flow: Lanes, gap: Lanes, limit: Lanes, damping: int) -> Lanes:
    return max(min(flow + gap - (gap >> damping), limit), limit * -1)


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
    for sweep in range(sweeps):
        for run in range(len(runs)):
            first, end = bounds[2 * run], bounds[2 * run + 1]
            for edge in range(steps.size):
                step, links = step_of[edge], edge * excesses.size
                length = min(end, stop - step) - first
                if step == 1:
                    for parity in range(2):
                        for group in range(length // LANES):
                            node = first + parity + LANES * group
                            here, old = load(excess, node), load(flow, links + node)
                            gap, limit = here - swap_pairs(here), load(capacity, links + node)
                            new = _pushed(old, gap, limit, damping)
                            new = where(as_flags(_EVEN_LANES), new, old)
                            store(flow, links + node, new)
                            store(excess, node, here - (new - old) + swap_pairs(new - old))
                elif step >= LANES:
                    for group in range(length // LANES):
                        node = first + LANES * group
                        here, there = load(excess, node), load(excess, node + step)
                        old = load(flow, links + node)
                        new = _pushed(old, here - there, load(capacity, links + node), damping)
                        store(flow, links + node, new)
                        store(excess, node, here - (new - old))
                        store(excess, node + step, there + (new - old))
                if sweep == 0:
                    for node in range(first, first + length, BLOCK):
                        marked[node >> BLOCK_BITS] = marked[node + step >> BLOCK_BITS] = 1
                        marked[min(node + step + BLOCK, stop) - 1 >> BLOCK_BITS] = 1
