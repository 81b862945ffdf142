"""Goldberg and Tarjan's push-relabel in waves, for cuts in which flow has far to go.

The tree search carries each node's excess along its own path. Here excess runs downhill towards
the deficits and gathers on the way, so a long path is walked once.
"""

import numpy as np

from mrfseg.compiled import flat, kernel
from mrfseg.lanes import LANES, as_bits, load, lowest_bit
from mrfseg.maxflow import blocks
from mrfseg.maxflow.network import (
    CUT_OFF,
    LINK,
    SIGN,
    STEP,
    Neighbourhood,
    Network,
    Strip,
    arcs_of,
    room_from,
    room_into,
)

_STRIDE = 16  # Excess runs on by itself, and waits for other excess only at every so many heights.
_CLIMB = 256  # Excess that has risen this far above the highest at the start waits a wave.


def measure(
    neighbourhood: Neighbourhood,
    network: Network,
    heights: np.ndarray,
    queue: np.ndarray,
    narrow: int,
    strip: Strip,
) -> None:
    """Give deficits height 0, and other nodes the length of a short way to one, or `CUT_OFF`.

    Only edges with more room than `narrow` count. `queue` is room for the nodes of the strip.
    """
    _ground(network.excesses, heights, *strip)
    runs = blocks.runs(neighbourhood.raster(network, heights, narrow, strip), *strip)
    arcs = (neighbourhood.arcs, neighbourhood.first_arcs)
    _breadth_first(*arcs, *network[:2], heights, queue, runs, narrow, *strip)


@kernel
def _ground(excesses: np.ndarray, heights: np.ndarray, start: int, stop: int) -> None:
    excess, height = flat(excesses), flat(heights)
    for node in range(start, stop):
        height[node] = 0 if excess[node] < 0 else CUT_OFF


@kernel
def _breadth_first(
    arcs: np.ndarray,
    first_arcs: np.ndarray | None,
    capacities: np.ndarray,
    flows: np.ndarray,
    heights: np.ndarray,
    queues: np.ndarray,
    runs: np.ndarray,
    narrow: int,
    start: int,
    stop: int,
) -> None:
    """Reach the remaining nodes from those in `runs` that have a height."""
    table, capacity, flow = flat(arcs), flat(capacities), flat(flows)
    height, queue, bounds = flat(heights), flat(queues), flat(runs)
    at = end = 0
    for run in range(len(runs)):
        for node in range(bounds[2 * run], bounds[2 * run + 1]):
            queue[end] = node
            end += height[node] < CUT_OFF
    while at < end < len(queues):
        node, at = queue[at], at + 1
        above = height[node] + 1
        first_arc, end_arc = arcs_of(first_arcs, len(arcs), node)
        for arc in range(first_arc, end_arc):
            near = node + table[4 * arc + STEP]
            is_new = (height[near] == CUT_OFF) & (start <= near) & (near < stop) & (above < CUT_OFF)
            if is_new and room_into(table, capacity, flow, node, arc) > narrow:
                height[near], queue[end], end = above, near, end + 1


@kernel
def wave(
    arcs: np.ndarray,
    first_arcs: np.ndarray | None,
    capacities: np.ndarray,
    flows: np.ndarray,
    excesses: np.ndarray,
    heights: np.ndarray,
    followers: np.ndarray,
    levels: np.ndarray,
    narrow: int,
    start: int,
    stop: int,
    budget: int,
) -> bool:
    """Push from the highest nodes down, over and over, until `budget` nodes have been raised.

    Nodes outside the strip must be at height `CUT_OFF`. `levels` and `followers` are room for a
    linked list of the nodes with excess at each height. Returns whether any is left that might
    still reach a deficit.
    """
    table, capacity, flow, excess = flat(arcs), flat(capacities), flat(flows), flat(excesses)
    height, follower, first_at = flat(heights), flat(followers), flat(levels)
    top = cleared = parked = 0
    ceiling = min(len(levels), CUT_OFF)
    for first in range(start, stop, LANES):
        lanes = as_bits((load(excess, first) > 0) & (load(height, first) <= ceiling - 1))
        while lanes:
            node = first + lowest_bit(lanes)
            lanes &= lanes - 1
            top = max(top, height[node])
            while cleared < min(top + _CLIMB, ceiling):
                first_at[cleared], cleared = 0, cleared + 1
            follower[node], first_at[height[node]] = first_at[height[node]], node

    while top and budget > 0:
        highest, top = top, 0
        for level in range(highest, 0, -1):
            after, first_at[level], node = first_at[level], 0, 0
            while node or after:
                if not node:
                    node, after = after, follower[after]
                left, own, onward = excess[node], height[node], 0
                first_arc, end_arc = arcs_of(first_arcs, len(arcs), node)
                for arc in range(first_arc, end_arc):
                    near = node + table[4 * arc + STEP]
                    if height[near] >= own:
                        continue
                    amount = min(left, room_from(table, capacity, flow, node, arc))
                    held = excess[near]
                    flow[node + table[4 * arc + LINK]] += table[4 * arc + SIGN] * amount
                    excess[near], left = held + amount, left - amount
                    if held <= 0 < held + amount:
                        if left == 0 and height[near] & _STRIDE - 1:
                            onward = near
                        else:
                            height[near] = below = max(height[near], 1)
                            follower[near], first_at[below] = first_at[below], near
                            top = max(top, 1)
                    if left == 0:
                        break
                excess[node] = left
                if left:
                    lowest = CUT_OFF
                    for arc in range(first_arc, end_arc):
                        wide = room_from(table, capacity, flow, node, arc) > narrow
                        near_height = height[node + table[4 * arc + STEP]]
                        lowest = min(lowest, near_height if wide else CUT_OFF)
                    height[node] = raised = min(lowest + 1, CUT_OFF)
                    budget -= 1
                    if raised < cleared:
                        follower[node], first_at[raised] = first_at[raised], node
                        top = max(top, raised)
                    else:
                        parked += raised < CUT_OFF
                node = onward
    return top + parked > 0
