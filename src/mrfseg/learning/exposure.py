"""Noticing that an image is like the painted one, but brighter or darker throughout."""

from dataclasses import replace

import numpy as np

from mrfseg.features.multiscale import FilterBank
from mrfseg.learning.canvas import Canvas
from mrfseg.learning.sample import lattice_over

QUANTILES = np.linspace(0.05, 0.95, 10)
_SAMPLE = 8192
_LEAST_SHIFT, _SAME_SHAPE = 0.6, 0.1
"""In standard deviations. Other shares of the classes cannot move a histogram so far without
changing its shape."""


def matched_exposure(
    canvas: Canvas, bank: FilterBank, levels: np.ndarray
) -> tuple[FilterBank, str] | None:
    """Filters that undo an offset or a gain, and that change in words; None if there is neither.

    `levels` are the first component's quantiles in the painted image. An offset and a gain are
    never fitted together, since they would match any two histograms with one peak.
    """
    ((values, inside),) = canvas.read([lattice_over(canvas.shape, bank.aspect, _SAMPLE)])
    if not inside.any():
        return None
    found = np.quantile(bank.projection[0] @ values[:, inside], QUANTILES)
    painted = levels + bank.projection[0] @ bank.centre
    shifts, gain = found - painted, found.mean() / (painted.mean() or np.inf)
    gain_misfit = np.std(found / gain - painted) if gain > 0 else np.inf
    if abs(shifts.mean()) < _LEAST_SHIFT or min(shifts.std(), gain_misfit) > _SAME_SHAPE:
        return None
    if gain_misfit < shifts.std():
        scaled = replace(bank, centre=bank.centre * gain, projection=bank.projection / gain)
        return scaled, f"multiplied by {gain:.3g}"
    shift = shifts.mean() * np.linalg.pinv(bank.projection)[:, 0]
    return replace(bank, centre=bank.centre + shift), f"shifted by {shift.mean():.3g}"
