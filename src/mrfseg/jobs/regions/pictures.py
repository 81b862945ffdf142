"""Results as pictures to look at."""

import numpy as np

from mrfseg.features.colour import stretch, value_range

_YELLOW = (255, 255, 0)
_PIXELS_PER_LINE_WIDTH = 800


def displayed(values: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """Channel-first `values`, in the units of an image's `planes`, as channel-last 8-bit RGB.

    Of other than 1 or 3 bands, the last, middle and first show as red, green and blue.
    """
    if len(planes) not in (1, 3):
        shown = len(planes) - 1, len(planes) // 2, 0
        return np.stack([displayed(values[[at]], planes[[at]])[..., 0] for at in shown], -1)
    # A usual white is kept, so that an ordinary photograph looks like itself.
    low, high = planes.min(), planes.max()
    whites = [white for white in (1, 255) if low >= 0 and white / 4 <= high <= white]
    unit = stretch(values, 0, whites[0]) if whites else stretch(values, *value_range(planes))
    levels = np.broadcast_to((unit * 255 + 0.5).astype(np.uint8), (3, *values.shape[1:]))
    return np.stack(list(levels), -1)


def outlined(picture: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Draw the boundaries into `picture`, thick enough to be seen when it fits a screen."""
    picture[boundaries(labels, max(labels.shape) // _PIXELS_PER_LINE_WIDTH + 1)] = _YELLOW
    return picture


def boundaries(labels: np.ndarray, width: int = 1) -> np.ndarray:
    """True just below and to the right of each change of label."""
    found = np.zeros(labels.shape, bool)
    for step in range(1, width + 1):
        found[step:] |= labels[step:] != labels[:-step]
        found[:, step:] |= labels[:, step:] != labels[:, :-step]
    return found
