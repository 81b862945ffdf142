"""Alpha-expansion for the Potts model, in whole numbers.

An expansion needs only undirected edges. Like labels are joined with capacity 2w; unlike ones with
capacity w, and each end pays w for staying. A pixel that has the label already is tied to the
source. Each label keeps its flow, so its next move revisits only the blocks that have changed.
"""

import itertools

import numpy as np

from mrfseg.compiled import flat, kernel, on_stack
from mrfseg.grid import Grid
from mrfseg.maxflow import MinCut, Network, tied_to_source
from mrfseg.maxflow.blocks import BLOCK, BLOCK_BITS, RUN
from mrfseg.resources import in_parallel

_RUNS_PER_TASK = 128


class Expansion:
    """`half_weights` is `(edges, nodes)`. The last of the `kept_flows` is shared if need be."""

    def __init__(self, grid: Grid, half_weights: np.ndarray, kept_flows: int) -> None:
        self.grid = grid
        self.half_weights = half_weights
        self._kept_flows = kept_flows
        self._capacities = np.zeros_like(half_weights)
        self._states = np.zeros((0, len(half_weights) + 1, grid.size), half_weights.dtype)
        self._min_cut = MinCut(grid)

    def run(self, costs: np.ndarray, labels: np.ndarray, paid: np.ndarray) -> None:
        """Improve `labels` in place until no expansion does. `paid` holds their costs."""
        n_labels = len(costs)
        slots = min(n_labels, self._kept_flows)
        if slots > len(self._states):  # One allocation, which gets huge pages and so few faults.
            self._states = np.zeros((slots, *self._states.shape[1:]), costs.dtype)
        # Where labels are ordered, the two ends make the coarsest split, so they go first.
        order = [0, n_labels - 1, *range(1, n_labels - 1)][:n_labels]
        changed_at = np.zeros((self.grid.size >> BLOCK_BITS) + 1, np.int32)
        expanded_at = [0] * n_labels
        slot_owners: dict[int, int] = {}
        unchanged = 0
        for now, alpha in enumerate(itertools.cycle(order), start=1):
            # With two labels, one expansion of each gives the exact minimum.
            if unchanged == n_labels or (n_labels == 2 and now > 2):
                return
            unchanged += 1
            if now == 1 and labels.max() <= 0:
                continue
            slot = min(alpha, slots - 1)
            state = self._states[slot]
            network = Network(self.grid.steps, self._capacities, state[1:], state[0])
            if slot_owners.setdefault(slot, alpha) != alpha:
                slot_owners[slot], expanded_at[alpha] = alpha, 0
                network.flows[:] = 0
            marks = (changed_at >= expanded_at[alpha]).view(np.uint8)
            expanded_at[alpha] = now
            if self._expand(network, marks, alpha, costs[alpha], labels, paid, changed_at, now):
                unchanged = 1

    def _expand(
        self,
        network: Network,
        marks: np.ndarray,
        alpha: int,
        alpha_costs: np.ndarray,
        labels: np.ndarray,
        paid: np.ndarray,
        changed_at: np.ndarray,
        now: int,
    ) -> bool:
        pixels = (labels, paid, alpha_costs, np.int32(alpha))
        tied = tied_to_source(paid.dtype)
        source_runs = self._min_cut.cut(
            network, marks, lambda runs: _rebuild(*network, self.half_weights, *pixels, tied, runs)
        )
        sides = (network.steps, network.excesses, self._min_cut.parents)
        return any(
            in_parallel(
                lambda at: _move(
                    *sides, *pixels, source_runs[at : at + _RUNS_PER_TASK], changed_at, now
                ),
                range(0, len(source_runs), _RUNS_PER_TASK),
            )
        )


