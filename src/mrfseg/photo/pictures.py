"""Results as pictures to look at."""

import numpy as np

from mrfseg.photo.colour import stretch, value_range

_YELLOW = (255, 255, 0)
_PIXELS_PER_LINE_WIDTH = 800


def displayed(values: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """Channel-first `values`, in the units of an image's `planes`, as channel-last 8-bit RGB."""
    low, high = planes.min(), planes.max()
    whites = [white for white in (1, 255) if low >= 0 and white / 4 <= high <= white]
    unit = stretch(values, 0, whites[0]) if whites else stretch(values, *value_range(planes))
    levels = np.broadcast_to((unit * 255 + 0.5).astype(np.uint8), (3, *values.shape[1:]))
    return np.stack(list(levels), -1)


def outlined(picture: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Draw the boundaries into `picture`, thick enough to be seen when it fits a screen."""
    for step in range(1, max(labels.shape) // _PIXELS_PER_LINE_WIDTH + 2):
        picture[step:][labels[step:] != labels[:-step]] = _YELLOW
        picture[:, step:][labels[:, step:] != labels[:, :-step]] = _YELLOW
    return picture
