"""One move as an undirected network, on a grid or a graph.

Say a pair pays A if both nodes stay, B if only the second switches to alpha, C if only the first
does, and D if both do. That equals an edge of capacity (B + C - A - D) / 2, with a toll for staying
of (A + B - C - D) / 2 on the first node and (A + C - B - D) / 2 on the second. For a metric the
capacity is never negative. Where it is, 0 takes its place, which overstates B and C alike: the
move may then miss a gain, but never raises the energy (Rother et al. 2005).

The same holds if each node is offered a label of its own. A node that has its offer already is tied
to the source.
"""

from typing import NamedTuple

import numpy as np

from mrfseg.compiled import flat, inlined, kernel
from mrfseg.lanes import (
    LANES,
    Lanes,
    add_at,
    as_bits,
    load,
    lookup,
    lowest_bit,
    spread,
    store,
    where,
)
from mrfseg.maxflow.blocks import BLOCK, BLOCK_BITS
from mrfseg.maxflow.network import STEP, arcs_of


class Move(NamedTuple):
    labels: np.ndarray
    paid: np.ndarray
    """The cost of each node's present label."""
    offered_costs: np.ndarray
    alpha: int
    offers: np.ndarray | None = None
    """A label for each node, to take the place of alpha. Masked nodes are offered one too."""


@inlined
def _offer(offers: np.ndarray | None, alpha: int, node: int) -> Lanes:
    return spread(np.int32(alpha)) if offers is None else load(flat(offers), node)


def as_curve(table: np.ndarray) -> np.ndarray:
    """The coefficients of a truncated linear or quadratic table, or else the table itself.

    Working its entries out is several times faster than looking them up.
    """
    first_row = [*table[0].tolist(), table[0, -1].item()]
    cap, widest = max(first_row), int(np.argmax(first_row))
    distances = np.minimum(np.abs(np.subtract.outer(*[np.arange(len(table))] * 2)), widest)
    for slope, bend in (first_row[1], 0), (0, first_row[1]):
        if np.array_equal(table, np.minimum(distances * (slope + bend * distances), cap)):
            return np.array([slope, bend, cap, widest], table.dtype) if table.min() == 0 else table
    return table


@inlined
def _entry(tables: np.ndarray, is_turned: bool, tail: Lanes, head: Lanes) -> Lanes:
    """From a table or a curve. The tail picks the row, unless the pair `is_turned`."""
    table = flat(tables)
    if tables.ndim == 1:
        distance = min(spread(table[3]), max(tail - head, head - tail))
        return min(distance * (distance * table[1] + table[0]), table[2])
    tail_stride, head_stride = (1, len(tables)) if is_turned else (len(tables), 1)
    return lookup(table, max(tail, 0) * tail_stride + max(head, 0) * head_stride)  # If masked.


@inlined
def _price(entry: Lanes, half: Lanes) -> Lanes:
    """Half of what a pair pays. A negative entry is a penalty that no weight but 0 changes."""
    return half * max(entry, 0) - min(half, 1) * min(entry, 0)


@inlined
def _pair_terms(
    tables: np.ndarray | None,
    is_turned: bool,
    tail: Lanes,
    head: Lanes,
    tail_offer: Lanes,
    head_offer: Lanes,
    half: Lanes,
) -> tuple[Lanes, Lanes, Lanes]:
    """The capacity of eight edges between these labels, and the tolls on their tails and heads.

    No table means Potts costs.
    """
    if tables is None:
        toll = where(tail == head, 0, half)
        return half + half - toll, toll, toll
    neither = _entry(tables, is_turned, tail, head)
    head_only = _entry(tables, is_turned, tail, head_offer)
    tail_only = _entry(tables, is_turned, tail_offer, head)
    both = _entry(tables, is_turned, tail_offer, head_offer)
    if tables.itemsize == 8:  # Only wide tables hold penalties.
        neither, both = _price(neither, half), _price(both, half)
        head_only, tail_only = _price(head_only, half), _price(tail_only, half)
        half = min(half, 1)
    level, tilt = neither - both, head_only - tail_only
    limit = max(head_only + tail_only - neither - both, 0)
    return half * limit, half * (level + tilt), half * (level - tilt)


@inlined
def _kept(flow: Lanes, limit: Lanes, tail_is_tied: Lanes, head_is_tied: Lanes) -> Lanes:
    """The old flow within the new capacity. Edges that leave a tied node are full."""
    clipped = max(min(flow, limit), limit * -1)
    return where(head_is_tied, limit * -1, where(tail_is_tied, limit, clipped))


