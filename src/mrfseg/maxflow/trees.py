"""Boykov and Kolmogorov's search, with source trees only: it works only where excess is left.

Every node with positive excess is a root. Any other node of a tree holds the direction of its
parent, from 1 up. Queues are linked lists through an array, in which node 0, being padding,
stands for "none" and the last node follows itself.
"""

import numpy as np

from mrfseg.compiled import Pointer, flat, inlined, kernel
from mrfseg.lanes import LANES, as_bits, as_flags, count, load
from mrfseg.maxflow.blocks import BLOCK_BITS

MAX_EDGES = 126
"""Per node, because a parent's direction is one byte."""

_FREE, _ORPHAN = 0, 255
_NONE = 0
_UNREACHED = 1 << 30
STEP, LINK, SIGN, _BACK = range(4)
"""The columns of the direction table."""
HEAD, _TAIL, CLOCK, STEPS, PATHS = range(5)
"""The state of a search: its queue, its clock, and the steps walked in so many paths."""


def direction_table(steps: np.ndarray, size: int) -> np.ndarray:
    """By direction: the step to the neighbour and to the edge, the flow's sign, the way back."""
    table = np.zeros((2 * len(steps) + 1, 4), np.int64)
    for edge, step in enumerate(steps):
        table[2 * edge + 1] = step, edge * size, 1, 2 * edge + 2
        table[2 * edge + 2] = -step, edge * size - step, -1, 2 * edge + 1
    return table


@inlined
def _append(following: Pointer, head: int, tail: int, node: int) -> tuple[int, int]:
    """Queue `node`, unless it is queued."""
    if following[node] != _NONE:
        return head, tail
    following[node] = node
    if head == _NONE:
        return node, node
    following[tail] = node
    return head, node


@inlined
def _pop(following: Pointer, head: int) -> int:
    """Take `head` off its queue, and return the new head."""
    after = following[head]
    following[head] = _NONE
    return _NONE if after == head else after


@inlined
def _room_into(table: Pointer, capacity: Pointer, flow: Pointer, node: int, way: int) -> int:
    """How much more `node` can take from its neighbour in direction `way`."""
    link = node + table[4 * way + LINK]
    return capacity[link] + table[4 * way + SIGN] * flow[link]


@kernel
def activate(
    steps: np.ndarray,
    capacities: np.ndarray,
    flows: np.ndarray,
    excesses: np.ndarray,
    parents: np.ndarray,
    actives: np.ndarray,
    runs: np.ndarray,
    state: np.ndarray,
) -> None:
    """Queue the tree nodes that have room to push to a node without excess."""
    capacity, flow, excess = flat(capacities), flat(flows), flat(excesses)
    step_of, bounds, parent, active = flat(steps), flat(runs), flat(parents), flat(actives)
    head = tail = _NONE
    for run in range(len(runs)):
        for first in range(bounds[2 * run], bounds[2 * run + 1], LANES):
            in_tree = (load(excess, first) > 0) | (load(parent, first) != _FREE)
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
                lowest_lane = count((waiting & -waiting) - 1)
                head, tail = _append(active, head, tail, first + lowest_lane)
                waiting &= waiting - 1
    state[HEAD], state[_TAIL] = head, tail


@inlined
def _augment(
    table: Pointer,
    capacity: Pointer,
    flow: Pointer,
    excess: Pointer,
    parent: Pointer,
    orphan: Pointer,
    deficit: int,
) -> tuple[int, int, int]:
    """Push from the root to `deficit`. Returns the orphans' queue, and the path's length."""
    amount = -excess[deficit]
    root = deficit
    length = 0
    while excess[root] <= 0:
        amount = min(amount, _room_into(table, capacity, flow, root, parent[root]))
        root += table[4 * parent[root] + STEP]
        length += 1
    amount = min(amount, excess[root])
    excess[root] -= amount
    excess[deficit] += amount
    head = tail = _NONE
    node = deficit
    while True:
        way = parent[node]
        if node == root:
            cut_off = excess[root] == 0
        else:
            flow[node + table[4 * way + LINK]] -= table[4 * way + SIGN] * amount
            cut_off = node != deficit and _room_into(table, capacity, flow, node, way) == 0
        if cut_off:  # Queued in front, so that those nearest the root are adopted first.
            parent[node] = _ORPHAN
            orphan[node] = node if head == _NONE else head
            head, tail = node, node if head == _NONE else tail
        if node == root:
            parent[deficit] = _FREE
            return head, tail, length
        node += table[4 * way + STEP]


