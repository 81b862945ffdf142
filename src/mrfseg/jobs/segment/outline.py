"""`mask="auto"`: the outline of a sample, with its pores and without the air around it."""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np
from scipy import ndimage

from mrfseg.distance import distance_to_outside
from mrfseg.errors import InputError
from mrfseg.features.layers import Layer, in_window
from mrfseg.io.windows import Lazy, Window, extent, slabs
from mrfseg.learning.padding import corner_padding
from mrfseg.windows import corner_of, relative, strips

_WORKING_PIXELS = {2: 300_000, 3: 1_000_000}
_BALL_RADIUS = 0.1
"""Air is wherever a ball can roll from outside. Its radius is this share of the sample's width."""
_RADIUS_IN_GAPS, _LARGEST_RADIUS = 40, 0.35
_CRUMB_GAP, _CRUMB_SIZE = 0.025, 0.02
"""A crumb lies that share of the width from the rest, and has less than that share of its size."""
_HALF_PIXEL = 0.4
"""From the centre of the first pixel of air back to the edge, on average over its slopes."""
_SPARSE, _DENSE = 0.25, 0.5
"""Shares of solid within an outline."""
_LEAST_SHARE, _LEAST_PADDING = 0.02, 0.002
_STRIP_PIXELS = 1 << 20


def sample_outline(pixels: Any, spacing: Sequence[float] | None = None) -> Lazy:
    """Return a mask that is True within the sample. `numpy.asarray` makes the whole of it.

    `pixels` has the shape `(*grid, C)`, and is read once, a slab at a time, so it may be lazy. Its
    masked and non-finite values count as padding.
    """
    grid = pixels.shape[:-1]
    steps = np.ones(len(grid)) if spacing is None else np.array(spacing, float) / min(spacing)
    strides = _strides(grid, steps)
    grey, steps = _working_copy(pixels, strides), steps * strides
    data = np.isfinite(grey) & ~corner_padding(grey, _LEAST_PADDING)
    if not data.any():
        raise InputError('mask="auto" finds no sample: the image is blank')
    depth = _sample_depth(_smoothed(grey, data), data, steps)
    layer = Layer(np.array([depth], np.float32), (0,) * len(grid), tuple(strides.tolist()))
    return Lazy(grid, np.dtype(bool), partial(_is_inside, layer))


