"""The share of each class along an axis, slice by slice."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mrfseg.errors import InputError
from mrfseg.io.windows import slabs


def class_profile(
    labels: Any, classes: Sequence[int], axis: int = 0, step: float | None = None
) -> dict[str, np.ndarray]:
    """Measure each class's share of the labelled pixels in every slice.

    Parameters
    ----------
    labels
        Class codes, with 0 outside the sample. They may be lazy, and are read once.
    classes
        The codes to report.
    axis
        The axis along which the slices follow one another.
    step
        The distance between slices, if it is known.

    Returns
    -------
    Columns with a row for each slice: `slice`, `position` if there is a step, `pixels` for those
    that are labelled, and `share_1` and so on. A slice with no labelled pixel has NaN for a share.

    >>> class_profile(np.array([[1, 2, 2, 2], [0, 0, 1, 2]]), [1, 2])["share_1"]
    array([0.25, 0.5 ])
    """
    if axis not in range(-labels.ndim, labels.ndim):
        raise InputError(f"labels of shape {labels.shape} have no axis {axis!r}")
    others = tuple({*range(labels.ndim)} - {axis % labels.ndim})
    pixels, *counts = np.zeros((1 + len(classes), labels.shape[axis]), np.int64)
    for window in slabs(labels):
        slab = np.asarray(labels[window])
        pixels[window[axis]] += np.count_nonzero(slab, others)
        for count, code in zip(counts, classes, strict=True):
            count[window[axis]] += np.count_nonzero(slab == code, others)
    columns: dict[str, np.ndarray] = {"slice": np.arange(len(pixels))}
    if step is not None:
        columns["position"] = columns["slice"] * step
    with np.errstate(invalid="ignore"):
        shares = {f"share_{code}": n / pixels for code, n in zip(classes, counts, strict=True)}
    return columns | {"pixels": pixels} | shares