@inlined
def _depth_of(
    table: Pointer,
    excess: Pointer,
    parent: Pointer,
    depth: Pointer,
    stamp: Pointer,
    clock: int,
    node: int,
) -> int:
    """How far `node` is from a root, if it still has one. Stamps the path for later callers."""
    top = node
    climbed = 0
    while parent[top] != _FREE and parent[top] != _ORPHAN and stamp[top] != clock:
        top += table[4 * parent[top] + STEP]
        climbed += 1
    if parent[top] != _FREE and parent[top] != _ORPHAN:
        distance = climbed + depth[top]
    elif excess[top] > 0:
        distance = climbed
    else:
        return _UNREACHED
    for below in range(climbed):
        depth[node], stamp[node] = distance - below, clock
        node += table[4 * parent[node] + STEP]
    return distance


@kernel
def search(
    directions: np.ndarray,
    capacities: np.ndarray,
    flows: np.ndarray,
    excesses: np.ndarray,
    parents: np.ndarray,
    actives: np.ndarray,
    orphans: np.ndarray,
    depths: np.ndarray,
    stamps: np.ndarray,
    marks: np.ndarray,
    start: int,
    stop: int,
    state: np.ndarray,
    budget: int,
) -> None:
    """Grow trees from the queued nodes, and push flow down them to every deficit they touch.

    It returns after about `budget` steps. Call again until the queue's head is 0.
    """
    table, capacity, flow, excess = flat(directions), flat(capacities), flat(flows), flat(excesses)
    parent, depth, stamp, marked = flat(parents), flat(depths), flat(stamps), flat(marks)
    active, orphan = flat(actives), flat(orphans)
    head, tail, clock = state[HEAD], state[_TAIL], state[CLOCK]
    ways = len(directions)
    work = 0
    while head != _NONE and work < budget:
        node = head
        work += ways
        way = 1
        while way < ways and (excess[node] > 0 or parent[node] != _FREE):
            other, back = node + table[4 * way + STEP], table[4 * way + _BACK]
            if (
                not start <= other < stop
                or parent[other] != _FREE
                or excess[other] > 0
                or _room_into(table, capacity, flow, other, back) == 0
            ):
                way += 1
                continue
            parent[other] = back
            if excess[other] == 0:
                stamp[other] = 0
                marked[other >> BLOCK_BITS] = 1
                head, tail = _append(active, head, tail, other)
                way += 1
                continue

            first_lost, last_lost, length = _augment(
                table, capacity, flow, excess, parent, orphan, other
            )
            work += length
            state[STEPS] += length
            state[PATHS] += 1
            if first_lost != _NONE:
                clock += 1
            while first_lost != _NONE:
                lost = first_lost
                first_lost = _pop(orphan, lost)
                work += ways
                best_way, best_depth = _FREE, _UNREACHED
                for side in range(1, ways):
                    near = lost + table[4 * side + STEP]
                    if start <= near < stop and _room_into(table, capacity, flow, lost, side):
                        distance = _depth_of(table, excess, parent, depth, stamp, clock, near)
                        if distance < best_depth:
                            best_way, best_depth = side, distance
                            if distance == 0:
                                break
                parent[lost] = best_way
                if best_way != _FREE:
                    depth[lost], stamp[lost] = best_depth + 1, clock
                    continue
                for side in range(1, ways):
                    near = lost + table[4 * side + STEP]
                    if start <= near < stop and (parent[near] != _FREE or excess[near] > 0):
                        if _room_into(table, capacity, flow, lost, side):
                            head, tail = _append(active, head, tail, near)
                        if parent[near] == table[4 * side + _BACK]:
                            parent[near] = _ORPHAN
                            first_lost, last_lost = _append(orphan, first_lost, last_lost, near)
                way = 1  # The freed node may be a neighbour that has been passed already.
        head = _pop(active, node)
    state[HEAD], state[_TAIL], state[CLOCK] = head, tail, clock
