"""`refine`: any classifier's probabilities into clean labels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from mrfseg import checks
from mrfseg.errors import InputError
from mrfseg.io.scan import Scan
from mrfseg.jobs.inputs import ChannelAxis, checked_scene, checked_spacing
from mrfseg.jobs.refine.inputs import (
    check_grid,
    checked_classes,
    image_axis,
    joined_mask,
    values_of,
)
from mrfseg.jobs.refine.probabilities import class_planes
from mrfseg.jobs.refine.smoothing import Smoothing
from mrfseg.jobs.result import Displayed
from mrfseg.labelling import likeliest
from mrfseg.resources import check_memory

NOTHING_LEFT = "every pixel is masked, not a number, or 0 in every class"


@dataclass(frozen=True, eq=False)
class Refinement(Displayed):
    labels: np.ndarray
    """Shape `grid`, int32: one of `classes`, or 0 where there is no data."""
    classes: np.ndarray
    """The label of each plane."""
    changed: int
    """How many pixels no longer have their likeliest class."""
    smoothing: Smoothing
    _planes: list[np.ndarray] | None = field(default=None, repr=False, kw_only=True)
    _probabilities: np.ndarray | None = field(default=None, repr=False, kw_only=True)

    @property
    def beta(self) -> float:
        """The penalty for an unlike pair of nearest neighbours, away from edges, in nats."""
        return self.smoothing.beta


def refine(
    probabilities: ArrayLike | Scan,
    image: ArrayLike | Scan | None = None,
    *,
    beta: float | None = None,
    mask: np.ndarray | None = None,
    spacing: Sequence[float] | None = None,
    channel_axis: ChannelAxis = ...,
    classes: ArrayLike | None = None,
) -> Refinement:
    """Smooth a classifier's output into labels, as strongly as its noise calls for.

    Parameters
    ----------
    probabilities : shape `(*grid, K)` on a 2-D or 3-D grid, on any one scale; or one plane of
        foreground probabilities, which gives labels 1 (background) and 2. Pixels that are NaN, or
        0 in every class, get label 0. A Dask or Zarr array gives lazy labels.
    image : shape `grid`, with any channels. Boundaries then follow its edges.
    beta : the strength of the smoothing. Left out, it is estimated; 0 smooths nothing.
    mask : shape `grid`. Pixels where it is false get label 0.
    spacing : the pixel size along each axis. What `io.read` returned brings its own.
    channel_axis : the image's. Left out, it is the one that the grid lacks.
    classes : the label for each plane, from 1, in place of 1, 2, 3 and so on.

    Examples
    --------
    >>> probabilities = np.full((3, 3, 2), [0.9, 0.1])
    >>> probabilities[1, 1] = 0.4, 0.6
    >>> refine(probabilities, beta=1).labels[1].tolist()
    [1, 1, 1]
    """
    checks.strength("beta", beta)
    pixels = image.data if isinstance(image, Scan) else image
    values = values_of(probabilities, pixels if mask is None else mask)
    grid, count = values.shape[:-1], max(values.shape[-1], 2)
    codes = checked_classes(classes, count)
    needed = math.prod(grid) * pixel_bytes(0 if image is None else 1, count)
    check_memory(needed, f"refining {count} classes on a grid of shape {grid}")
    scene, masks = None, [mask]
    if image is not None:
        scene = checked_scene(image, image_axis(image, channel_axis, grid), spacing=spacing)
        check_grid(scene.mask.shape, scene.channel_axis, grid)
        spacing = scene.spacing
    if isinstance(probabilities, Scan):
        spacing = probabilities.spacing if spacing is None else spacing
        masks.append(probabilities.mask)
    planes, inside = class_planes(np.asarray(values), joined_mask(values, scene, masks))
    if not inside.any():
        raise InputError(NOTHING_LEFT)
    features = scene.bands if scene else None
    spacing = checked_spacing(spacing, len(grid))
    smoothing = Smoothing.estimate(planes, inside, features, spacing, beta)
    labels, changed = smoothed(smoothing, planes, inside, features, codes)
    moved = int(np.count_nonzero(changed))
    return Refinement(labels, codes, moved, smoothing, _planes=features, _probabilities=planes)


def smoothed(
    smoothing: Smoothing,
    planes: np.ndarray,
    inside: np.ndarray,
    features: list[np.ndarray] | None,
    codes: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The labels, and where they are not the likeliest class."""
    indices = smoothing.apply(planes, inside, features)
    return np.append(codes, np.int32(0))[indices], (indices != likeliest(planes)) & inside


def pixel_bytes(bands: int, classes: int) -> int:
    """What `refine` needs for each pixel at its peak, when every class keeps its flow."""
    return 40 * max(classes, 2) + 8 * bands + 120
