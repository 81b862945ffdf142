"""Goldberg and Tarjan's push-relabel in waves, for cuts in which flow has far to go.

The tree search carries each node's excess along its own path. Here excess runs downhill towards
the deficits and gathers on the way, so a long path is walked once.
"""

import numpy as np

from mrfseg.compiled import flat, kernel
from mrfseg.lanes import LANES, as_bits, count, load
from mrfseg.maxflow.network import CUT_OFF, LINK, SIGN, STEP, arcs_of, room_from

_CLIMB = 256  # Excess that has risen this far above the highest at the start waits a wave.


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
) -> int:
    """Push from the highest nodes down, over and over, until `budget` nodes have been raised.

    Nodes outside the strip must be at height `CUT_OFF`. `levels` and `followers` are room for a
    linked list of the nodes with excess at each height. Returns how many there were at the start.
    """
    table, capacity, flow, excess = flat(arcs), flat(capacities), flat(flows), flat(excesses)
    height, follower, first_at = flat(heights), flat(followers), flat(levels)
    top = cleared = waiting = 0
    ceiling = min(len(levels), CUT_OFF)
    for first in range(start, stop, LANES):
        lanes = as_bits((load(excess, first) > 0) & (load(height, first) <= ceiling - 1))
        while lanes:
            node = first + count((lanes & -lanes) - 1)
            lanes &= lanes - 1
            top, waiting = max(top, height[node]), waiting + 1
            while cleared < min(top + _CLIMB, ceiling):
                first_at[cleared], cleared = 0, cleared + 1
            follower[node], first_at[height[node]] = first_at[height[node]], node

    while top and budget > 0:
        highest, top = top, 0
        for level in range(highest, 0, -1):
            node, first_at[level] = first_at[level], 0
            while node:
                left, lowest, after = excess[node], CUT_OFF, follower[node]
                first_arc, end_arc = arcs_of(first_arcs, len(arcs), node)
                for arc in range(first_arc, end_arc):
                    near = node + table[4 * arc + STEP]
                    if height[near] >= level:
                        continue
                    amount = min(left, room_from(table, capacity, flow, node, arc))
                    held = excess[near]
                    flow[node + table[4 * arc + LINK]] += table[4 * arc + SIGN] * amount
                    excess[near], left = held + amount, left - amount
                    if held <= 0 < held + amount:
                        height[near] = below = max(height[near], 1)
                        follower[near], first_at[below] = first_at[below], near
                        top = max(top, 1)
                    if left == 0:
                        break
                excess[node] = left
                if left:
                    for arc in range(first_arc, end_arc):
                        wide = room_from(table, capacity, flow, node, arc) > narrow
                        near_height = height[node + table[4 * arc + STEP]]
                        lowest = min(lowest, near_height if wide else CUT_OFF)
                    height[node] = raised = min(lowest + 1, CUT_OFF)
                    budget -= 1
                    if raised < cleared:
                        follower[node], first_at[raised] = first_at[raised], node
                        top = max(top, raised)
                node = after
    return waiting
