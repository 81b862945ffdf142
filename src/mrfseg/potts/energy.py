"""The Potts energy of a labelling."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from operator import call

import numpy as np

from mrfseg.compiled import flat, kernel
from mrfseg.grid import Offset, pair_slices
from mrfseg.resources import in_parallel

_FEW_PIXELS = 1 << 19


def energy(
    costs: np.ndarray,
    weights: Mapping[Offset, np.ndarray],
    labels: np.ndarray,
    beta: float = 1,
    tolls: np.ndarray | None = None,
) -> float:
    """The chosen costs, plus beta times the weights of unlike pairs. Whole numbers stay exact.

    `costs` is as `flattened` takes it, and `labels` is C-contiguous, with -1 where masked.
    `tolls` adds to the cost of each label.
    """
    parts = partial(_chosen_costs, costs, labels, tolls), partial(_unlike_pairs, weights, labels)
    mapped: Callable[..., Iterable[float]] = in_parallel if labels.size > _FEW_PIXELS else map
    chosen, unlike = mapped(call, parts)
    return chosen + beta * unlike


def _chosen_costs(costs: np.ndarray, labels: np.ndarray, tolls: np.ndarray | None) -> float:
    chosen = np.zeros(labels.size, costs.dtype)
    tolls = np.zeros(costs.shape[-1], costs.dtype) if tolls is None else tolls
    _gather(*flattened(costs), tolls, labels.ravel(), chosen)
    return _total(chosen)


def _unlike_pairs(weights: Mapping[Offset, np.ndarray], labels: np.ndarray) -> float:
    inside = labels >= 0 if labels.min() < 0 else None
    total: float = 0
    for offset, weight in weights.items():
        first, second = pair_slices(labels.shape, offset)
        unlike = labels[first] != labels[second]
        if inside is not None:
            unlike &= inside[first] & inside[second]
        if weight.ndim:
            total += _total(weight[unlike])
        else:
            total += weight.item() * int(np.count_nonzero(unlike))
    return total


def flattened(costs: np.ndarray) -> tuple[np.ndarray, int, int]:
    """Costs `(*grid, K)` as they lie in memory, and the steps to the next pixel and the next label.

    They are C-contiguous with their labels last, or first before `np.moveaxis`.
    """
    if costs.flags.c_contiguous:
        return costs.ravel(), costs.shape[-1], 1
    return np.moveaxis(costs, -1, 0).ravel(), 1, costs.size // costs.shape[-1]


def _total(values: np.ndarray) -> float:
    """The sum, exact for whole numbers of any size."""
    if values.dtype.kind == "f":
        return float(values.sum(dtype=np.float64))
    if values.itemsize < 8:
        return int(values.sum(dtype=np.int64))
    return (int((values >> 32).sum()) << 32) + int((values & 0xFFFFFFFF).sum())


@kernel
def _gather(
    costs: np.ndarray,
    pixel_stride: int,
    label_stride: int,
    tolls: np.ndarray,
    labels: np.ndarray,
    chosen: np.ndarray,
) -> None:
    cost, toll, label, paid = flat(costs), flat(tolls), flat(labels), flat(chosen)
    for pixel in range(labels.size):
        own = label[pixel]
        if own >= 0:
            paid[pixel] = cost[pixel * pixel_stride + own * label_stride] + toll[own]