@kernel
def _rebuild(
    steps: np.ndarray,
    capacities: np.ndarray,
    flows: np.ndarray,
    excesses: np.ndarray,
    half_weights: np.ndarray,
    labels: np.ndarray,
    paid: np.ndarray,
    alpha_costs: np.ndarray,
    alpha: np.int32,
    tied: np.integer,
    runs: np.ndarray,
) -> None:
    """Set the capacities for the present labels, clip the old flow to them, and total excesses.

    Each node also works out the edges that end at it, but stores only its own. Clipping twice
    gives the same, so it does not matter whether another thread has stored them yet.
    """
    capacity, flow, excess = flat(capacities), flat(flows), flat(excesses)
    half, label, stay, switch = flat(half_weights), flat(labels), flat(paid), flat(alpha_costs)
    step_of, bounds = flat(steps), flat(runs)
    narrow = excesses.dtype.type
    balance, limits, outflows = on_stack(narrow, RUN), on_stack(narrow, RUN), on_stack(narrow, RUN)
    for run in range(len(runs)):
        first = bounds[2 * run]
        count = bounds[2 * run + 1] - first
        for i in range(count):
            balance[i] = stay[first + i] - switch[first + i]
        for edge in range(steps.size):
            step = step_of[edge]
            ahead = edge * excesses.size + first
            for i in range(count):
                own, other, weight = label[first + i], label[first + i + step], half[ahead + i]
                limit = narrow(weight + weight) if own == other else weight
                outflow = min(flow[ahead + i], limit)
                outflow = limit if own == alpha else max(outflow, narrow(-limit))
                outflow = narrow(-limit) if other == alpha else outflow
                limits[i], outflows[i] = limit, outflow
                balance[i] += weight + weight - limit - outflow
            for i in range(count):
                capacity[ahead + i] = limits[i]
            for i in range(count):
                flow[ahead + i] = outflows[i]
            behind = ahead - step
            for i in range(count):
                own, other, weight = label[first + i], label[first + i - step], half[behind + i]
                limit = narrow(weight + weight) if own == other else weight
                inflow = max(min(flow[behind + i], limit), narrow(-limit))
                balance[i] += weight + weight - limit + (limit if other == alpha else inflow)
        for i in range(count):
            total = balance[i]
            excess[first + i] = tied if label[first + i] == alpha else total


@kernel
def _move(
    steps: np.ndarray,
    excesses: np.ndarray,
    parents: np.ndarray,
    labels: np.ndarray,
    paid: np.ndarray,
    alpha_costs: np.ndarray,
    alpha: np.int32,
    runs: np.ndarray,
    changed_at: np.ndarray,
    now: int,
) -> bool:
    """Give `alpha` to the source side, and date the blocks whose edges that changes."""
    excess, parent, label, bounds = flat(excesses), flat(parents), flat(labels), flat(runs)
    stay, switch, changed, step_of = flat(paid), flat(alpha_costs), flat(changed_at), flat(steps)
    moved = False
    for run in range(len(runs)):
        first, stop = bounds[2 * run], bounds[2 * run + 1]
        while first < stop:
            end = min((first | BLOCK - 1) + 1, stop)
            lowest, highest = np.int32(end), np.int32(0)
            for node in range(first, end):
                moves = ((excess[node] > 0) | (parent[node] != 0)) & (label[node] != alpha)
                lowest = min(lowest, np.int32(node) if moves else np.int32(end))
                highest = max(highest, np.int32(node) if moves else np.int32(0))
            if highest:
                moved = True
                # A loop for each store: LLVM miscompiles them together for AVX-512.
                for node in range(first, end):
                    if (excess[node] > 0) | (parent[node] != 0):
                        label[node] = alpha
                for node in range(first, end):
                    if label[node] == alpha:
                        stay[node] = switch[node]
                for node in range(first, end):
                    parent[node] = 0
                changed[first >> BLOCK_BITS] = now
                for edge in range(steps.size):
                    for outer in (lowest, highest):
                        changed[outer - step_of[edge] >> BLOCK_BITS] = now
                        changed[outer + step_of[edge] >> BLOCK_BITS] = now
            first = end
    return moved
