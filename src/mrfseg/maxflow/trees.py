"""Boykov and Kolmogorov's search, with source trees only: it works only where excess is left.

Every node with positive excess is a root. Any other node of a tree holds the arc to its
parent. Active nodes and orphans each wait in a ring, so a small search touches little memory.
"""

import numpy as np

from mrfseg.compiled import Pointer, flat, inlined, kernel
from mrfseg.maxflow.blocks import BLOCK_BITS
from mrfseg.maxflow.network import BACK, LINK, SIGN, STEP, arcs_of, room_into

_FREE, _ORPHAN = 0, 1
_UNREACHED = 1 << 30
_SHORTCUT_STRIDE = 8
_MEMO_BITS = 11
MEMO_SHAPE = (1 << _MEMO_BITS, 2)
_HEAD, QUEUED, _CLOCK, WORK, PATHS = range(5)
"""The state of a search: its queue, its clock, and the work that it took to find so many paths."""


@inlined
def _activate(
    queue: Pointer, length: int, is_queued: Pointer, head: int, queued: int, node: int
) -> int:
    """Add `node` to a ring of this `length`, unless it is there. Returns how many it holds."""
    if is_queued[node]:
        return queued
    tail = head + queued
    queue[tail - length * (tail >= length)], is_queued[node] = node, 1
    return queued + 1


@inlined
def _supply(
    table: Pointer,
    capacity: Pointer,
    flow: Pointer,
    excess: Pointer,
    start: int,
    stop: int,
    node: int,
    arc: int,
) -> int:
    """How much of its own excess the neighbour along `arc` can give to `node`."""
    near = node + table[4 * arc + STEP]
    if start <= near < stop and excess[near] > 0:
        return min(excess[near], room_into(table, capacity, flow, node, arc))
    return 0


@inlined
def _augment(
    arcs: np.ndarray,
    first_arcs: np.ndarray | None,
    capacity: Pointer,
    flow: Pointer,
    excess: Pointer,
    parent: Pointer,
    orphan: Pointer,
    start: int,
    stop: int,
    deficit: int,
) -> tuple[int, int]:
    """Push from the root to `deficit`. Returns the number of orphans, and the path's length.

    Diffusion leaves many roots with little excess each. One after another they would lengthen the
    same path, so it takes shortcuts to roots that it passes, and its root draws on those beside it.
    """
    table, path = flat(arcs), orphan  # The orphans overwrite only what has been read.
    root, length, amount = deficit, 0, -excess[deficit]
    while excess[root] <= 0:
        if length % _SHORTCUT_STRIDE == _SHORTCUT_STRIDE - 1:
            first_arc, end_arc = arcs_of(first_arcs, len(arcs), root)
            for arc in range(first_arc, end_arc):
                if _supply(table, capacity, flow, excess, start, stop, root, arc):
                    parent[root] = arc
                    break
        amount = min(amount, room_into(table, capacity, flow, root, parent[root]))
        path[length], length = root, length + 1
        root += table[4 * parent[root] + STEP]

    first_arc, end_arc = arcs_of(first_arcs, len(arcs), root)
    supply = excess[root]
    if supply < amount:
        for arc in range(first_arc, end_arc):
            supply += _supply(table, capacity, flow, excess, start, stop, root, arc)
        amount = min(amount, supply)
    excess[root] -= amount
    excess[deficit] += amount
    n_orphans = 0  # Those nearest the root come last in the list, and are adopted first.
    for place in range(length):
        node = path[place]
        flow[node + table[4 * parent[node] + LINK]] -= table[4 * parent[node] + SIGN] * amount
        if node != deficit and room_into(table, capacity, flow, node, parent[node]) == 0:
            parent[node], orphan[n_orphans], n_orphans = _ORPHAN, node, n_orphans + 1
    parent[deficit] = _FREE
    if excess[root] <= 0:
        parent[root], orphan[n_orphans], n_orphans = _ORPHAN, root, n_orphans + 1
        for arc in range(first_arc, end_arc):
            near = root + table[4 * arc + STEP]
            supply = _supply(table, capacity, flow, excess, start, stop, root, arc)
            taken = min(supply, -excess[root])
            if taken:
                flow[root + table[4 * arc + LINK]] -= table[4 * arc + SIGN] * taken
                excess[root] += taken
                excess[near] -= taken
                if excess[near] == 0:
                    parent[near], orphan[n_orphans], n_orphans = _ORPHAN, near, n_orphans + 1
    return n_orphans, length


