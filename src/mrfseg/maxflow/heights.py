"""Each node's distance to a deficit on a grid, by raster passes and not breadth first.

Passes run forwards and backwards in turn, over the blocks next to those in which a node was newly
reached. So a height is the length of some short way, and not always of the shortest.
"""

import numpy as np

from mrfseg.compiled import Pointer, flat, inlined, kernel
from mrfseg.lanes import LANES, Lanes, as_bits, as_flags, load, shuffle, store, where
from mrfseg.maxflow.blocks import BLOCK, BLOCK_BITS
from mrfseg.maxflow.network import CUT_OFF, Network

_NONE_OPEN = (1 << LANES) - 1
_COSTS = np.where(np.arange(1 << LANES)[:, None] >> np.arange(LANES) & 1, CUT_OFF, 1)
_WALKS = np.array([_COSTS.cumsum(1), _COSTS[:, ::-1].cumsum(1)[:, ::-1]], np.int32)
"""By direction and by the bits of the edges that are shut: how far each lane is from the node that
the pass visited just before them."""

_UP_1 = shuffle(0, 0, 1, 2, 4, 4, 5, 6)
_UP_2 = shuffle(0, 1, 0, 1, 4, 5, 4, 5)
_UP_4 = shuffle(0, 1, 2, 3, 3, 3, 3, 3)
_DOWN_1 = shuffle(1, 2, 3, 3, 5, 6, 7, 7)
_DOWN_2 = shuffle(2, 3, 2, 3, 6, 7, 6, 7)
_DOWN_4 = shuffle(4, 4, 4, 4, 4, 5, 6, 7)
_FIRST, _LAST = shuffle(*[0] * LANES), shuffle(*[LANES - 1] * LANES)


def measure_grid(
    steps: np.ndarray, network: Network, heights: np.ndarray, narrow: int, strip: tuple[int, int]
) -> None:
    stale = np.ones((2, len(heights) >> BLOCK_BITS), np.uint8)
    _start(network.excesses, heights, *strip)
    while _pass_both_ways(steps, *network[:2], heights, _WALKS, *stale, narrow, *strip):
        pass


@kernel
def _start(excesses: np.ndarray, heights: np.ndarray, start: int, stop: int) -> None:
    excess, height = flat(excesses), flat(heights)
    for node in range(start, stop):
        height[node] = 0 if excess[node] < 0 else CUT_OFF


@inlined
def _along_row(heights: Lanes, walk: Lanes, before: Lanes, sign: int) -> tuple[Lanes, Lanes]:
    """Lower each height to what the lanes before it offer. Also returns the last, in all lanes."""
    least = heights - walk
    least = min(least, _UP_1(least, least) if sign > 0 else _DOWN_1(least, least))
    least = min(least, _UP_2(least, least) if sign > 0 else _DOWN_2(least, least))
    least = min(least, _UP_4(least, least) if sign > 0 else _DOWN_4(least, least))
    lowered = min(least, before) + walk
    return lowered, _LAST(lowered, lowered) if sign > 0 else _FIRST(lowered, lowered)


@inlined
def _pass(
    step_of: Pointer,
    n_steps: int,
    size: int,
    capacity: Pointer,
    flow: Pointer,
    height: Pointer,
    walk: Pointer,
    stale: Pointer,
    stale_back: Pointer,
    narrow: int,
    start: int,
    stop: int,
    sign: int,
) -> bool:
    """Visit the stale blocks forwards (`sign` 1) or backwards. Returns whether any was changed."""
    changed = False
    for ahead in range(start, stop, BLOCK):
        first = ahead if sign > 0 else start + stop - BLOCK - ahead
        if not stale[first >> BLOCK_BITS]:
            continue
        stale[first >> BLOCK_BITS] = 0
        node = first if sign > 0 else first + BLOCK - LANES
        before = load(height, node - sign * LANES)
        before = _LAST(before, before) if sign > 0 else _FIRST(before, before)
        reached = as_flags(0)
        for _ in range(BLOCK // LANES):
            old = new = load(height, node)
            shut_in_row = _NONE_OPEN
            for edge in range(n_steps):
                step = step_of[edge]
                link = edge * size + node - (step if sign > 0 else 0)
                shut = load(capacity, link) + load(flow, link) * sign <= narrow
                if step == 1:
                    shut_in_row &= as_bits(shut)
                else:
                    new = min(new, where(shut, CUT_OFF, load(height, node - sign * step) + 1))
            row = shut_in_row + (0 if sign > 0 else 1 << LANES)
            new, before = _along_row(new, load(walk, row * LANES), before, sign)
            store(height, node, new)
            reached = reached | (old == CUT_OFF) & (new != CUT_OFF)
            node += sign * LANES
        if as_bits(reached):
            changed = True
            for edge in range(n_steps):
                for end in (first, first + BLOCK - 1):
                    stale[end + sign * step_of[edge] >> BLOCK_BITS] = 1
                    stale_back[end - sign * step_of[edge] >> BLOCK_BITS] = 1
    return changed


@kernel
def _pass_both_ways(
    steps: np.ndarray,
    capacities: np.ndarray,
    flows: np.ndarray,
    heights: np.ndarray,
    walks: np.ndarray,
    stale_forwards: np.ndarray,
    stale_backwards: np.ndarray,
    narrow: int,
    start: int,
    stop: int,
) -> bool:
    step_of, capacity, flow, height = flat(steps), flat(capacities), flat(flows), flat(heights)
    walk, forwards, backwards = flat(walks), flat(stale_forwards), flat(stale_backwards)
    n, size = steps.size, heights.size
    changed = _pass(
        step_of, n, size, capacity, flow, height, walk, forwards, backwards, narrow, start, stop, 1
    )
    return changed | _pass(
        step_of, n, size, capacity, flow, height, walk, backwards, forwards, narrow, start, stop, -1
    )
