"""Most nodes' distances to a deficit on a grid, by vectorised raster passes.

Passes run forwards and backwards in turn, over the blocks next to those in which a node was newly
reached. So a height is the length of some short way, and not always of the shortest.
"""

import numpy as np

from mrfseg.compiled import Pointer, flat, inlined, kernel
from mrfseg.lanes import LANES, Lanes, as_bits, as_flags, load, shuffle, store
from mrfseg.maxflow.blocks import BLOCK, BLOCK_BITS
from mrfseg.maxflow.network import CUT_OFF, Network, Strip

_ROUND_TRIPS = 5  # Ways with more bends are quicker to follow breadth first.
_STEPS = np.where(np.arange(1 << LANES)[:, None] >> np.arange(LANES) & 1, CUT_OFF, 1)
_LENGTHS = np.array([_STEPS, _STEPS.cumsum(1), _STEPS[:, ::-1].cumsum(1)[:, ::-1]], np.int32)
"""By the bits of the edges that are shut: the length of each lane's step; and of its walk along the
row to the node before the lanes, and to the node after them."""

_UP_1 = shuffle(0, 0, 1, 2, 4, 4, 5, 6)
_UP_2 = shuffle(0, 1, 0, 1, 4, 5, 4, 5)
_UP_4 = shuffle(0, 1, 2, 3, 3, 3, 3, 3)
_DOWN_1 = shuffle(1, 2, 3, 3, 5, 6, 7, 7)
_DOWN_2 = shuffle(2, 3, 2, 3, 6, 7, 6, 7)
_DOWN_4 = shuffle(4, 4, 4, 4, 4, 5, 6, 7)
_FIRST, _LAST = shuffle(*[0] * LANES), shuffle(*[LANES - 1] * LANES)


def raster_passes(
    steps: np.ndarray, network: Network, heights: np.ndarray, narrow: int, strip: Strip
) -> np.ndarray:
    """Returns marks on the blocks from which more nodes might be reached."""
    stale = np.ones((2, len(heights) >> BLOCK_BITS), np.uint8)
    shut = np.empty((2, len(steps), len(heights) // LANES), np.uint8)
    _find_shut(steps, *network[:2], len(heights), *shut, narrow, *strip)
    for _ in range(_ROUND_TRIPS):
        _pass_both_ways(steps, *shut, heights, _LENGTHS, *stale, *strip)
    return stale.max(axis=0)


@kernel
def _find_shut(
    steps: np.ndarray,
    capacities: np.ndarray,
    flows: np.ndarray,
    size: int,
    shut_behind: np.ndarray,
    shut_ahead: np.ndarray,
    narrow: int,
    start: int,
    stop: int,
) -> None:
    """Note in one bit each whether a node's way to a neighbour is too narrow."""
    capacity, flow = flat(capacities), flat(flows)
    behind, ahead = flat(shut_behind), flat(shut_ahead)
    for edge in range(steps.size):
        step = steps[edge]
        for group in range(start // LANES, stop // LANES):
            link, place = edge * size + group * LANES, edge * size // LANES + group
            ahead[place] = as_bits(load(capacity, link) - load(flow, link) <= narrow)
            behind[place] = as_bits(load(capacity, link - step) + load(flow, link - step) <= narrow)


@inlined
def _along_row(heights: Lanes, walk: Lanes, before: Lanes, sign: int) -> tuple[Lanes, Lanes]:
    """Lower each height to what the lanes before it offer. Also returns the last, in all lanes."""
    least = heights - walk
    least = min(least, _UP_1(least, least) if sign > 0 else _DOWN_1(least, least))
    least = min(least, _UP_2(least, least) if sign > 0 else _DOWN_2(least, least))
    least = min(least, _UP_4(least, least) if sign > 0 else _DOWN_4(least, least))
    if sign > 0:  # Written so that the next lanes need not wait for a shuffle.
        return min(least, before) + walk, min(_LAST(least, least), before) + _LAST(walk, walk)
    return min(least, before) + walk, min(_FIRST(least, least), before) + _FIRST(walk, walk)


@inlined
def _pass(
    step_of: Pointer,
    n_steps: int,
    n_groups: int,
    shut: Pointer,
    height: Pointer,
    length: Pointer,
    stale: Pointer,
    stale_back: Pointer,
    start: int,
    stop: int,
    sign: int,
) -> None:
    """Visit the stale blocks forwards (`sign` 1) or backwards."""
    walks = (1 if sign > 0 else 2) << LANES
    for ahead in range(start, stop, BLOCK):
        first = ahead if sign > 0 else start + stop - BLOCK - ahead
        if not stale[first >> BLOCK_BITS]:
            continue
        stale[first >> BLOCK_BITS] = 0
        entry = first if sign > 0 else first + BLOCK - LANES
        reached, in_row = as_flags(0), -1
        for edge in range(n_steps):
            step, bits = step_of[edge], edge * n_groups + entry // LANES
            if step == 1:
                in_row = edge
                continue
            for group in range(BLOCK // LANES):
                node, shut_here = entry + sign * group * LANES, np.int64(shut[bits + sign * group])
                old, near = load(height, node), load(height, node - sign * step)
                new = min(old, near + load(length, shut_here * LANES))
                store(height, node, new)
                reached = reached | (old == CUT_OFF) & (new != CUT_OFF)
        if in_row >= 0:
            before, bits = load(height, entry - sign * LANES), in_row * n_groups + entry // LANES
            before = _LAST(before, before) if sign > 0 else _FIRST(before, before)
            for group in range(BLOCK // LANES):
                node, shut_here = entry + sign * group * LANES, np.int64(shut[bits + sign * group])
                old, walk = load(height, node), load(length, (walks + shut_here) * LANES)
                new, before = _along_row(old, walk, before, sign)
                store(height, node, new)
                reached = reached | (old == CUT_OFF) & (new != CUT_OFF)
        if as_bits(reached):
            stale_back[first >> BLOCK_BITS] = 1
            for edge in range(n_steps):
                for end in (first, first + BLOCK - 1):
                    stale[end + sign * step_of[edge] >> BLOCK_BITS] = 1
                    stale_back[end - sign * step_of[edge] >> BLOCK_BITS] = 1


@kernel
def _pass_both_ways(
    steps: np.ndarray,
    shut_behind: np.ndarray,
    shut_ahead: np.ndarray,
    heights: np.ndarray,
    lengths: np.ndarray,
    stale_forwards: np.ndarray,
    stale_backwards: np.ndarray,
    start: int,
    stop: int,
) -> None:
    step, height, length, n_steps = flat(steps), flat(heights), flat(lengths), steps.size
    behind, ahead, groups = flat(shut_behind), flat(shut_ahead), heights.size // LANES
    forwards, backwards = flat(stale_forwards), flat(stale_backwards)
    _pass(step, n_steps, groups, behind, height, length, forwards, backwards, start, stop, 1)
    _pass(step, n_steps, groups, ahead, height, length, backwards, forwards, start, stop, -1)