@inlined
def _memo_place(node: int) -> int:
    """Fibonacci hashing, which spreads the nodes of a column as well as those of a row."""
    return 2 * ((node * 2654435769 & 0xFFFFFFFF) >> 32 - _MEMO_BITS)


@inlined
def _note_depth(memo: Pointer, clock: int, node: int, depth: int) -> None:
    memo[_memo_place(node)], memo[_memo_place(node) + 1] = clock + node, depth


@inlined
def _depth_of(
    table: Pointer, excess: Pointer, parent: Pointer, memo: Pointer, clock: int, node: int
) -> int:
    """How far `node` is from a root, if it still has one.

    The path's depths go into `memo`, a small hash table whose entries hold until the clock moves.
    """
    top, climbed = node, 0
    while parent[top] != _FREE and parent[top] != _ORPHAN and memo[_memo_place(top)] != clock + top:
        top += table[4 * parent[top] + STEP]
        climbed += 1
    if parent[top] != _FREE and parent[top] != _ORPHAN:
        distance = climbed + memo[_memo_place(top) + 1]
    elif excess[top] > 0:
        distance = climbed
    else:
        return _UNREACHED
    for below in range(climbed):
        _note_depth(memo, clock, node, distance - below)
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
    queued_flags: np.ndarray,
    marks: np.ndarray,
    start: int,
    stop: int,
    actives: np.ndarray,
    orphans: np.ndarray,
    memos: np.ndarray,
    state: np.ndarray,
    budget: int,
) -> None:
    """Grow trees from the queued `actives`, and push flow to every deficit that they touch.

    It returns after about `budget` steps. Call again until none is queued. `actives` and `orphans`
    each have room for the nodes from `start` to `stop`. `memos` begins as zeros of `MEMO_SHAPE`.
    """
    table, capacity, flow, excess = flat(arcs), flat(capacities), flat(flows), flat(excesses)
    parent, memo, marked = flat(parents), flat(memos), flat(marks)
    active, orphan, is_queued, ring = flat(actives), flat(orphans), flat(queued_flags), len(actives)
    head, queued, clock = state[_HEAD], state[QUEUED], state[_CLOCK]
    if not state[WORK]:
        for place in range(queued):
            is_queued[active[place]] = 1
    work = 0
    while queued and work < budget:
        node = active[head]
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
                marked[other >> BLOCK_BITS] = 1
                queued = _activate(active, ring, is_queued, head, queued, other)
                arc += 1
                continue

            n_orphans, length = _augment(
                arcs, first_arcs, capacity, flow, excess, parent, orphan, start, stop, other
            )
            work += length
            state[PATHS] += 1
            clock += len(excesses)  # So that a time plus a node names both.
            turn = n_orphans  # Their ring runs backwards.
            while n_orphans:
                turn, n_orphans = (turn or ring) - 1, n_orphans - 1
                lost = orphan[turn]
                first_side, end_side = arcs_of(first_arcs, len(arcs), lost)
                work += end_side - first_side
                best_arc, best_depth = _FREE, _UNREACHED
                for side in range(first_side, end_side):
                    near = lost + table[4 * side + STEP]
                    if start <= near < stop and room_into(table, capacity, flow, lost, side):
                        distance = _depth_of(table, excess, parent, memo, clock, near)
                        if distance < best_depth:
                            best_arc, best_depth = side, distance
                            if distance == 0:
                                break
                parent[lost] = best_arc
                if best_arc != _FREE:
                    _note_depth(memo, clock, lost, best_depth + 1)
                    continue
                for side in range(first_side, end_side):
                    near = lost + table[4 * side + STEP]
                    if start <= near < stop and (parent[near] != _FREE or excess[near] > 0):
                        if room_into(table, capacity, flow, lost, side):
                            queued = _activate(active, ring, is_queued, head, queued, near)
                        if parent[near] == table[4 * side + BACK]:
                            n_orphans += 1
                            last = turn - n_orphans
                            parent[near], orphan[last + ring * (last < 0)] = _ORPHAN, near
                arc = first_arc  # The freed node may be a neighbour that has been passed already.
        is_queued[node] = 0
        head, queued = (head + 1) * (head + 1 < ring), queued - 1
    state[_HEAD], state[QUEUED], state[_CLOCK] = head, queued, clock
    state[WORK] += work
