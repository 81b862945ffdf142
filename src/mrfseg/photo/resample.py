"""To the fixed size at which regions are found, and their labels back to the picture's own."""

from math import sqrt

import numpy as np
from PIL import Image

from mrfseg.compiled import flat, kernel
from mrfseg.resources import in_parallel

WORKING_PIXELS = 481 * 321
"""The size of the photographs on which the weights of the cues were fitted."""

_MOST_ZOOM = 2  # More would turn every sharp edge into a gradual one.
_REACH = 2
_ROWS_AT_ONCE = 128


def working_copy(planes: np.ndarray, mask: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Planes and mask at about `WORKING_PIXELS`. The planes must be 0 where masked."""
    zoom = min(sqrt(WORKING_PIXELS / planes[0].size), _MOST_ZOOM)
    height, width = (min(max(round(n * zoom), 1), WORKING_PIXELS) for n in planes.shape[1:])

    def resized(plane: np.ndarray) -> np.ndarray:
        picture = Image.fromarray(plane.astype(np.float32, copy=False))
        return np.asarray(picture.resize((width, height), Image.Resampling.LANCZOS, reducing_gap=3))

    same = planes.shape[1:] == (height, width)
    copy = planes if same else np.stack(in_parallel(resized, list(planes)))
    if mask is None:
        return copy, np.ones((height, width), bool)
    cover = resized(mask)
    inside = cover >= min(np.median(cover[cover > 0]), 1) / 2
    return copy / np.where(inside, cover, 1), inside


def nearest_inside(mask: np.ndarray) -> tuple[np.ndarray | slice, ...]:
    """An index into the last two axes that replaces each masked pixel by the nearest other."""
    if mask.all():
        return slice(None), slice(None)
    from scipy.ndimage import distance_transform_edt

    return tuple(distance_transform_edt(~mask, return_distances=False, return_indices=True))


def snap_to(picture: np.ndarray, labels: np.ndarray, copy: np.ndarray) -> np.ndarray:
    """Carry the labels of a working copy to the picture, with boundaries on its own edges.

    Both hold values in 0..1. Near a boundary, the copy's pixels vote by nearness and colour.
    """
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
                        unlike = 0.002
                        for band in range(bands):
                            value = own[(band * height + y) * width + x]
                            unlike += (value - theirs[band * labels.size + voter]) ** 2
                        far = 2 + (near_y + 0.5 - y_place) ** 2 + (near_x + 0.5 - x_place) ** 2
                        vote[label[voter]] += 1 / (unlike * far)
                        if vote[label[voter]] > vote[winner]:
                            winner = label[voter]
                for near_y in rows:
                    for near_x in columns:
                        vote[label[near_y * copy_width + near_x]] = 0
            snapped[y, x] = winner
