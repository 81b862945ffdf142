"""Push-relabel in waves, for cuts in which flow has far to go.

The tree search carries each pixel's excess along its own path. Here excess runs downhill towards
the deficits and gathers on the way, so a long path is walked once.

Heights are kept only for the nodes that have taken part, listed in `alive`. Any other node is at
height 0, where it takes flow if it has no excess, and waits to be drawn on if it has.
"""

import numpy as np

from mrfseg.compiled import flat, kernel
from mrfseg.maxflow.blocks import BLOCK_BITS
from mrfseg.maxflow.trees import LINK, SIGN, STEP

_CUT_OFF = 1 << 30
# A wave draws on untouched nodes only until it holds this share of the room that leads to deficits.
# More would be carried to the cut in vain.
_SUPPLY_PER_ROOM = 0.25


@kernel
def wave(
    directions: np.ndarray,
    capacities: np.ndarray,
    flows: np.ndarray,
    excesses: np.ndarray,
    heights: np.ndarray,
    alives: np.ndarray,
    queues: np.ndarray,
    marks: np.ndarray,
    start: int,
    stop: int,
    end: int,
) -> int:
    """Measure the heights of `alives[start:end]` afresh, then push from the highest down.

    Returns the new end of that list, which is `start` when nothing moved.
    """
    table, capacity, flow, excess = flat(directions), flat(capacities), flat(flows), flat(excesses)
    height, alive, queue, marked = flat(heights), flat(alives), flat(queues), flat(marks)
    ways = len(directions)
    listed, end = end, start
    wanted = 0.0
    pushed = False
    for i in range(start, listed):
        node = alive[i]
        was_far, height[node] = height[node] > 1, _CUT_OFF
        if was_far:  # No node ever gets nearer to a deficit.
            continue
        for way in range(1, ways):
            near, link = node + table[4 * way + STEP], node + table[4 * way + LINK]
            room = capacity[link] - table[4 * way + SIGN] * flow[link]
            if start <= near < stop and height[near] == 0 and excess[near] <= 0 and room:
                alive[end], height[node] = node, 1
                wanted += room * _SUPPLY_PER_ROOM
                end += 1
                break
    at = start
    while at < end:
        node = alive[at]
        at += 1
        wanted -= max(excess[node], 0)
        for way in range(1, ways):
            near, link = node + table[4 * way + STEP], node + table[4 * way + LINK]
            drawn_on = wanted > 0 and height[near] == 0 and excess[near] > 0
            room = capacity[link] + table[4 * way + SIGN] * flow[link]
            if (drawn_on or height[near] == _CUT_OFF) and start <= near < stop and room:
                alive[end], height[near] = near, height[node] + 1
                end += 1

    head = tail = start
    queued, budget = 0, end - start + 16
    while at > start or (queued and budget):
        if at > start:
            at -= 1
            node = alive[at]
        else:
            node = queue[head]
            head = start if head + 1 == stop else head + 1
            queued, budget = queued - 1, budget - 1
        left, lowest = excess[node], _CUT_OFF
        if left <= 0:
            continue
        for way in range(1, ways):
            near, link = node + table[4 * way + STEP], node + table[4 * way + LINK]
            room = capacity[link] - table[4 * way + SIGN] * flow[link]
            level, held = height[near], excess[near]
            if room == 0 or not start <= near < stop or (level == 0 and held > 0):
                continue
            if level >= height[node]:
                lowest = min(lowest, level)
                continue
            amount, pushed = min(room, left), True
            flow[link] += table[4 * way + SIGN] * amount
            excess[near], left = held + amount, left - amount
            if held <= 0 < held + amount and (level == 0 or at == start):
                if level == 0:
                    alive[end], height[near], marked[near >> BLOCK_BITS] = near, 1, 1
                    end += 1
                queue[tail], queued = near, queued + 1
                tail = start if tail + 1 == stop else tail + 1
            if left == 0:
                break
        excess[node] = left
        if left:
            height[node] = min(lowest + 1, _CUT_OFF)
            if lowest < _CUT_OFF:
                queue[tail], queued = node, queued + 1
                tail = start if tail + 1 == stop else tail + 1
    return end if pushed else start