def _sample_depth(smooth: np.ndarray, data: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The depth inside a light sample in dark air, a dark one on a light ground, or the data."""
    light = _depth_inside(_solid(smooth, data), steps)
    if light is not None and np.mean(light[data] > 0) < 1 - _LEAST_SHARE:
        return light
    solid = _solid(-smooth, data)
    if (dark := _depth_inside(solid, steps)) is not None:
        within = dark > 0
        if _LEAST_SHARE < within[data].mean() < 1 - _LEAST_SHARE and solid[within].mean() > _DENSE:
            return dark
    if light is not None:
        return light
    return np.where(ndimage.binary_fill_holes(data), np.float32(1), np.float32(-1))


def _strides(grid: tuple[int, ...], steps: np.ndarray) -> np.ndarray:
    """How many pixels to step along each axis, for a small copy whose pixels are near to square."""
    strides = np.ones(len(grid), int)
    while prod(np.divide(grid, strides)) > _WORKING_PIXELS[len(grid)]:
        strides[np.argmin(np.where(grid > 8 * strides, steps * strides, np.inf))] += 1
    return strides


def _working_copy(pixels: Any, strides: np.ndarray) -> np.ndarray:
    """The mean of the bands at every stride, with NaN where there is no data."""
    total = np.zeros(-(-np.array(pixels.shape[:-1]) // strides))
    for window in slabs(pixels):
        starts = np.array([span.start for span in window[:-1]])
        kept = tuple(map(slice, -starts % strides, [None] * len(starts), strides))
        values = np.ma.filled(np.asanyarray(pixels[window][kept]).astype(float), np.nan)
        first = -(-starts // strides)
        total[tuple(map(slice, first, first + values.shape[:-1]))] += values.sum(axis=-1)
    return total / pixels.shape[-1]


def _smoothed(grey: np.ndarray, data: np.ndarray) -> np.ndarray:
    weights = ndimage.uniform_filter(data.astype(float), 3)
    return ndimage.uniform_filter(np.where(data, grey, 0), 3) / np.maximum(weights, 1e-6)


def _solid(smooth: np.ndarray, data: np.ndarray) -> np.ndarray:
    """The pixels that are nearer in value to the bulk of the sample than to the air."""
    values = smooth[data]
    air = np.percentile(values, 2)
    # The brightest broad patch lies in the sample. Its upper quartile ignores a few bright grains.
    reach = np.maximum(np.array(smooth.shape) // 10, 1)
    filled = np.where(data, smooth, air)
    centre = np.array(
        np.unravel_index(
            ndimage.uniform_filter(filled, 2 * reach, mode="constant", cval=air).argmax(),
            data.shape,
        )
    )
    patch = filled[tuple(map(slice, np.maximum(centre - reach, 0), centre + reach))]
    bulk = max(np.percentile(patch, 75), patch.mean())
    if bulk <= air or np.ptp(values) <= 1e-9 * np.abs(values).max():
        return data
    for _ in range(3):
        bulk = np.median(values[values >= min((air + bulk) / 2, values.max())])
    return data & (smooth >= (air + bulk) / 2)


def _depth_inside(solid: np.ndarray, steps: np.ndarray) -> np.ndarray | None:
    """How far each pixel lies inside the outline around the solid; negative outside it.

    None means that the solid is grains too far apart to enclose anything.
    """
    across = [
        np.count_nonzero(solid.any(tuple({*range(solid.ndim)} - {axis})))
        for axis in range(solid.ndim)
    ]
    width = float(np.sort(across * steps)[-2])  # Neither a core's length nor a slab's thickness.
    gaps = distance_to_outside(~solid, steps)
    pieces = ndimage.label(gaps <= _CRUMB_GAP * width)[0]
    sizes = np.bincount(pieces[solid], minlength=pieces.max() + 1)
    solid = solid & (sizes >= _CRUMB_SIZE * sizes.max())[pieces]

    radius = max(_BALL_RADIUS * width, 2 * steps.min())
    depth = _rolled(solid, steps, radius)
    within = depth > 0
    if solid[within].mean() < _SPARSE and np.median(gaps[within]) > radius / 4:
        return None
    # A ball would sink into the wide pores of a foam, so that gets a larger one.
    larger = min(_RADIUS_IN_GAPS * float(gaps[within].mean()), _LARGEST_RADIUS * width)
    return _rolled(solid, steps, larger) if larger > radius else depth


def _rolled(solid: np.ndarray, steps: np.ndarray, radius: float) -> np.ndarray:
    """Each pixel's depth beyond the reach of a ball that rolls around the solid."""
    # Each face of the image is drawn outwards, so that no ball dips into the pores that it cuts.
    margins = np.where(np.array(solid.shape) > 1, np.ceil(radius / steps), 0).astype(int)
    padded = np.pad(solid, np.column_stack([margins, margins]), "edge")
    centres, count = ndimage.label(distance_to_outside(~padded, steps) > radius)
    # The air goes round the sample, and so reaches the faces of two axes. A cavity does not.
    faces = sum(
        np.isin(np.arange(count + 1), np.take(centres, [0, -1], axis)) for axis in range(solid.ndim)
    )
    outside = (np.asarray(faces) >= 2)[centres] & (centres > 0)
    depth = np.minimum(distance_to_outside(~outside, steps), 2 * radius) - radius
    return depth[tuple(map(slice, margins, margins + solid.shape))] - _HALF_PIXEL * steps.min()


def _is_inside(depth: Layer, window: Window) -> np.ndarray:
    """Whether each pixel of a window has a positive depth, as interpolated from the small copy."""
    inside = np.empty(extent(window), bool)
    for strip in strips(window, _STRIP_PIXELS):
        inside[relative(strip, corner_of(window))] = in_window([depth], strip)[0] > 0
    return inside
