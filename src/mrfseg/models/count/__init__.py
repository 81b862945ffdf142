"""How many classes an image holds, and where their centres lie.

A class is a peak, either of the pixels' histogram or of the levels of the image's flat patches,
which shows classes that noise hides in the histogram. Each view misses classes far more often
than it invents one, so the view that finds the most is believed.
"""

import math
from typing import NamedTuple

import numpy as np

from mrfseg.features.pca import PrincipalAxes
from mrfseg.models.count.patches import flat_patches, measure_noise
from mrfseg.models.count.peaks import patch_peaks
from mrfseg.models.count.valleys import dithered, groups_between_valleys
from mrfseg.sampling import even_ranks, spread_out

_MOST_AXES = 4
_WEAKEST_AXIS = 1e-4  # Of the widest one's variance.
_RAREST_VALUE = 0.005
_HISTOGRAM_POINTS = 6000


class View(NamedTuple):
    """Windows of the image, in which patches are found."""

    stride: int
    """Above 1, it sharpens blurred edges."""
    pixels: int
    limits: tuple[float, ...]
    """Where merging stops. Each gives a count of its own."""
    window: tuple[int, int, int] = (1, 64, 64)


_IMAGE_VIEWS = (
    View(stride=1, pixels=65536, limits=(1.5, 3.2)),
    View(stride=2, pixels=16384, limits=(2.2,)),
    View(stride=3, pixels=32768, limits=(2.2,)),
)
# In a block, patches of noise join up across weak borders, so slices take the low limits.
_VOLUME_VIEWS = (
    View(stride=1, pixels=36864, limits=(1.5, 2.5)),
    View(stride=1, pixels=32768, limits=(3.2,), window=(32, 32, 32)),
    View(stride=3, pixels=16384, limits=(2.2,)),
)


def find_classes(features: np.ndarray, usable: np.ndarray, most: int = 12) -> np.ndarray:
    """Up to `most` class centres `(K, C)` of features `(C, *grid)`, from `usable` pixels alone."""
    if not usable.any():
        return np.zeros((1, len(features)), np.float32)
    features, usable = _as_slices(features, usable)
    # Shuffled, so that the first few pixels are a sample too.
    spots = np.unravel_index(np.random.default_rng(0).permutation(spread_out(usable)), usable.shape)
    pixels = np.array([channel[spots] for channel in features], np.float32).T
    origin, axes = _principal_axes(pixels)
    _, first, counts = np.unique(pixels @ axes[:, -1], return_index=True, return_counts=True)
    # With no noise each value is a class. Rounded noise has few values too, but some are rare.
    if len(counts) <= most and counts.min() > _RAREST_VALUE * len(pixels):
        return pixels[first]

    points = (pixels[:_HISTOGRAM_POINTS] - origin) @ axes
    candidates, noise_areas = [], []
    for view in _VOLUME_VIEWS if len(usable) > 1 else _IMAGE_VIEWS:
        windows, inside = _windows(features, usable, np.array(spots), view)
        if not inside.any():
            continue
        values = np.zeros((inside.size, axes.shape[1]), np.float32)
        values[inside.ravel()] = np.dot(windows.compress(inside.ravel(), axis=0) - origin, axes)
        noise = measure_noise(values, inside)
        noise_areas.append(noise.area)
        for patches in flat_patches(values, inside, noise, view.limits):
            peaks = patch_peaks(patches, noise, points @ noise.whitening)
            candidates.append(peaks @ np.linalg.pinv(axes @ noise.whitening) + origin)

    independent = np.count_nonzero(usable) / math.sqrt(noise_areas[0] if noise_areas else 1)
    worth = min(1, independent / len(pixels))
    groups = groups_between_valleys((dithered(pixels) - origin) @ axes, worth)
    candidates.append(np.array([pixels[group].mean(axis=0) for group in groups]))
    return max(candidates, key=len)[:most].astype(np.float32)


def _as_slices(features: np.ndarray, usable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """On a grid of three axes, the shortest first."""
    if usable.ndim == 2:
        return features[:, None], usable[None]
    across = int(np.argmin(usable.shape))
    return np.moveaxis(features, across + 1, 1), np.moveaxis(usable, across, 0)


def _principal_axes(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and a projection onto the main axes in which the widest has unit spread."""
    origin, axes, variances = PrincipalAxes.of(pixels.T, _MOST_AXES)
    widest = max(variances[0], 1e-20)
    count = max(np.count_nonzero(variances > _WEAKEST_AXIS * widest), 1)
    return origin.astype(np.float32), (axes[:count][::-1].T / widest**0.5).astype(np.float32)


def _windows(
    features: np.ndarray, usable: np.ndarray, spots: np.ndarray, view: View
) -> tuple[np.ndarray, np.ndarray]:
    """The view's pixels `(n, C)`, and which are usable, shaped `(windows, *window)`.

    Windows lie evenly, and those that hold more of the `spots` `(3, n)` are preferred.
    """
    strided = np.s_[..., :: view.stride, :: view.stride]
    image, usable = features[strided], usable[strided]
    sides = np.minimum(usable.shape, view.window)
    if usable.size <= view.pixels:
        sides[1:] = usable.shape[1:]
    spans = sides * (1, view.stride, view.stride)
    layout = -(-np.array(usable.shape) // sides)
    hits = np.bincount(np.ravel_multi_index(spots // spans[:, None], layout))
    cells = np.column_stack(np.unravel_index(np.flatnonzero(hits), layout))
    chosen = np.argsort(even_ranks(cells) / hits[hits > 0])[: math.ceil(view.pixels / sides.prod())]
    corners = np.minimum(cells[chosen] * sides, usable.shape - sides)
    boxes = [tuple(map(slice, corner, corner + sides)) for corner in corners]
    pixels = np.hstack([image[:, *box].reshape(len(image), -1) for box in boxes])
    inside = np.stack([usable[box] for box in boxes])
    return pixels.T, inside[:, 0] if sides[0] == 1 else inside
