"""A soft edge for a hard cutout. Each pixel near the outline is a mix of the colours beside it."""

import math
from typing import NamedTuple

import numpy as np

from mrfseg.distance import distance_to_outside
from mrfseg.features.filters import blur
from mrfseg.features.layers import Layer, at_points
from mrfseg.jobs.cutout.subject import Subject
from mrfseg.windows import bounding, widened

_NARROWEST_BAND, _BAND_SHARE = 4, 0.008  # On each side of the outline: pixels, and of the size.
_SHARPEST, _BLURS_TRIED = 0.3, 6
# Variances of a pixel's share. Wisps are shares that the outline gives no reason to expect.
_LEEWAY, _WISP, _LEAST_DOUBT = 0.15, 0.05, 0.001
_FAINT = 0.02  # A share that is this near to 0 or 1 is noise.
_THIN_WEIGHT = 1e-3  # Where a limb is too thin to have a core, its own pixels give its colour.


class Matte(NamedTuple):
    opacity: np.ndarray
    """The share of each pixel that the objects cover, as float32."""
    places: tuple[np.ndarray, ...]
    """The pixels near the outline."""
    colours: np.ndarray
    """Their colours `(C, N)`, with the background's share taken out."""


def soft_matte(subject: Subject, foreground: np.ndarray, marked: tuple[np.ndarray, ...]) -> Matte:
    """Soften `foreground`, except on the `marked` pixels and those that hold no data."""
    opacity, shape = foreground.astype(np.float32), subject.shape
    background = ~foreground if subject.mask is None else ~foreground & subject.mask
    if not (foreground.any() and background.any()):
        return Matte(opacity, (np.empty(0, int),) * len(shape), np.empty((len(subject.planes), 0)))
    band = max(_NARROWEST_BAND, _BAND_SHARE * math.prod(shape) ** (1 / len(shape)))
    window = widened(bounding(foreground), shape, share=0, pixels=math.ceil(4 * band))
    planes = subject.planes[:, *window].astype(np.float32)
    planes -= (level := planes.mean(dtype=np.float64))
    sides = foreground[window], background[window]
    depth = np.where(
        sides[0], *(distance_to_outside(~other, subject.spacing) for other in sides[::-1])
    )
    free = sides[0] | sides[1]
    fixed = np.zeros(shape, bool)
    fixed[marked] = True
    points = np.array(np.nonzero(free & ~fixed[window] & (depth <= band)))

    weights = np.where(depth > band, np.float32(1), _THIN_WEIGHT * np.square(depth))
    (front, front_variance), (back, back_variance) = (
        _local_colours(planes, weights * side, band / np.array(subject.spacing), points)
        for side in sides
    )
    seen, between = planes[:, *points], front - back
    contrast = np.square(between).sum(0) + np.finfo(np.float32).tiny
    by_colour = (((seen - back) * between).sum(0) / contrast).clip(0, 1)
    doubt = np.add(front_variance, back_variance, dtype=float) / (2 * contrast) + _LEAST_DOUBT
    # The outline is first blurred as much as the picture's own edge is. Colours then correct that,
    # as far as the two sides differ by more than the variety within each.
    sigmas = np.geomspace(_SHARPEST, band / 2, _BLURS_TRIED)[:, None] / subject.spacing
    by_place = min(
        (_blurred_share(*sides, each)[*points] for each in sigmas.tolist()),
        key=lambda shares: (np.square(shares - by_colour) / doubt).sum(),
    )
    leeway = _LEEWAY * (by_place * (1 - by_place) + _WISP * (1 - depth[*points] / band))
    shares = by_place + (by_colour - by_place) * leeway / (leeway + doubt)
    shares = ((shares - _FAINT) / (1 - 2 * _FAINT)).clip(0, 1)

    places = tuple(at + span.start for at, span in zip(points, window, strict=True))
    opacity[places] = shares
    residual = seen - shares * front - (1 - shares) * back
    return Matte(opacity, places, front + shares * residual + level)


def _blurred_share(front: np.ndarray, back: np.ndarray, sigmas: list[float]) -> np.ndarray:
    """The share of `front` around each pixel, leaving out pixels that are on neither side."""
    part, total = blur(np.stack([front, front | back]), sigmas)
    return part / np.maximum(total, np.finfo(np.float32).tiny)


def _local_colours(
    planes: np.ndarray, weights: np.ndarray, sigmas: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean colour around each point, and the variance summed over the channels."""
    steps = np.ceil(sigmas / 2).astype(int).tolist()
    terms = [1, np.square(planes).sum(0), *planes]
    sums = np.stack([blur(weights * term, sigmas.tolist(), steps) for term in terms])
    total, squares, *colours = at_points([Layer(sums, (0,) * len(steps), tuple(steps))], points)
    total = np.maximum(total, np.finfo(np.float32).tiny)
    mean = np.divide(colours, total)
    return mean, np.maximum(squares / total - np.square(mean).sum(0), 0)
