"""Results as pictures to look at."""

import numpy as np

_YELLOW = (255, 255, 0)
_PIXELS_PER_LINE_WIDTH = 800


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
