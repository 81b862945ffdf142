"""Boykov, Veksler and Zabih's alpha-expansion, in whole numbers.

Each label keeps its flow, so its next move revisits only the blocks that have changed.
"""

import itertools
from collections.abc import Callable
from functools import partial

import numpy as np

from mrfseg.lanes.aligned import aligned_zeros
from mrfseg.maxflow import MinCut, blocks
from mrfseg.maxflow.blocks import BLOCK, BLOCK_BITS
from mrfseg.maxflow.network import Network
from mrfseg.potts.moves import Move, apply_move, as_curve
from mrfseg.potts.pairs import Pairs
from mrfseg.potts.rounding import mostly_tied
from mrfseg.resources import in_parallel

_BLOCKS_PER_TASK = 1 << 12
_FEW_NODES = 1 << 14  # Among fewer, it makes no difference how far flow travels.
_STARTING_SWEEPS = 2
_TRIED_LABELS = 8


class Expansion:
    """`half_weights` go by edge, and `table` is None for Potts costs.

    There is room for `kept_flows` networks, the last of which is shared by the remaining labels.
    """

    def __init__(
        self, pairs: Pairs, half_weights: np.ndarray, table: np.ndarray | None, kept_flows: int
    ) -> None:
        self._pairs, self._half_weights, self._table = pairs, half_weights, table
        self._entries = None if table is None else as_curve(table)
        self._kept_flows = kept_flows
        self._networks: list[Network] = []
        self._min_cut = MinCut(pairs.neighbourhood)

    def run(self, leads: np.ndarray, labels: np.ndarray, has_start: bool) -> None:
        """Improve `labels` in place until no move does. `leads` is from `Precision.leads`.

        Unless the caller `has_start`, the labels are all 0, and may be replaced by a better start.
        """
        costs, paid, table = leads[:-1], leads[-1], self._table
        n_labels = len(costs)
        is_metric = table is None or _seems_metric(table)
        is_exact = n_labels == 2 and is_metric
        # Without a metric, expansions miss small steps, which jumps of one label up or down find.
        jumps = {} if is_metric else {n_labels: 1, n_labels + 1: -1}
        order = [*jumps, *_order(n_labels, halving=table is not None)]
        # Every node has label 0, so that label's own first turn could gain nothing.
        from_blank = bool(labels.max() <= 0) and is_metric
        slots = 1 if from_blank and is_exact else min(len(order), self._kept_flows)
        if slots > len(self._networks):
            self._networks = self._new_networks(slots)
        if table is not None and not is_metric and not has_start:
            self._start_smoothly(costs, paid, labels, table.max())
        slot_of = {turn: min(place, slots - 1) for place, turn in enumerate(order)}
        slot_owners: dict[int, int] = {}
        changed_at = np.zeros(len(labels) >> BLOCK_BITS, np.int32)
        moved_at = [0] * len(order)
        # From a blank start, each label wins ties on its first turn, which opens moves for others.
        bonuses = [int(from_blank and n_labels > 2)] * len(order)
        travels = len(labels) >= _FEW_NODES and mostly_tied(costs.T, labels)
        clock = itertools.repeat(0) if is_exact else itertools.count(1)  # Exact moves never recur.

        def gains(turn: int) -> bool:
            slot, now = slot_of[turn], next(clock)
            network = self._networks[slot]
            if slot_owners.setdefault(slot, turn) != turn:
                slot_owners[slot], moved_at[turn] = turn, 0
                if table is None:  # Otherwise labels tend to be ordered, and their flows alike.
                    network.flows[:] = 0
            marks = (changed_at >= moved_at[turn]).view(np.uint8)
            bonus, bonuses[turn], moved_at[turn] = bonuses[turn], 0, now
            if turn in jumps:
                offers = np.minimum(np.maximum(labels + jumps[turn], 0), n_labels - 1)
                move = Move(labels, paid, _chosen(costs, offers), 0, offers)
            else:
                move = Move(labels, paid, costs[turn], turn)
            moved = self._move(network, marks, move, bonus, travels, changed_at, now)
            if bonus:  # Taking it back leaves no new excess, so it is no reason to revisit a block.
                blocks.lower(network.excesses, network.tied, bonus)
            return moved

        if is_exact:  # One turn each gives the minimum.
            for alpha in order[from_blank:]:
                gains(alpha)
        else:
            _settle(order, gains, from_blank, repeats=table is not None)

    def _start_smoothly(
        self, costs: np.ndarray, paid: np.ndarray, labels: np.ndarray, dearest: np.integer
    ) -> None:
        """Take each node's cheapest label once neighbours have shared their costs a little.

        From a blank start, a truncated table would settle for terraces where a slope is cheaper.
        """
        nodes, network = self._pairs.neighbourhood, self._networks[0]
        marks = np.ones(nodes.size >> BLOCK_BITS, np.uint8)
        runs = blocks.runs(marks, nodes.start, nodes.stop)
        np.multiply(self._half_weights, 2 * dearest, out=network.capacities)
        lowest = np.where(labels < 0, -network.tied, network.tied)
        for label, plane in enumerate(costs):
            network.excesses[:], network.flows[:] = plane, 0
            nodes.sweep(network, marks, runs, nodes.stop, _STARTING_SWEEPS, 1)
            np.maximum(labels, (network.excesses < lowest) * np.int32(label + 1) - 1, out=labels)
            np.minimum(lowest, network.excesses, out=lowest)
        network.flows[:] = 0
        paid[:] = _chosen(costs, labels)

    def _new_networks(self, count: int) -> list[Network]:
        """In one allocation, which gets huge pages. Potts capacities are the same for all."""
        nodes, edges = self._pairs.neighbourhood.size, len(self._half_weights)
        dtype, is_potts = self._half_weights.dtype, self._table is None
        length = nodes + edges * (1 if is_potts else 2)
        shared, stride = edges * is_potts, -(-length // BLOCK) * BLOCK
        room = aligned_zeros((shared + count * stride,), dtype)
        return [
            Network(
                room[:shared] if is_potts else state[nodes + edges : length],
                state[nodes : nodes + edges],
                state[:nodes],
            )
            for state in room[shared:].reshape(count, stride)
        ]

    def _move(
        self,
        network: Network,
        marks: np.ndarray,
        move: Move,
        bonus: int,
        travels: bool,
        changed_at: np.ndarray,
        now: int,
    ) -> bool:
        nodes = self._pairs.neighbourhood
        given = (network, network.tied, self._half_weights, self._entries, *move, bonus)
        self._min_cut.cut(network, marks, lambda runs: self._pairs.rebuild(*given, runs), travels)
        sides = (nodes.arcs, nodes.first_arcs, network.excesses, self._min_cut.parents)
        runs = blocks.runs(marks, nodes.start, nodes.stop)
        if not len(runs):
            return False
        count = np.count_nonzero(marks) // _BLOCKS_PER_TASK + 1
        applied = partial(apply_move, *sides, *move, changed_at, now)
        if count == 1:
            return bool(applied(runs))
        return any(in_parallel(applied, np.array_split(runs, count)))


def _order(n_labels: int, halving: bool) -> list[int]:
    """Where labels are ordered, the two ends make the coarsest split, so they go first.

    The rest follow in turn or, if `halving`, each in the middle of the widest gap that is left.
    """
    if not halving:
        return [0, n_labels - 1, *range(1, n_labels - 1)][:n_labels]
    gaps = [(0, n_labels - 1)]
    for low, high in gaps:
        if high - low > 1:
            gaps += [(low, (low + high) // 2), ((low + high) // 2, high)]
    return list(dict.fromkeys(itertools.chain(*gaps)))


def _chosen(costs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Masked nodes cost nothing under any label."""
    return costs.take(labels * np.intp(len(labels)) + np.arange(len(labels)))


def _seems_metric(table: np.ndarray) -> bool:
    """Whether expansions have no negative capacity. Of many labels, only a few are tried."""
    prices = np.abs(table)  # A penalty is stored as a negative entry.
    return all(
        np.all(prices + prices[alpha, alpha] <= prices[:, alpha, None] + prices[alpha])
        for alpha in range(0, len(table), len(table) // _TRIED_LABELS + 1)
    )


def _settle(
    order: list[int], gains: Callable[[int], bool], from_blank: bool, repeats: bool
) -> None:
    """Expand labels until none gains. One that gained nothing waits until the rest are settled.

    With `repeats`, moves may fall short of the best, so a label that gained is tried again.
    """
    untried = set(order[from_blank:])
    turns = order
    while untried:
        gainers = []
        for alpha in turns:
            if alpha in untried:
                untried.remove(alpha)
                if gains(alpha):
                    gainers.append(alpha)
                    untried = set(order) if repeats else set(order) - {alpha}
        turns = gainers or order
