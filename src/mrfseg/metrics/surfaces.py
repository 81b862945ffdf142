"""How far a result's boundary lies from the truth's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mrfseg.checks import is_positive
from mrfseg.errors import InputError
from mrfseg.metrics.table import checked_images


class SurfaceDistances(NamedTuple):
    """In the unit of the spacing. Each is NaN if either mask is empty."""

    mean: float
    """The average symmetric surface distance."""
    hausdorff_95: float
    """The 95th percentile of the distances, both ways pooled."""
    hausdorff: float


def surface_distances(
    truth: ArrayLike, mask: ArrayLike, *, spacing: Sequence[float] | None = None
) -> SurfaceDistances:
    """The distance from each boundary pixel of two masks to the nearest one of the other.

    Parameters
    ----------
    truth, mask
        Of one shape, and non-zero inside. A boundary pixel shares a face with the outside, or
        lies at the edge of the image.
    spacing
        The pixel's size along each axis.

    Returns
    -------
    The mean, the 95th percentile and the largest of those distances.

    >>> surface_distances([0, 1, 1, 1, 0, 0], [0, 1, 1, 1, 1, 0], spacing=[2]).hausdorff
    2.0
    """
    from scipy.spatial import KDTree

    masks = checked_images({"the truth": truth, "the mask": mask}).values()
    rank = np.ndim(truth)
    if spacing is not None and (len(spacing) != rank or not all(map(is_positive, spacing))):
        raise InputError(f"spacing must be {rank} positive numbers, not {spacing}")
    scale = np.ones(rank) if spacing is None else np.asarray(spacing, float)
    first, second = (_boundary(np.ma.filled(each, 0) != 0) for each in masks)
    if not (first.any() and second.any()):
        return SurfaceDistances(np.nan, np.nan, np.nan)
    distances = [np.zeros(2 * np.count_nonzero(first & second))]
    for start, goal in ((first, second), (second, first)):
        tree = KDTree(np.argwhere(goal) * scale, balanced_tree=False, compact_nodes=False)
        distances.append(tree.query(np.argwhere(start & ~goal) * scale)[0])
    both = np.concatenate(distances)
    return SurfaceDistances(float(both.mean()), float(np.percentile(both, 95)), float(both.max()))


def _boundary(mask: np.ndarray) -> np.ndarray:
    inner = mask.copy()
    for axis in range(mask.ndim):
        rows, kept = np.moveaxis(mask, axis, 0), np.moveaxis(inner, axis, 0)
        kept[1:-1] &= rows[2:] & rows[:-2]
        kept[[0, -1]] = False
    return mask & ~inner
