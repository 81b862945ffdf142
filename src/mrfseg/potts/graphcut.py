"""Alpha-expansion on the caller's own costs and weights."""

import math

import numpy as np

from mrfseg.grid import checked_mask
from mrfseg.labelling import Labelling
from mrfseg.lanes.aligned import aligned_empty
from mrfseg.potts.energy import total_energy
from mrfseg.potts.expansion import Expansion
from mrfseg.potts.pairs import GridPairs, Pairs
from mrfseg.potts.rounding import Precision
from mrfseg.potts.weights import Weights, by_offset
from mrfseg.resources import available_memory, check_memory

_TREE_BYTES = 26  # For a node's label, and for the search where it is hard.
_FLOWS_ALWAYS_KEPT_BYTES = 64 << 20
# Beyond that memory. A table's flows are larger, and serve the next label well, so fewer are kept.
_MOST_POTTS_FLOWS, _MOST_TABLE_FLOWS = 64, 32


class Minimizer:
    """Fixed pairs and pair costs, with the flows kept from one call to the next.

    `table` is None for Potts costs. With a finite `slack`, a pair that would cost more than that
    is forbidden, and starts should be within `slack` of the lowest conceivable energy.
    """

    def __init__(
        self, pairs: Pairs, table: np.ndarray | None = None, slack: float = math.inf
    ) -> None:
        self._pairs, self._table, self._slack = pairs, table, slack
        self._expansion: Expansion | None = None
        self._precision: Precision

    def solve(self, costs: np.ndarray, start: np.ndarray | None, beta: float = 1) -> Labelling:
        """Expand from `start`, for costs `(*grid, K)`, with every weight multiplied by `beta`."""
        pairs = self._pairs
        if self._expansion is None:
            self._precision = Precision.narrowest(costs, pairs, self._table, self._slack)
            self._expansion = self._new_expansion(costs.shape[-1])
        nodes = aligned_empty((pairs.neighbourhood.size,), np.int32)
        nodes[:] = -1
        first = 0 if start is None else np.maximum(start, 0)
        pairs.place(first if pairs.mask is None else np.where(pairs.mask, first, -1), nodes)
        self._expansion.run(
            self._precision.leads(costs, beta, pairs, nodes), nodes, start is not None
        )
        labels = pairs.labels(nodes)
        return Labelling(
            labels, total_energy(costs, labels, pairs.values(labels), beta, self._table)
        )

    def _new_expansion(self, n_labels: int) -> Expansion:
        pairs, precision = self._pairs, self._precision
        nodes, edges = pairs.neighbourhood.size, pairs.neighbourhood.n_edges
        width = precision.dtype.itemsize
        flow_bytes = (nodes + edges * (1 if self._table is None else 2)) * width
        needed = ((n_labels + 1) * nodes + 2 * edges) * width + _TREE_BYTES * nodes + flow_bytes
        check_memory(needed, f"a graph cut of {n_labels} labels on costs of shape {pairs.shape}")
        kept = _FLOWS_ALWAYS_KEPT_BYTES // flow_bytes
        most = _MOST_POTTS_FLOWS if self._table is None else _MOST_TABLE_FLOWS
        if kept < min(n_labels, most):
            kept = min(1 + max(available_memory() - needed, 0) // 2 // flow_bytes, most)
        half_weights = pairs.by_edge(precision.halves, precision.dtype)
        return Expansion(pairs, half_weights, precision.table, kept)


class GraphCut(Minimizer):
    """A Potts prior on a grid. `weights` takes the forms that `minimize` does."""

    def __init__(
        self,
        shape: tuple[int, ...],
        weights: Weights,
        mask: np.ndarray | None = None,
        connectivity: int = 1,
    ) -> None:
        given = by_offset(weights, shape, connectivity)
        super().__init__(GridPairs(shape, given, checked_mask(mask, shape)))

    def label(self, costs: np.ndarray, labels: np.ndarray, beta: float = 1) -> Labelling:
        """Expand from `labels`, for costs `(K, *grid)`, with every weight multiplied by `beta`."""
        return self.solve(np.moveaxis(costs, 0, -1), labels, beta)
