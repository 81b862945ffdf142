"""A classifier's output, in the forms in which it is saved, as planes that sum to 1."""

import numpy as np

from mrfseg.errors import InputError

_SAMPLE = 4096
_OVERSHOOT = 0.2  # Below 0, as a share of the peak: what cubic resampling leaves.
_MOST_UNNORMALISED_CLASSES = 16
_CERTAINTIES = ((0, 1.2, 1), (90, 100.5, 100), (127, 255.5, 255), (32767, 65535.5, 65535))
"""For a single plane: the range of its peak, and the value that then stands for certainty."""


def classes_last(values: np.ndarray, grid: tuple[int, ...] | None) -> np.ndarray:
    """A view of shape `(*grid, K)`, where K is 1 for a single plane. `grid` may be unknown."""
    if values.dtype.kind not in "buif":
        raise InputError(f"probabilities are real numbers, not {values.dtype}")
    if values.ndim not in (2, 3, 4) or not values.size:
        raise InputError(
            f"probabilities have 2 or 3 axes and then one of classes, not shape {values.shape}"
        )
    if values.ndim == 2:
        return values[..., None]
    if values.shape[-1] == 1 or _has_one_total(values, -1):
        return values
    if _has_one_total(values, 0) and len(values) < values.shape[-1]:
        raise InputError(
            f"the probabilities of shape {values.shape} add up along their first axis, and classes "
            "go last: use np.moveaxis(probabilities, 0, -1)"
        )
    if values.ndim == 3 and values.shape == grid and values.shape[-1] > 4:
        return values[..., None]
    if values.ndim == 3 and values.shape[-1] > _MOST_UNNORMALISED_CLASSES and not grid:
        raise InputError(
            f"the probabilities of shape {values.shape} do not add up along their last axis: "
            "for a volume of foreground probabilities, pass probabilities[..., None]"
        )
    return values


def class_planes(
    values: np.ndarray, mask: np.ndarray | None, certainty: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """From `(*grid, K)`: float32 `(K, *grid)`, and where it holds data. Elsewhere it is 0.

    A single plane becomes two: background, then foreground. A tile is told its image's `certainty`.
    """
    planes, inside = finite_planes(values, mask)
    if certainty is None:
        certainty = checked_scale(planes, planes.min(), planes.max(), values.dtype.kind == "f")
    np.maximum(planes, 0, out=planes)
    if len(planes) == 1:
        foreground = np.minimum(planes[0] / certainty, 1)
        return np.stack([(1 - foreground) * inside, foreground]), inside
    totals = planes.sum(0)
    inside &= totals > 0
    planes /= np.where(inside, totals, 1)
    return planes, inside


def finite_planes(values: np.ndarray, mask: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    with np.errstate(over="ignore"):
        planes = np.moveaxis(values, -1, 0).astype(np.float32, order="C")
    inside = np.asarray(np.isfinite(planes).all(0) & (True if mask is None else mask))
    if not inside.all():
        np.copyto(planes, 0, where=~inside)
    return planes, inside


def checked_scale(planes: np.ndarray, lowest: float, peak: float, fractional: bool) -> float:
    """The value that means certainty in a single plane. `planes` may be a sample."""
    large = fractional and peak > _CERTAINTIES[0][1] and len(planes) > 1
    if lowest < -_OVERSHOOT * peak or (large and not _has_one_total(planes, 0)):
        raise InputError(
            f"the values run from {lowest:.4g} to {peak:.4g}, so they are not probabilities: put "
            "logits through a softmax (a sigmoid for one plane), and mask any no-data value"
        )
    if len(planes) > 1:
        return 1
    for least, most, certainty in _CERTAINTIES:
        if least <= peak <= most:
            return certainty
    labels = "" if fractional else "; if it holds labels, give a plane of 0 and 1 for each class"
    raise InputError(
        f"a single plane that peaks at {peak:.4g} could be on any scale: "
        f"divide it by the value that means certainty{labels}"
    )


def _has_one_total(values: np.ndarray, axis: int) -> bool:
    """Whether nearly all pixels with data sum to the same, rounding and overshoot aside."""
    by_pixel = np.moveaxis(values, axis, -1)
    count = values.size // values.shape[axis]
    sample = by_pixel[np.unravel_index(range(0, count, count // _SAMPLE | 1), by_pixel.shape[:-1])]
    with np.errstate(invalid="ignore"):
        totals = sample.sum(-1, dtype=float)
    totals = totals[np.isfinite(totals) & (totals > 0)]
    if not len(totals):
        return False
    usual = np.median(totals)
    # The lines of a volume's plane may have one total too, but it is then many times its peak.
    peak = float(np.nanmax(sample))
    customary = np.isclose(usual, (1, 100, 255), rtol=0.05).any()
    peaked = usual <= peak * (_MOST_UNNORMALISED_CLASSES if customary else 2.5)
    rounded = values.shape[axis] / 2 if usual > 90 else 0
    return bool(peaked and np.mean(np.abs(totals - usual) <= 0.03 * usual + rounded) > 0.9)
