"""The bare solver."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mrfseg.errors import InputError
from mrfseg.grid import checked_mask
from mrfseg.potts.graphcut import GraphCut
from mrfseg.potts.weights import Weights
from mrfseg.resources import check_memory


class Minimum(NamedTuple):
    labels: np.ndarray
    """Shape `grid`, int32: an index into the cost axis, or -1 where masked."""
    energy: float
    """The chosen costs plus the weights of unlike pairs; an `int` if all of them are."""


def minimize(
    costs: ArrayLike,
    weights: Weights,
    mask: np.ndarray | None = None,
    connectivity: int = 1,
    init: ArrayLike | None = None,
) -> Minimum:
    """Minimise a Potts energy on a grid: exactly for two labels, by alpha-expansion for more.

    Parameters
    ----------
    costs : shape `(*grid, K)`, integer or float. Infinity forbids a label.
    weights : what a pair of unlike neighbours costs. One number; or one array for each axis, shaped
        like `np.diff(labels, axis=a)`; or `{offset: array}`, each array shorter than the grid by
        the offset, or of the grid's shape and read at the pair's first pixel.
    mask : shape `grid`. Pixels where it is false take no part, and get label -1.
    connectivity : with one weight, the most axes along which neighbours may differ.
    init : shape `grid`, the labels to start from.

    Examples
    --------
    >>> minimize([[[0, 5], [2, 1], [0, 5]]], 3).labels
    array([[0, 0, 0]], dtype=int32)
    """
    costs = np.asarray(costs)
    if costs.ndim not in (2, 3, 4) or costs.size == 0:
        raise InputError(
            f"costs must have shape (*grid, K), with 1 to 3 grid axes, none empty: {costs.shape}"
        )
    if costs.dtype.kind not in "biuf":
        raise InputError(f"costs must be real numbers, not {costs.dtype}")
    shape, n_labels = costs.shape[:-1], costs.shape[-1]
    check_memory(4 * costs.size, f"a graph cut on costs of shape {costs.shape}")
    mask = checked_mask(mask, shape)
    start = None if init is None else _checked_start(np.asarray(init), shape, n_labels, mask)
    solver = GraphCut(shape, weights, mask, connectivity)
    labelling = solver.solve(np.require(costs, _compiled_type(costs), ["C", "A"]), start)
    return Minimum(labelling.labels, labelling.energy)


def _compiled_type(costs: np.ndarray) -> type:
    kinds: tuple[type, ...] = (np.int32, np.int64, np.float32)
    if costs.dtype.kind == "u" and costs.itemsize == 8 and costs.max() < 2**63:
        return np.int64
    return next((kind for kind in kinds if np.can_cast(costs.dtype, kind)), np.float64)


def _checked_start(
    init: np.ndarray, shape: tuple[int, ...], n_labels: int, mask: np.ndarray | None
) -> np.ndarray:
    if init.shape != shape:
        raise InputError(f"init has shape {init.shape}, but the grid has {shape}")
    if init.dtype.kind not in "biu":
        raise InputError(f"init must hold whole numbers, not {init.dtype}")
    used = init if mask is None else init[mask]
    for extreme in (used.min(initial=0), used.max(initial=0)):
        if not 0 <= extreme < n_labels:
            raise InputError(f"init holds label {extreme}, but labels run from 0 to {n_labels - 1}")
    return init.astype(np.int32)
