"""The pairs of a grid or of a graph, and how their pixels become the solver's nodes."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import NamedTuple, Protocol

import numpy as np

from mrfseg.compiled import flat, kernel
from mrfseg.errors import InputError
from mrfseg.grid import Grid, Offset, pair_slices
from mrfseg.lanes import LANES
from mrfseg.lanes.aligned import aligned_empty, aligned_zeros
from mrfseg.maxflow.blocks import BLOCK
from mrfseg.maxflow.graph import Graph
from mrfseg.maxflow.lattice import MAX_OFFSETS, Lattice
from mrfseg.maxflow.network import Neighbourhood, Network
from mrfseg.potts.energy import PairValues, grid_pairs
from mrfseg.potts.moves import rebuild_graph, rebuild_grid
from mrfseg.resources import in_parallel, threads

_FEW_EDGES = 1 << 19


class Rows(NamedTuple):
    """Pixels in rows of `width`, each of which is a run of nodes."""

    width: int
    starts: np.ndarray
    order: np.ndarray | None = None
    """The pixels as they follow each other in the rows, unless that is the order of their own."""


class Pairs(Protocol):
    """A graph's nodes count as the pixels of a grid with one axis."""

    shape: tuple[int, ...]
    mask: np.ndarray | None
    neighbourhood: Neighbourhood
    rows: Rows
    weights: list[np.ndarray]

    def rebuild(self, network: Network, *rest: object) -> None:
        """Call this neighbourhood's kernel from `moves`, with the `rest` from `tied` on."""

    def heaviest_pixel(self) -> float:
        """No pixel's weights add up to more."""

    def most_neighbours(self) -> int: ...

    def by_edge(self, rounded: Callable[[np.ndarray], np.ndarray], dtype: np.dtype) -> np.ndarray:
        """The `rounded` weight of each edge."""

    def place(self, labels: np.ndarray | int, nodes: np.ndarray) -> None:
        """Write the pixels' labels to their nodes."""

    def labels(self, nodes: np.ndarray) -> np.ndarray:
        """The pixels' labels, C-contiguous."""

    def values(self, pixels: np.ndarray) -> Iterator[PairValues]:
        """What `pixels` holds at both ends of the pairs, with their weights, in a few batches."""


class GridPairs:
    """`weights` is from `by_offset`, and `mask` from `checked_mask`."""

    def __init__(
        self, shape: tuple[int, ...], weights: dict[Offset, np.ndarray], mask: np.ndarray | None
    ) -> None:
        if len(weights) > MAX_OFFSETS:
            raise InputError(f"at most {MAX_OFFSETS} offsets are allowed, not {len(weights)}")
        self.shape, self.mask = shape, mask
        self._weights = {o: weights[o] for o in weights if all(np.abs(o) < shape)}
        forwards = [max(offset, tuple(-step for step in offset)) for offset in self._weights]
        turned = np.array([o != f for o, f in zip(self._weights, forwards, strict=True)], np.uint8)
        self._grid = Grid(shape, forwards, LANES, BLOCK)
        self.neighbourhood: Neighbourhood = Lattice(self._grid)
        self.rows = Rows(shape[-1], self._grid.row_starts)
        self.weights = list(self._weights.values())
        self._turned = turned

    def rebuild(self, network: Network, *rest: object) -> None:
        rebuild_grid(self._grid.steps, self._turned, *network, *rest)

    def heaviest_pixel(self) -> float:
        return 2 * sum(float(weight.max()) for weight in self.weights)

    def most_neighbours(self) -> int:
        return 2 * len(self.weights)

    def by_edge(self, rounded: Callable[[np.ndarray], np.ndarray], dtype: np.dtype) -> np.ndarray:
        planes = aligned_zeros((len(self.weights), self._grid.size), dtype)

        def fill(edge: int) -> None:
            plane, offset, weight = planes[edge], self._grid.offsets[edge], self.weights[edge]
            first, second = pair_slices(self.shape, offset)
            pairs = self._grid.pixels(plane)[first]
            pairs[...] = rounded(weight)
            if self.mask is not None:
                pairs *= self.mask[first] & self.mask[second]

        with threads(1) if planes.size < _FEW_EDGES else nullcontext():
            in_parallel(fill, range(len(planes)))
        return planes.ravel()

    def place(self, labels: np.ndarray | int, nodes: np.ndarray) -> None:
        self._grid.pixels(nodes)[...] = labels

    def labels(self, nodes: np.ndarray) -> np.ndarray:
        labels = aligned_empty(self.shape, nodes.dtype)
        labels[...] = self._grid.pixels(nodes)
        return labels

    def values(self, pixels: np.ndarray) -> Iterator[PairValues]:
        return grid_pairs(self._weights, pixels)


class GraphPairs:
    """`ends` and `weights` are from `matrix_pairs`, and join no masked node."""

    def __init__(
        self,
        n_nodes: int,
        ends: np.ndarray,
        weights: np.ndarray,
        mask: np.ndarray | None,
        renumber: bool,
    ) -> None:
        self.shape: tuple[int, ...] = (n_nodes,)
        self.mask, self._ends = mask, ends
        graph = Graph(n_nodes, ends, renumber)
        self._layout, self._nodes = graph.layout, slice(graph.start, graph.start + n_nodes)
        self.neighbourhood: Neighbourhood = graph
        self.rows = Rows(n_nodes, np.array([graph.start]), graph.layout.order)
        self.weights = [weights]

    def rebuild(self, network: Network, *rest: object) -> None:
        sums = np.empty_like(network.excesses)
        rebuild_graph(*self._layout.edges, self._layout.reach, sums, *network, *rest)

    def heaviest_pixel(self) -> float:
        weights = np.require(self.weights[0], float, ["C", "W"])
        return float(_totals(self._ends, weights, *self.shape).max())

    def most_neighbours(self) -> int:
        return int(np.bincount(self._ends.ravel()).max(initial=0))

    def by_edge(self, rounded: Callable[[np.ndarray], np.ndarray], dtype: np.dtype) -> np.ndarray:
        edges = aligned_empty((self.neighbourhood.n_edges,), dtype)
        _look_up(rounded(self.weights[0]), self._layout.sources, edges)
        return edges

    def place(self, labels: np.ndarray | int, nodes: np.ndarray) -> None:
        order = self._layout.order
        nodes[self._nodes] = labels if order is None or isinstance(labels, int) else labels[order]

    def labels(self, nodes: np.ndarray) -> np.ndarray:
        labels = nodes[self._nodes].copy()
        if self._layout.order is not None:
            labels[self._layout.order] = nodes[self._nodes]
        return labels

    def values(self, pixels: np.ndarray) -> Iterator[PairValues]:
        held = np.empty(self._ends.shape, pixels.dtype)
        _look_up(pixels, self._ends, held)
        first, second = held.T
        yield PairValues(first, second, self.weights[0])


@kernel
def _look_up(values: np.ndarray, indices: np.ndarray, found: np.ndarray) -> None:
    """Like `take`, which would first widen the indices. A negative one finds 0."""
    value, index, out = flat(values), flat(indices), flat(found)
    for at in range(indices.size):
        out[at] = value[index[at]] if index[at] >= 0 else 0


@kernel
def _totals(ends: np.ndarray, weights: np.ndarray, n_nodes: int) -> np.ndarray:
    """The sum of each node's weights, several times faster than by `np.bincount`."""
    totals, end = np.zeros(n_nodes), flat(ends)
    total = flat(totals)
    for pair, weight in enumerate(weights):
        total[end[2 * pair]] += weight
        total[end[2 * pair + 1]] += weight
    return totals
