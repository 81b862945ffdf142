"""Labels from a copy of a picture back to the picture, with boundaries on its own edges."""

import numpy as np

from mrfseg.compiled import flat, kernel
from mrfseg.resources import in_parallel

_REACH = 2
_ROWS_AT_ONCE = 128
# Squared distances, in colour and in the copy's pixels, below which voters count about equally.
_ALIKE, _NEAR = 0.002, 2


def snap_to(picture: np.ndarray, labels: np.ndarray, copy: np.ndarray) -> np.ndarray:
    """Near a boundary, the copy's pixels vote by nearness and colour. Values lie in 0..1."""
    padded = np.pad(labels, _REACH, "edge")
    contested = np.zeros(labels.shape, np.uint8)
    for y in range(2 * _REACH + 1):
        for x in range(2 * _REACH + 1):
            contested |= padded[y : y + labels.shape[0], x : x + labels.shape[1]] != labels
    snapped = np.empty(picture.shape[1:], np.int32)
    labels, copy, count = np.ascontiguousarray(labels), np.ascontiguousarray(copy), labels.max() + 1
    in_parallel(
        lambda top: _vote(picture, labels, copy, contested, np.zeros(count), top, snapped),
        range(0, len(snapped), _ROWS_AT_ONCE),
    )
    return snapped


@kernel
def _vote(
    picture: np.ndarray,
    labels: np.ndarray,
    copy: np.ndarray,
    contested: np.ndarray,
    votes: np.ndarray,
    top: int,
    snapped: np.ndarray,
) -> None:
    bands, height, width = picture.shape
    copy_height, copy_width = labels.shape
    own, theirs, label, vote = flat(picture), flat(copy), flat(labels), flat(votes)
    x_zoom = copy_width / width
    for y in range(top, min(top + _ROWS_AT_ONCE, height)):
        y_place = (y + 0.5) * copy_height / height
        row = int(y_place)
        for x in range(width):
            x_place = (x + 0.5) * x_zoom
            column = int(x_place)
            winner = label[row * copy_width + column]
            if contested[row, column]:
                rows = range(max(row - _REACH, 0), min(row + _REACH + 1, copy_height))
                columns = range(max(column - _REACH, 0), min(column + _REACH + 1, copy_width))
                for near_y in rows:
                    for near_x in columns:
                        voter = near_y * copy_width + near_x
                        unlike = _ALIKE
                        for band in range(bands):
                            value = own[(band * height + y) * width + x]
                            unlike += (value - theirs[band * labels.size + voter]) ** 2
                        far = (near_y + 0.5 - y_place) ** 2 + (near_x + 0.5 - x_place) ** 2
                        vote[label[voter]] += 1 / (unlike * (_NEAR + far))
                        if vote[label[voter]] > vote[winner]:
                            winner = label[voter]
                for near_y in rows:
                    for near_x in columns:
                        vote[label[near_y * copy_width + near_x]] = 0
            snapped[y, x] = winner
