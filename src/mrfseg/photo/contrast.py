"""Potts weights that fall where the picture has an edge."""

import numpy as np

from mrfseg.grid import Offset, neighbour_offsets, pair_slices
from mrfseg.photo.steps import squared_steps


def contrast_weights(
    features: np.ndarray, mask: np.ndarray, softness: float = 1.0
) -> dict[Offset, np.ndarray]:
    """`exp(-step / sigma)` for each pair of neighbours along an axis, and 0 for masked pairs.

    A pair's step is the distance between its features `(C, *grid)`. Sigma is `softness` times the
    mean step of the unmasked pairs.
    """
    steps, inside = {}, {}
    for offset, squared in squared_steps(features, neighbour_offsets(mask.ndim, 1)).items():
        first, second = pair_slices(mask.shape, offset)
        inside[offset] = mask[first] & mask[second]
        steps[offset] = np.sqrt(np.where(inside[offset], squared, 0))
    total = sum(float(step.sum(dtype=float)) for step in steps.values())
    pairs = sum(int(np.count_nonzero(counted)) for counted in inside.values())
    sigma = softness * total / pairs if total else 1.0
    return {offset: np.exp(step / -sigma) * inside[offset] for offset, step in steps.items()}
