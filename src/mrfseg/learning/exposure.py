"""Noticing that an image is like the painted one, but brighter or darker throughout."""

import numpy as np

from mrfseg.features.multiscale import FilterBank
from mrfseg.learning.canvas import Canvas
from mrfseg.learning.sample import lattice_over

QUANTILES = np.linspace(0.05, 0.95, 10)
_SAMPLE = 8192
_LEAST_SHIFT, _SAME_SHAPE = 0.6, 0.1
"""In standard deviations. Other shares of the classes cannot move a histogram so far without
changing its shape."""


def exposure_shift(canvas: Canvas, bank: FilterBank, levels: np.ndarray) -> np.ndarray | None:
    """What each band has gained, if the first component's quantiles are `levels`, shifted."""
    ((values, inside),) = canvas.read([lattice_over(canvas.shape, bank.aspect, _SAMPLE)])
    if not inside.any():
        return None
    shifts = (
        np.quantile(bank.projection[0] @ (values[:, inside].T - bank.centre).T, QUANTILES) - levels
    )
    if abs(shifts.mean()) < _LEAST_SHIFT or shifts.std() > _SAME_SHAPE:
        return None
    return shifts.mean() * np.linalg.pinv(bank.projection)[:, 0]
