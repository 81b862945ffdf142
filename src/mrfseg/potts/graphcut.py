"""Alpha-expansion on an image's own costs and weights."""

import numpy as np

from mrfseg.errors import InputError
from mrfseg.grid import Grid, checked_mask, pair_slices
from mrfseg.labelling import Labelling
from mrfseg.lanes import LANES, aligned_zeros
from mrfseg.maxflow.blocks import BLOCK
from mrfseg.maxflow.trees import MAX_EDGES
from mrfseg.potts.energy import energy
from mrfseg.potts.expansion import Expansion
from mrfseg.potts.rounding import Precision
from mrfseg.potts.weights import Weights, by_offset
from mrfseg.resources import available_memory, check_memory

_TREE_BYTES = 25
_FLOWS_ALWAYS_KEPT_BYTES = 256 << 20


class GraphCut:
    """A Potts prior with fixed weights, which keeps its flows from one call to the next.

    `weights` takes the forms that `minimize` does.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        weights: Weights,
        mask: np.ndarray | None = None,
        connectivity: int = 1,
    ) -> None:
        given = by_offset(weights, shape, connectivity)
        if len(given) > MAX_EDGES:
            raise InputError(f"at most {MAX_EDGES} offsets are allowed, not {len(given)}")
        self._mask = checked_mask(mask, shape)
        self._grid = Grid(shape, given, LANES, BLOCK)
        self._weights = {offset: given[offset] for offset in self._grid.offsets}
        self._expansion: Expansion | None = None
        self._precision: Precision

    def label(self, costs: np.ndarray, labels: np.ndarray, beta: float = 1) -> Labelling:
        """Expand from `labels`, with every weight multiplied by `beta`."""
        return self.solve(np.moveaxis(costs, 0, -1), labels, beta)

    def solve(self, costs: np.ndarray, start: np.ndarray | None, beta: float = 1) -> Labelling:
        """The same, for costs of shape `(*grid, K)`."""
        grid = self._grid
        if self._expansion is None:
            self._precision = Precision.serving(costs, self._weights.values())
            self._expansion = self._new_expansion(costs.shape[-1])
        nodes = aligned_zeros((grid.size,), np.int32)
        nodes[:] = -1
        grid.pixels(nodes)[...] = 0 if start is None else np.maximum(start, 0)
        if self._mask is not None:
            grid.pixels(nodes)[~self._mask] = -1
        self._expansion.run(self._precision.leads(costs, beta, grid, nodes), nodes)
        labels = np.ascontiguousarray(grid.pixels(nodes))
        return Labelling(labels, energy(costs, self._weights, labels, beta))

    def _new_expansion(self, n_labels: int) -> Expansion:
        grid, dtype = self._grid, self._precision.dtype
        plane_bytes, edges = grid.size * dtype.itemsize, len(grid.offsets)
        flow_bytes = (edges + 1) * plane_bytes
        needed = (n_labels + 2 * edges + 1) * plane_bytes + _TREE_BYTES * grid.size + flow_bytes
        check_memory(needed, f"a graph cut of {n_labels} labels on a grid of shape {grid.shape}")
        if n_labels * flow_bytes > _FLOWS_ALWAYS_KEPT_BYTES:
            kept = 1 + max(available_memory() - needed, 0) // 2 // flow_bytes
        else:
            kept = _FLOWS_ALWAYS_KEPT_BYTES // flow_bytes

        half_weights = aligned_zeros((edges, grid.size), dtype)
        for plane, (offset, weight) in zip(half_weights, self._weights.items(), strict=True):
            first, second = pair_slices(grid.shape, offset)
            pairs = grid.pixels(plane)[first]
            pairs[...] = self._precision.halves(weight)
            if self._mask is not None:
                pairs *= self._mask[first] & self._mask[second]
        return Expansion(grid, half_weights, kept)
