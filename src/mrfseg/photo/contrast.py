"""Potts weights that fall where the picture has an edge."""

import math

import numpy as np

from mrfseg.grid import Offset, neighbour_offsets, pair_slices


def contrast_weights(
    features: np.ndarray,
    mask: np.ndarray | None = None,
    *,
    connectivity: int = 1,
    softness: float = 1.0,
    power: float = 1.0,
) -> dict[Offset, np.ndarray]:
    """`exp(-difference / sigma)` for each pair of neighbours, over their distance apart.

    A pair's difference is the Euclidean distance between its features `(C, *grid)`, to the given
    power. Sigma is `softness` times the mean difference of the unmasked pairs. Masked pairs get 0.
    """
    shape = features.shape[1:]
    differences, inside = {}, {}
    for offset in neighbour_offsets(len(shape), connectivity):
        first, second = pair_slices(shape, offset)
        squared = np.square(features[:, *first] - features[:, *second], dtype=np.float32).sum(0)
        inside[offset] = (
            np.ones(squared.shape, bool) if mask is None else mask[first] & mask[second]
        )
        differences[offset] = np.where(inside[offset], squared, 0) ** (power / 2)
    total = sum(float(difference.sum(dtype=float)) for difference in differences.values())
    pairs = sum(int(np.count_nonzero(counted)) for counted in inside.values())
    sigma = softness * total / pairs if total else 1.0
    return {
        offset: np.exp(difference / -sigma) * inside[offset] / math.hypot(*offset)
        for offset, difference in differences.items()
    }
