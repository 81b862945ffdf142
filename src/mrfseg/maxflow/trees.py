"""Boykov and Kolmogorov's search, with source trees only: it works only where excess is left.

Every node with positive excess is a root. Any other node of a tree holds the arc to its
parent. Queues are linked lists through an array, in which node 0, being padding,
stands for "none" and the last node follows itself.
"""

import numpy as np

from mrfseg.compiled import Pointer, flat, inlined, kernel
from mrfseg.maxflow.blocks import BLOCK_BITS
from mrfseg.maxflow.network import BACK, LINK, SIGN, STEP, arcs_of, room_into

_FREE, _ORPHAN = 0, 1
_NONE = 0
_UNREACHED = 1 << 30
HEAD, _TAIL, CLOCK, WORK, PATHS = range(5)
"""The state of a search: its queue, its clock, and the work that it took to find so many paths."""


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
        amount = min(amount, room_into(table, capacity, flow, root, parent[root]))
        root += table[4 * parent[root] + STEP]
        length += 1
    amount = min(amount, excess[root])
    excess[root] -= amount
    excess[deficit] += amount
    head = tail = _NONE
    node = deficit
    while True:
        arc = parent[node]
        if node == root:
            cut_off = excess[root] == 0
        else:
            flow[node + table[4 * arc + LINK]] -= table[4 * arc + SIGN] * amount
            cut_off = node != deficit and room_into(table, capacity, flow, node, arc) == 0
        if cut_off:  # Queued in front, so that those nearest the root are adopted first.
            parent[node] = _ORPHAN
            orphan[node] = node if head == _NONE else head
            head, tail = node, node if head == _NONE else tail
        if node == root:
            parent[deficit] = _FREE
            return head, tail, length
        node += table[4 * arc + STEP]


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
    arcs: np.ndarray,
    first_arcs: np.ndarray | None,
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
    frontier: np.ndarray,
    state: np.ndarray,
    budget: int,
) -> None:
    """Grow trees from the queue and the `frontier`, and push flow to every deficit they touch.

    It returns after about `budget` steps. Call again until the queue's head is 0.
    """
    table, capacity, flow, excess = flat(arcs), flat(capacities), flat(flows), flat(excesses)
    parent, depth, stamp, marked = flat(parents), flat(depths), flat(stamps), flat(marks)
    active, orphan = flat(actives), flat(orphans)
    head, tail, clock = state[HEAD], state[_TAIL], state[CLOCK]
    for root in frontier:
        head, tail = _append(active, head, tail, root)
    work = 0
    while head != _NONE and work < budget:
        node = head
        first_arc, end_arc = arcs_of(first_arcs, len(arcs), node)
        work += end_arc - first_arc
        arc = first_arc
        while arc < end_arc and (excess[node] > 0 or parent[node] != _FREE):
            other, back = node + table[4 * arc + STEP], table[4 * arc + BACK]
            if (
                not start <= other < stop
                or parent[other] != _FREE
                or excess[other] > 0
                or room_into(table, capacity, flow, other, back) == 0
            ):
                arc += 1
                continue
            parent[other] = back
            if excess[other] == 0:
                stamp[other] = 0
                marked[other >> BLOCK_BITS] = 1
                head, tail = _append(active, head, tail, other)
                arc += 1
                continue

            first_lost, last_lost, length = _augment(
                table, capacity, flow, excess, parent, orphan, other
            )
            work += length
            state[PATHS] += 1
            if first_lost != _NONE:
                clock += 1
            while first_lost != _NONE:
                lost = first_lost
                first_lost = _pop(orphan, lost)
                first_side, end_side = arcs_of(first_arcs, len(arcs), lost)
                work += end_side - first_side
                best_arc, best_depth = _FREE, _UNREACHED
                for side in range(first_side, end_side):
                    near = lost + table[4 * side + STEP]
                    if start <= near < stop and room_into(table, capacity, flow, lost, side):
                        distance = _depth_of(table, excess, parent, depth, stamp, clock, near)
                        if distance < best_depth:
                            best_arc, best_depth = side, distance
                            if distance == 0:
                                break
                parent[lost] = best_arc
                if best_arc != _FREE:
                    depth[lost], stamp[lost] = best_depth + 1, clock
                    continue
                for side in range(first_side, end_side):
                    near = lost + table[4 * side + STEP]
                    if start <= near < stop and (parent[near] != _FREE or excess[near] > 0):
                        if room_into(table, capacity, flow, lost, side):
                            head, tail = _append(active, head, tail, near)
                        if parent[near] == table[4 * side + BACK]:
                            parent[near] = _ORPHAN
                            first_lost, last_lost = _append(orphan, first_lost, last_lost, near)
                arc = first_arc  # The freed node may be a neighbour that has been passed already.
        head = _pop(active, node)
    state[HEAD], state[_TAIL], state[CLOCK] = head, tail, clock
    state[WORK] += work
