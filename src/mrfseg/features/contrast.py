"""How far apart neighbouring pixels are, and Potts weights that fall where that is far."""

from collections.abc import Iterable, Mapping

import numpy as np

from mrfseg.grid import Offset, pair_slices

Pairs = dict[Offset, np.ndarray]
"""For each offset, a float32 value for every pair of pixels that far apart."""

_STEEPEST = 20  # Results near underflow are slow.


def squared_steps(planes: Iterable[np.ndarray], offsets: list[Offset]) -> Pairs:
    """Squared distances over the planes, which are read one by one."""
    totals: Pairs = {}
    for plane in planes:
        for offset in offsets:
            first, second = pair_slices(plane.shape, offset)
            step = np.subtract(plane[first], plane[second], dtype=np.float32)
            step *= step
            if offset in totals:
                step += totals[offset]
            totals[offset] = step
    return totals


def over_mean(steps: Pairs, mask: np.ndarray | None = None) -> Pairs:
    """The steps, divided by the mean of those between unmasked pixels."""
    total = pairs = 0.0
    for offset, step in steps.items():
        if mask is not None:
            first, second = pair_slices(mask.shape, offset)
            step = step[mask[first] & mask[second]]
        total, pairs = total + float(step.sum(dtype=float)), pairs + step.size
    return {offset: step * (pairs / (total or 1)) for offset, step in steps.items()}


def edge_weights(
    steps: Pairs, full: Mapping[Offset, float], softness: float = 1, floor: float = 0
) -> Pairs:
    """Each offset's `full` weight times `exp(-step / softness)`, levelling out at `floor`."""
    weights = {}
    for offset, step in steps.items():
        weights[offset] = weight = step / -softness
        np.exp(np.maximum(weight, -_STEEPEST, out=weight), out=weight)
        weight *= (1 - floor) * full[offset]
        weight += floor * full[offset]
    return weights