@kernel
def rebuild_grid(
    steps: np.ndarray,
    turned: np.ndarray,
    capacities: np.ndarray,
    flows: np.ndarray,
    excesses: np.ndarray,
    tied: np.integer,
    half_weights: np.ndarray,
    table: np.ndarray | None,
    labels: np.ndarray,
    paid: np.ndarray,
    offered_costs: np.ndarray,
    alpha: int,
    offers: np.ndarray | None,
    bonus: int,
    runs: np.ndarray,
) -> None:
    """Set the capacities for the present labels, clip the old flow to them, and total excesses.

    An offset that points backwards was `turned` to make its step. Each node also works out the
    edges that end at it, but stores only its own. Clipping twice gives the same, so it does not
    matter whether another thread has stored them yet.
    """
    capacity, flow, excess = flat(capacities), flat(flows), flat(excesses)
    half, label, stay, switch = flat(half_weights), flat(labels), flat(paid), flat(offered_costs)
    step_of, bounds, is_turned = flat(steps), flat(runs), flat(turned)
    for run in range(len(runs)):
        for node in range(bounds[2 * run], bounds[2 * run + 1], LANES):
            own, offer = load(label, node), _offer(offers, alpha, node)
            balance = load(stay, node) - load(switch, node)
            balance = where(own > -1, balance + bonus, balance)
            for edge in range(steps.size):
                step, turn = step_of[edge], is_turned[edge] != 0
                ahead = edge * excesses.size + node
                other, its_offer = load(label, node - step), _offer(offers, alpha, node - step)
                weight = load(half, ahead - step)
                limit, _, toll = _pair_terms(table, turn, other, own, its_offer, offer, weight)
                inflow = max(min(load(flow, ahead - step), limit), limit * -1)
                balance = balance + toll + where(other == its_offer, limit, inflow)

                other, its_offer = load(label, node + step), _offer(offers, alpha, node + step)
                weight = load(half, ahead)
                limit, toll, _ = _pair_terms(table, turn, own, other, offer, its_offer, weight)
                outflow = _kept(load(flow, ahead), limit, own == offer, other == its_offer)
                balance = balance + toll - outflow
                store(capacity, ahead, limit)
                store(flow, ahead, outflow)
            store(excess, node, where(own == offer, tied, balance))


@kernel
def rebuild_graph(
    tails: np.ndarray,
    heads: np.ndarray,
    first_edges: np.ndarray,
    reach: int,
    sums: np.ndarray,
    capacities: np.ndarray,
    flows: np.ndarray,
    excesses: np.ndarray,
    tied: np.integer,
    half_weights: np.ndarray,
    table: np.ndarray | None,
    labels: np.ndarray,
    paid: np.ndarray,
    offered_costs: np.ndarray,
    alpha: int,
    offers: np.ndarray | None,
    bonus: int,
    runs: np.ndarray,
) -> None:
    """The same, from the edges of all the blocks that are within `reach` of the runs.

    `sums` is this thread's own room for a number by node, so it may be written outside the runs.
    """
    capacity, flow, excess = flat(capacities), flat(flows), flat(excesses)
    half, label, stay, switch = flat(half_weights), flat(labels), flat(paid), flat(offered_costs)
    tail_of, head_of, first_edge, bounds = flat(tails), flat(heads), flat(first_edges), flat(runs)
    total = flat(sums)
    for run in range(len(runs)):
        for node in range(bounds[2 * run], bounds[2 * run + 1], LANES):
            store(total, node, 0)
    done = 0
    for run in range(len(runs)):
        first, end = bounds[2 * run], bounds[2 * run + 1]
        earliest = max(first - reach, done) >> BLOCK_BITS
        for edge in range(first_edge[earliest], first_edge[end >> BLOCK_BITS], LANES):
            here, there = load(tail_of, edge), load(head_of, edge)
            tail, head = lookup(label, here), lookup(label, there)
            tail_offer = spread(np.int32(alpha)) if offers is None else lookup(flat(offers), here)
            head_offer = tail_offer if offers is None else lookup(flat(offers), there)
            limit, tail_toll, head_toll = _pair_terms(
                table, False, tail, head, tail_offer, head_offer, load(half, edge)
            )
            sent = _kept(load(flow, edge), limit, tail == tail_offer, head == head_offer)
            add_at(total, here, tail_toll - sent)
            add_at(total, there, head_toll + sent)
            if edge >= first_edge[first >> BLOCK_BITS]:
                store(capacity, edge, limit)
                store(flow, edge, sent)
        done = end
        for node in range(first, end, LANES):
            own, gain = load(label, node), load(stay, node) - load(switch, node)
            balance = where(own > -1, gain + bonus, gain) + load(total, node)
            store(excess, node, where(own == _offer(offers, alpha, node), tied, balance))


@kernel
def apply_move(
    arcs: np.ndarray,
    first_arcs: np.ndarray | None,
    excesses: np.ndarray,
    parents: np.ndarray,
    labels: np.ndarray,
    paid: np.ndarray,
    offered_costs: np.ndarray,
    alpha: int,
    offers: np.ndarray | None,
    changed_at: np.ndarray,
    now: int,
    runs: np.ndarray,
) -> bool:
    """Give the source side its offered labels, and date the blocks whose edges that changes.

    Nothing is dated if `now` is 0.
    """
    excess, parent, label, bounds = flat(excesses), flat(parents), flat(labels), flat(runs)
    stay, switch, changed, column = flat(paid), flat(offered_costs), flat(changed_at), flat(arcs)
    moved = False
    for run in range(len(runs)):
        for first in range(bounds[2 * run], bounds[2 * run + 1], BLOCK):
            movers = last_lanes = 0
            for node in range(first, first + BLOCK, LANES):
                own = load(label, node)
                offer = _offer(offers, alpha, node)
                moves = ((load(excess, node) > 0) | (load(parent, node) != 0)) & (own != offer)
                if as_bits(moves):
                    movers, last_lanes = movers | as_bits(moves) << node - first, node - first
                    store(label, node, where(moves, offer, own))
                    store(stay, node, where(moves, load(switch, node), load(stay, node)))
                    store(parent, node, 0)
            moved |= movers != 0
            if movers and now:
                changed[first >> BLOCK_BITS] = now
                # On a grid, the two outermost nodes reach every block that those between them do.
                if first_arcs is None:
                    movers = movers & -movers | 1 << last_lanes + LANES - 1
                while movers:
                    node = first + lowest_bit(movers)
                    movers ^= 1 << node - first
                    first_arc, end_arc = arcs_of(first_arcs, len(arcs), node)
                    for arc in range(first_arc, end_arc):
                        changed[node + column[4 * arc + STEP] >> BLOCK_BITS] = now
    return moved
