"""A photograph at the one size at which regions are found, whatever its own."""

import numpy as np

from mrfseg.features.colour import auto_contrast, to_lab
from mrfseg.features.resample import inpainted, resized, shape_with_pixels
from mrfseg.features.snapping import snap_to

WORKING_PIXELS = 481 * 321
"""The size of the photographs on which every method's constants were fitted."""


class WorkingCopy:
    """`lab` is the copy as L*a*b*, and `inside` its mask. Masked pixels repeat their nearest."""

    def __init__(self, planes: np.ndarray, mask: np.ndarray | None, most_zoom: float = 1) -> None:
        self._picture, self._mask = auto_contrast(planes, mask), mask
        shape = shape_with_pixels(planes.shape[1:], WORKING_PIXELS, most_zoom)
        copy, self.inside = resized(self._picture, shape, mask, sharp=True)
        self._copy = inpainted(copy, self.inside)
        # Stretched again, because resampling narrows the range, and would in a reduced picture too.
        self.lab = to_lab(auto_contrast(self._copy))

    def carried_back(self, labels: np.ndarray) -> np.ndarray:
        """The copy's labels on the photograph's own pixels, and -1 where those are masked."""
        labels = snap_to(self._picture, inpainted(labels, self.inside), self._copy)
        return labels if self._mask is None else np.where(self._mask, labels, -1)
