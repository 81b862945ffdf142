"""The forms in which callers give pair weights, checked and brought to one."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mrfseg.errors import InputError
from mrfseg.grid import Offset, neighbour_offsets, pair_slices

Weights = ArrayLike | Sequence[ArrayLike] | Mapping[Offset, ArrayLike]


def by_offset(
    weights: Any, shape: tuple[int, ...], connectivity: int, directed: bool = False
) -> dict[Offset, np.ndarray]:
    """One number or one array of pairs for each offset.

    Only `directed` pairs, whose cost depends on which pixel is first, may be given both ways.
    """
    ndim = len(shape)
    neighbours = neighbour_offsets(ndim, connectivity)
    if isinstance(weights, Mapping):
        given = dict(weights)
    elif isinstance(weights, list | tuple) or np.ndim(weights) > 0:
        per_axis = list(weights)
        if len(per_axis) != ndim:
            raise InputError(
                f"weights needs one entry for each of {ndim} axes, not {len(per_axis)}"
                + ". A graph must be a SciPy sparse matrix" * (ndim == 1)
            )
        if connectivity != 1:
            raise InputError(
                f"weights by axis leave out the diagonals of connectivity {connectivity}: "
                "give them as {offset: array}"
            )
        given = dict(zip(neighbours, per_axis, strict=True))
    else:
        given = dict.fromkeys(neighbours, weights)

    checked: dict[Offset, np.ndarray] = {}
    for key, value in given.items():
        steps = np.asarray(key)
        if steps.shape != (ndim,) or steps.dtype.kind not in "iu" or not steps.any():
            raise InputError(f"an offset must be {ndim} whole numbers, not all 0; got {key!r}")
        offset = tuple(steps.tolist())
        array = _checked_array(np.asarray(value), shape, offset)
        if tuple(-step for step in offset) in checked and not directed:
            raise InputError(f"offsets {offset} and its opposite name the same pairs: give one")
        checked[offset] = array
    return checked


def _checked_array(array: np.ndarray, shape: tuple[int, ...], offset: Offset) -> np.ndarray:
    pairs_shape = tuple(max(size - abs(step), 0) for size, step in zip(shape, offset, strict=True))
    if array.shape == shape:
        array = array[pair_slices(shape, offset)[0]]
    if array.shape not in ((), pairs_shape):
        raise InputError(
            f"the weights for offset {offset} have shape {array.shape}; expected {pairs_shape}"
        )
    check_weights(array)
    return array


def check_weights(array: np.ndarray) -> None:
    if array.dtype.kind not in "biuf":
        raise InputError(f"weights must be real numbers, not {array.dtype}")
    for extreme in (array.min(initial=0), array.max(initial=0)):
        if not 0 <= extreme < np.inf:
            raise InputError(f"weights must be finite and not negative; found {extreme}")
