"""Costs and weights of any size, into whole numbers and through alpha-expansion."""

import math

import numpy as np

from mrfseg.compiled import flat, kernel
from mrfseg.errors import InputError
from mrfseg.grid import Grid, checked_mask, pair_slices
from mrfseg.labelling import Labelling
from mrfseg.maxflow.trees import MAX_EDGES
from mrfseg.potts.expansion import Expansion
from mrfseg.potts.weights import Weights, by_offset
from mrfseg.resources import available_memory, check_memory, in_parallel

_SAMPLE = 2048
_FEWEST_UNITS = 1 << 12  # In a typical weight or cost gap; with fewer, 64 bits are used.
_INTEGER_UNITS = 2.0  # So that half a weight is whole.
_MOST_UNITS = 2.0**1000  # Without weights, any difference in cost must decide.
_TREE_BYTES = 25
_FLOWS_ALWAYS_KEPT_BYTES = 256 << 20
_PIXELS_PER_TASK = 1 << 16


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
        self._grid = Grid(shape, given)
        self._weights = {offset: given[offset] for offset in self._grid.offsets}
        self._expansion: Expansion | None = None
        self._units = 0.0

    def label(self, costs: np.ndarray, labels: np.ndarray, beta: float = 1.0) -> Labelling:
        """Expand from `labels`, with every weight multiplied by `beta`."""
        return self.solve(costs, 0, labels, beta)

    def solve(
        self, costs: np.ndarray, label_axis: int, start: np.ndarray | None, beta: float = 1.0
    ) -> Labelling:
        """`costs` is C-contiguous, with its labels on axis 0 or -1."""
        n_labels = costs.shape[label_axis]
        strides = (1, costs.size // n_labels) if label_axis == 0 else (n_labels, 1)
        # Copied here, once the whole-number costs are freed, to keep the peak of memory down.
        labels = np.ascontiguousarray(self._expanded(costs, label_axis, strides, start, beta))
        chosen = np.zeros(labels.size, costs.dtype)
        _gather(costs.ravel(), *strides, labels.ravel(), chosen)
        smoothness = self._cut_weight(labels)
        return Labelling(labels, _total(chosen) + (smoothness if beta == 1 else beta * smoothness))

    def _expanded(
        self,
        costs: np.ndarray,
        label_axis: int,
        strides: tuple[int, int],
        start: np.ndarray | None,
        beta: float,
    ) -> np.ndarray:
        grid, n_labels = self._grid, costs.shape[label_axis]
        if self._expansion is None:
            self._expansion = self._new_expansion(costs, label_axis)
        dtype = self._expansion.half_weights.dtype
        labels = np.full(grid.size, -1, np.int32)
        grid.pixels(labels)[...] = 0 if start is None else np.maximum(start, 0)
        if self._mask is not None:
            grid.pixels(labels)[~self._mask] = -1

        whole_costs = np.zeros((n_labels + 1, grid.size), dtype)
        # A label dearer than all of a pixel's weights is never chosen, however much dearer it is.
        ceiling = float(1 << 8 * dtype.itemsize - 4)
        units = self._units / beta if beta else _MOST_UNITS
        width = grid.shape[-1]
        rows_per_task = -(-_PIXELS_PER_TASK // width)
        tasks = [
            (first * width, grid.row_starts[first : first + rows_per_task])
            for first in range(0, len(grid.row_starts), rows_per_task)
        ]
        source = (costs.ravel(), *strides, width, labels)

        def quantise(task: tuple[int, np.ndarray]) -> bool:
            scratch = np.empty((n_labels + 1, width), costs.dtype)
            return _quantise(*source, *task, units, ceiling, whole_costs, scratch)

        if not all(in_parallel(quantise, tasks)):
            raise InputError(_fault(np.moveaxis(costs, label_axis, -1), self._mask))
        self._expansion.run(whole_costs[:-1], labels, whole_costs[-1])
        return grid.pixels(labels)

    def _new_expansion(self, costs: np.ndarray, label_axis: int) -> Expansion:
        grid, n_labels = self._grid, costs.shape[label_axis]
        heaviest_pixel = 2 * sum(float(w.max()) for w in self._weights.values())
        if not math.isfinite(heaviest_pixel):
            raise InputError("the weights around one pixel add up to more than a float can hold")
        dtype, self._units = self._precision(costs, label_axis, heaviest_pixel)

        plane_bytes, edges = grid.size * dtype.itemsize, len(grid.offsets)
        flow_bytes = (edges + 1) * plane_bytes
        needed = (n_labels + 2 * edges + 1) * plane_bytes + _TREE_BYTES * grid.size + flow_bytes
        check_memory(needed, f"a graph cut of {n_labels} labels on a grid of shape {grid.shape}")
        kept = n_labels
        if n_labels * flow_bytes > _FLOWS_ALWAYS_KEPT_BYTES:
            kept = 1 + max(available_memory() - needed, 0) // 2 // flow_bytes
        else:
            kept = _FLOWS_ALWAYS_KEPT_BYTES // flow_bytes

        half_weights = np.zeros((edges, grid.size), dtype)
        for plane, (offset, weight) in zip(half_weights, self._weights.items(), strict=True):
            first, second = pair_slices(grid.shape, offset)
            pairs = grid.pixels(plane)[first]
            pairs[...] = np.rint(np.multiply(weight, self._units / 2, dtype=float)).astype(dtype)
            if self._mask is not None:
                pairs *= self._mask[first] & self._mask[second]
        return Expansion(grid, half_weights, kept)

    def _precision(
        self, costs: np.ndarray, label_axis: int, heaviest_pixel: float
    ) -> tuple[np.dtype, float]:
        """The narrowest integer type that serves, and its units to one of cost: a power of two."""
        narrow, wide = np.dtype(np.int32), np.dtype(np.int64)
        if heaviest_pixel == 0:
            return narrow, _MOST_UNITS
        units = math.ldexp(1, min(26 - math.frexp(heaviest_pixel)[1], 980))
        if all(array.dtype.kind != "f" for array in (costs, *self._weights.values())):
            if units >= _INTEGER_UNITS:
                return narrow, _INTEGER_UNITS
            serves = False
        else:
            by_pixel = np.moveaxis(costs, label_axis, -1).reshape(-1, costs.shape[label_axis])
            ranked = np.sort(by_pixel[:: len(by_pixel) // _SAMPLE | 1].astype(float))
            with np.errstate(invalid="ignore", over="ignore"):
                gaps = ranked[:, 1:2] - ranked[:, :1]
            weights = [w.flat[:: w.size // _SAMPLE | 1] for w in self._weights.values()]
            serves = min(_typical(gaps), _typical(np.concatenate(weights))) * units >= _FEWEST_UNITS
        return (narrow, units) if serves else (wide, units * 2**32)

    def _cut_weight(self, labels: np.ndarray) -> float:
        total: float = 0
        for offset, weight in self._weights.items():
            first, second = pair_slices(labels.shape, offset)
            unlike = labels[first] != labels[second]
            if self._mask is not None:
                unlike &= self._mask[first] & self._mask[second]
            if weight.ndim:
                total += _total(weight[unlike])
            else:
                total += weight.item() * int(np.count_nonzero(unlike))
        return total


def _typical(values: np.ndarray) -> float:
    positive = np.sort(values[values > 0])
    return float(positive[len(positive) // 2]) if len(positive) else math.inf


def _total(values: np.ndarray) -> float:
    """The sum, exact for whole numbers of any size."""
    if values.dtype.kind == "f":
        return float(values.sum(dtype=np.float64))
    if values.itemsize < 8:
        return int(values.sum(dtype=np.int64))
    return (int((values >> 32).sum()) << 32) + int((values & 0xFFFFFFFF).sum())


def _fault(costs: np.ndarray, mask: np.ndarray | None) -> str:
    lowest = costs.min(axis=-1)
    bad = ~np.isfinite(lowest) & (True if mask is None else mask)
    pixel = tuple(np.argwhere(bad)[0].tolist())
    if lowest[pixel] == np.inf:
        return f"every label of pixel {pixel} has an infinite cost: allow one, or mask the pixel"
    return f"pixel {pixel} has a cost of {'NaN' if np.isnan(lowest[pixel]) else 'minus infinity'}"


@kernel
def _quantise(
    costs: np.ndarray,
    pixel_stride: int,
    label_stride: int,
    width: int,
    labels: np.ndarray,
    first_pixel: int,
    row_starts: np.ndarray,
    units: float,
    ceiling: float,
    whole_costs: np.ndarray,
    scratch: np.ndarray,
) -> bool:
    """Each cost's lead over the pixel's lowest, rounded up; last, that of the present label.

    Returns whether the costs are all usable.
    """
    cost, label, whole, row_cost = flat(costs), flat(labels), flat(whole_costs), flat(scratch)
    narrow = whole_costs.dtype.type
    n_labels, size = len(whole_costs) - 1, labels.size
    lowest = n_labels * width
    usable = True
    for row in range(len(row_starts)):
        node, at = row_starts[row], (first_pixel + row * width) * pixel_stride
        for k in range(n_labels):
            for x in range(width):
                row_cost[k * width + x] = cost[at + x * pixel_stride + k * label_stride]
            for x in range(width):
                value, so_far = row_cost[k * width + x], row_cost[lowest + x]
                row_cost[lowest + x] = value if (k == 0) | (value < so_far) else so_far
        for k in range(n_labels):
            for x in range(width):
                value, least = row_cost[k * width + x], row_cost[lowest + x]
                lead = np.float64(value) - np.float64(least)
                if costs.itemsize == 8 and lead < 2.0**62:  # Large integers are exact only so.
                    lead = np.float64(value - least)
                inside = label[node + x] >= 0
                usable &= bool(lead >= 0) | (not inside)
                # Masked pixels may hold NaN, and must not move.
                scaled = np.ceil(lead * units)
                scaled = scaled if (scaled > 0) & inside else 0.0
                whole[k * size + node + x] = narrow(scaled if scaled < ceiling else ceiling)
        for x in range(width):
            whole[n_labels * size + node + x] = whole[max(label[node + x], 0) * size + node + x]
    return usable


@kernel
def _gather(
    costs: np.ndarray, pixel_stride: int, label_stride: int, labels: np.ndarray, chosen: np.ndarray
) -> None:
    cost, label, paid = flat(costs), flat(labels), flat(chosen)
    for pixel in range(labels.size):
        if label[pixel] >= 0:
            paid[pixel] = cost[pixel * pixel_stride + label[pixel] * label_stride]
