"""Which pixels are scored, and what the value 0 means in a truth and in a result."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mrfseg.checks import rounded_labels
from mrfseg.errors import InputError
from mrfseg.metrics.matching import Match
from mrfseg.metrics.table import checked_images

Unscored = int | Literal["auto"] | None

_WHITES = {1, 255, 65535}
"""The values with which programs save a mask's foreground."""


class Scoring(NamedTuple):
    truth: np.ndarray
    """Masked wherever it or a result has no data."""
    results: dict[str, np.ndarray]
    unscored: int | None
    """The truth's value that is left out as well."""
    no_data: int
    """How many pixels have a truth, but are left out since a result has no data there."""


def scoring(
    truth: ArrayLike, results: Mapping[str, ArrayLike], unscored: Unscored, match: Match = None
) -> Scoring:
    """Settle the pixels on which a truth and some results, by their names, are compared.

    An image with one value besides 0 is a mask, and its 0 is the background. In any other, 0 means
    that the truth is not known, or that the result had no data.
    """
    if isinstance(unscored, str) and unscored != "auto":
        raise InputError(f"unscored must be a whole number, None or 'auto', not {unscored!r}")
    images = checked_images({"the truth": truth, **results})
    codes = {name: _whole(image, name) for name, image in images.items()}
    true_codes = codes.pop("the truth")
    left_out = default_unscored(true_codes) if unscored == "auto" else unscored
    # The background of a mask can be any one of an unsupervised result's classes, but not its 0.
    zero_is_missing = left_out == 0 or (unscored == "auto" and match is not None)
    foreground = _foreground(true_codes, left_out) if left_out != 0 else None
    missing: np.ndarray | np.bool_ = np.False_
    for name, labels in codes.items():
        missing = missing | np.ma.getmask(images[name])
        own = _foreground(labels)
        if own is None and zero_is_missing and not labels.all():
            missing = missing | (labels == 0)
        elif foreground and own != foreground and {own, foreground} <= _WHITES:
            codes[name] = (labels != 0) * np.uint16(foreground)
    unknown, no_data = np.ma.getmask(images["the truth"]), 0
    if missing.any():
        known = ~unknown if left_out is None else ~unknown & (true_codes != left_out)
        no_data = int(np.count_nonzero(missing & known))
        if not (known & ~missing).any() and no_data:
            raise InputError("the labels have no data wherever the truth is known")
    return Scoring(np.ma.masked_array(true_codes, unknown | missing), codes, left_out, no_data)


def default_unscored(truth: np.ndarray) -> int | None:
    """None for a mask, whose 0 is a class; and 0 for any other truth."""
    return None if _foreground(truth) and not truth.all() else 0


def _whole(image: np.ndarray, name: str) -> np.ndarray:
    return rounded_labels(np.ma.filled(image, 0), f"the values of {name}")


def _foreground(codes: np.ndarray, unscored: int | None = None) -> int | None:
    """The value of a mask's foreground, or None if the image is no mask."""
    if unscored:
        codes = codes[codes != unscored]
    top = codes.max(initial=0)
    is_mask = top and np.count_nonzero(codes == top) == np.count_nonzero(codes)
    return int(top) if is_mask else None
