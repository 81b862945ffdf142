"""Alpha-expansion for the Potts model, in whole numbers.

An expansion needs only undirected edges. Like labels are joined with capacity 2w; unlike ones with
capacity w, and each end pays w for staying. A pixel that has the label already is tied to the
source. Each label keeps its flow, so its next move revisits only the blocks that have changed.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mrfseg.compiled import flat, kernel
from mrfseg.grid import Grid
from mrfseg.lanes import LANES, aligned_zeros, as_bits, load, store, where
from mrfseg.maxflow import MinCut, blocks
from mrfseg.maxflow.blocks import BLOCK, BLOCK_BITS
from mrfseg.maxflow.network import Network
from mrfseg.resources import in_parallel

_BLOCKS_PER_TASK = 1 << 12


class _Move(NamedTuple):
    labels: np.ndarray
    paid: np.ndarray
    """The cost of each node's present label."""
    alpha_costs: np.ndarray
    alpha: int


class Expansion:
    """`half_weights` is `(edges, nodes)`. The last of the `kept_flows` is shared if need be."""

    def __init__(self, grid: Grid, half_weights: np.ndarray, kept_flows: int) -> None:
        self.grid = grid
        self.half_weights = half_weights
        self._kept_flows = kept_flows
        self._capacities = aligned_zeros(half_weights.shape, half_weights.dtype)
        self._states = np.zeros((0, len(half_weights) + 1, grid.size), half_weights.dtype)
        self._min_cut = MinCut(grid)

    def run(self, leads: np.ndarray, labels: np.ndarray) -> None:
        """Improve `labels` in place until no expansion does. `leads` is from `Precision.leads`."""
        costs, paid = leads[:-1], leads[-1]
        n_labels = len(costs)
        all_first = bool(labels.max() <= 0)
        slots = 1 if all_first and n_labels == 2 else min(n_labels, self._kept_flows)
        if slots > len(self._states):  # One allocation, which gets huge pages and so few faults.
            self._states = aligned_zeros((slots, *self._states.shape[1:]), costs.dtype)
        changed_at = np.zeros(self.grid.size >> BLOCK_BITS, np.int32)
        expanded_at = [0] * n_labels
        slot_owners: dict[int, int] = {}
        # From a blank start, each label wins ties on its first turn, which opens moves for others.
        bonuses = [int(all_first and n_labels > 2)] * n_labels
        clock = itertools.count(1)

        def gains(alpha: int) -> bool:
            slot, now = min(alpha, slots - 1), next(clock)
            state = self._states[slot]
            network = Network(self.grid.steps, self._capacities, state[1:], state[0])
            if slot_owners.setdefault(slot, alpha) != alpha:
                slot_owners[slot], expanded_at[alpha] = alpha, 0
                network.flows[:] = 0
            marks = (changed_at >= expanded_at[alpha]).view(np.uint8)
            bonus, bonuses[alpha] = bonuses[alpha], 0
            expanded_at[alpha] = 0 if bonus else now  # A bonus must be taken out of every block.
            move = _Move(labels, paid, costs[alpha], alpha)
            return self._expand(network, marks, move, bonus, changed_at, now)

        _settle(n_labels, gains, all_first)

    def _expand(
        self,
        network: Network,
        marks: np.ndarray,
        move: _Move,
        bonus: int,
        changed_at: np.ndarray,
        now: int,
    ) -> bool:
        given = (*network, network.tied, self.half_weights, *move, bonus)
        self._min_cut.cut(network, marks, lambda runs: _rebuild(*given, runs))
        sides = (network.steps, network.excesses, self._min_cut.parents)
        runs = blocks.runs(marks, self.grid.start, self.grid.stop)
        tasks = np.array_split(runs, np.count_nonzero(marks) // _BLOCKS_PER_TASK + 1)
        return any(in_parallel(lambda task: _make(*sides, *move, changed_at, now, task), tasks))


def _settle(n_labels: int, gains: Callable[[int], bool], all_first: bool) -> None:
    """Expand labels until none gains. One that gained nothing waits until the rest are settled."""
    # Where labels are ordered, the two ends make the coarsest split, so they go first.
    order = [0, n_labels - 1, *range(1, n_labels - 1)][:n_labels]
    untried = set(order[all_first:])
    turns = order
    while untried:
        gainers = []
        for alpha in turns:
            if alpha in untried:
                if gains(alpha) and n_labels > 2:  # With two, one turn each gives the minimum.
                    gainers.append(alpha)
                    untried = set(order)
                untried.remove(alpha)
        turns = gainers or order


@kernel
def _rebuild(
    steps: np.ndarray,
    capacities: np.ndarray,
    flows: np.ndarray,
    excesses: np.ndarray,
    tied: np.integer,
    half_weights: np.ndarray,
    labels: np.ndarray,
    paid: np.ndarray,
    alpha_costs: np.ndarray,
    alpha: int,
    bonus: int,
    runs: np.ndarray,
) -> None:
    """Set the capacities for the present labels, clip the old flow to them, and total excesses.

    Each node also works out the edges that end at it, but stores only its own. Clipping twice
    gives the same, so it does not matter whether another thread has stored them yet.
    """
    capacity, flow, excess = flat(capacities), flat(flows), flat(excesses)
    half, label, stay, switch = flat(half_weights), flat(labels), flat(paid), flat(alpha_costs)
    step_of, bounds = flat(steps), flat(runs)
    for run in range(len(runs)):
        for node in range(bounds[2 * run], bounds[2 * run + 1], LANES):
            own = load(label, node)
            balance = load(stay, node) - load(switch, node)
            balance = where(own > -1, balance + bonus, balance)
            for edge in range(steps.size):
                step = step_of[edge]
                ahead = edge * excesses.size + node
                other, weight = load(label, node - step), load(half, ahead - step)
                toll = where(own == other, 0, weight)
                limit = weight + weight - toll
                inflow = max(min(load(flow, ahead - step), limit), limit * -1)
                balance = balance + toll + where(other == alpha, limit, inflow)

                other, weight = load(label, node + step), load(half, ahead)
                toll = where(own == other, 0, weight)
                limit = weight + weight - toll
                outflow = max(min(load(flow, ahead), limit), limit * -1)
                outflow = where(other == alpha, limit * -1, where(own == alpha, limit, outflow))
                balance = balance + toll - outflow
                store(capacity, ahead, limit)
                store(flow, ahead, outflow)
            store(excess, node, where(own == alpha, tied, balance))


@kernel
def _make(
    steps: np.ndarray,
    excesses: np.ndarray,
    parents: np.ndarray,
    labels: np.ndarray,
    paid: np.ndarray,
    alpha_costs: np.ndarray,
    alpha: int,
    changed_at: np.ndarray,
    now: int,
    runs: np.ndarray,
) -> bool:
    """Give `alpha` to the source side, and date the blocks whose edges that changes."""
    excess, parent, label, bounds = flat(excesses), flat(parents), flat(labels), flat(runs)
    stay, switch, changed, step_of = flat(paid), flat(alpha_costs), flat(changed_at), flat(steps)
    moved = False
    for run in range(len(runs)):
        for first in range(bounds[2 * run], bounds[2 * run + 1], BLOCK):
            lowest, highest = first + BLOCK, 0
            for node in range(first, first + BLOCK, LANES):
                own = load(label, node)
                moves = ((load(excess, node) > 0) | (load(parent, node) != 0)) & (own != alpha)
                if as_bits(moves):
                    lowest, highest = min(lowest, node), node + LANES - 1
                    store(label, node, where(moves, alpha, own))
                    store(stay, node, where(moves, load(switch, node), load(stay, node)))
                    store(parent, node, 0)
            if highest:
                moved = True
                changed[first >> BLOCK_BITS] = now
                for edge in range(steps.size):
                    for outer in (lowest, highest):
                        changed[outer - step_of[edge] >> BLOCK_BITS] = now
                        changed[outer + step_of[edge] >> BLOCK_BITS] = now
    return moved
