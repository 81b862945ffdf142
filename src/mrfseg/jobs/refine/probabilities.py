"""A classifier's output, in the forms in which it is saved, as planes that sum to 1."""

from typing import NamedTuple, Self

import numpy as np

from mrfseg.errors import InputError
from mrfseg.jobs.refine.survey import MOST_CODES, Survey

_SAMPLE = 4096
_OVERSHOOT = 0.2  # Below 0, as a share of the peak: what cubic resampling leaves.
_MOST_UNNORMALISED_CLASSES = 16
_MOST_SCATTERED_CODES = 24
_LARGEST_EXACT_CODE = 1 << 24
_CERTAINTIES = ((0, 1.2, 1), (90, 100.5, 100), (127, 255.5, 255), (32767, 65535.5, 65535))
"""For a single plane: the range of its peak, and the value that then stands for certainty."""


def has_class_axis(values: np.ndarray, is_on_grid: bool | None) -> bool:
    """Whether the last axis holds classes. `is_on_grid` says if another input has this shape."""
    if values.ndim == 2:
        return False
    if values.shape[-1] == 1 or _has_one_total(values, -1):
        return True
    if _has_one_total(values, 0) and len(values) < values.shape[-1]:
        raise InputError(
            "the probabilities add up along their first axis, and classes go last: "
            "use np.moveaxis(probabilities, 0, -1)"
        )
    if values.ndim == 4 or values.shape[-1] <= 4:
        return True
    if is_on_grid or values.shape[-1] <= _MOST_UNNORMALISED_CLASSES:
        return not is_on_grid
    if values.dtype.kind != "f":
        return False
    if is_on_grid is None:
        raise InputError(
            "the probabilities do not add up along their last axis: "
            "for a volume of foreground probabilities, pass probabilities[..., None]"
        )
    return True


class Encoding(NamedTuple):
    """How stored values stand for probabilities."""

    certainty: float = 1
    """In a single plane of foreground probabilities."""
    codes: tuple[int, ...] = ()
    """In a map of labels, the code of each class. If 0 is one, and not no data, it comes last."""

    @classmethod
    def of(cls, survey: Survey, fractional: bool) -> Self:
        """`fractional` says whether the values were stored as floats."""
        lowest, peak = survey.extremes.tolist()
        certainty = next((sure for low, high, sure in _CERTAINTIES if low <= peak <= high), None)
        if survey.codes is not None and not _are_levels(survey.codes, certainty):
            if lowest < 0 or peak > _LARGEST_EXACT_CODE:
                raise InputError(
                    f"labels must be from 0 (no data) to {_LARGEST_EXACT_CODE:,}, but run from "
                    f"{lowest:.0f} to {peak:.0f}: mask any no-data value"
                )
            return cls(codes=tuple(int(code) for code in survey.codes if code))
        several = len(survey.values) > 1
        large = fractional and several and peak > _CERTAINTIES[0][1]
        if lowest < -_OVERSHOOT * peak or (large and not _has_one_total(survey.values, 0)):
            raise InputError(
                f"the values run from {lowest:.4g} to {peak:.4g}, so they are not probabilities: "
                "put logits through a softmax (a sigmoid for one plane), and mask any no-data value"
            )
        if not several and certainty is None:
            raise InputError(
                f"a single plane that peaks at {peak:.4g} could be on any scale: divide it by the "
                f"value that means certainty. Labels are whole numbers, of up to {MOST_CODES} kinds"
            )
        return cls(certainty or 1)

    def planes(self, values: np.ndarray, inside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Turn `finite_planes` into probabilities, in place, and say where there are any.

        A single plane becomes two: background, then foreground.
        """
        if self.codes:
            # A map of one class still gets two planes, as every later step expects.
            codes = (*self.codes, np.nan)[: max(len(self.codes), 2)]
            planes = np.array([values[0] == code for code in codes], np.float32)
            return planes, inside & ((values[0] > 0) | (0 in codes))
        np.maximum(values, 0, out=values)
        if len(values) == 1:
            foreground = np.minimum(values[0] / self.certainty, 1)
            return np.stack([(1 - foreground) * inside, foreground]), inside
        totals = values.sum(0)
        values /= np.where(totals > 0, totals, 1)
        return values, inside & (totals > 0)


def finite_planes(values: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Values `(*grid, K)` as float32 `(K, *grid)`, 0 without data; and where they hold data."""
    with np.errstate(over="ignore"):
        planes = np.moveaxis(np.asarray(values), -1, 0).astype(np.float32, order="C")
    inside = np.isfinite(planes).all(0) & mask
    if np.ma.is_masked(values):
        inside &= ~np.ma.getmaskarray(values).any(-1)
    if len(planes) > 1:
        inside &= planes.any(0)
    if not inside.all():
        np.copyto(planes, 0, where=~inside)
    return planes, inside


def _are_levels(values: np.ndarray, certainty: float | None) -> bool:
    """Whether a plane's distinct whole values are levels of probability, rather than labels."""
    if certainty is None:
        return False
    if len(values) <= 2:
        return values[0] <= 0 or certainty == 1 or abs(values.sum() - certainty) <= 1
    gaps = np.diff(values)
    return len(values) > _MOST_SCATTERED_CODES or (len(values) > 4 and np.ptp(gaps) <= 1)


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
