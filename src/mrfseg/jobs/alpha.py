"""Whether the last band of a bare array is transparency or data."""

import numpy as np

_OPAQUE_VALUES = (1, 255, 65535)


def without_alpha(
    bands: list[np.ndarray], inside: np.ndarray
) -> tuple[list[np.ndarray], np.ndarray]:
    """Turn a second or fourth band into the mask, if it is what alpha channels are.

    That is constant, or fully opaque over most of the pixels that are not transparent. Any other
    band, such as near infrared, is data and stays.
    """
    if len(bands) not in (2, 4):
        return bands, inside
    values = bands[-1][inside]
    peak = values.max(initial=0)
    at_peak = np.count_nonzero(values == peak)
    mostly_opaque = peak in _OPAQUE_VALUES and 2 * at_peak > np.count_nonzero(values)
    if mostly_opaque or at_peak == len(values):
        return bands[:-1], inside & (bands[-1] > 0)
    return bands, inside
