"""Where objects can lie, given strokes and the picture's edges.

Pictures are L*a*b* `(3, height, width)`. Label 0 is the background, and -1 an unmarked seed.
"""

import math

import numpy as np

from mrfseg.components import connected
from mrfseg.features.contrast import Pairs, over_mean, squared_steps
from mrfseg.features.geodesic import geodesic_distances
from mrfseg.features.resample import shrunk_seeds
from mrfseg.grid import neighbour_offsets

_LEVEL_LENGTH = 0.1  # Of a step that crosses no edge.
_SMALLEST_PART = 0.2  # Of the largest: in a box, a part of this size needs no stroke.


def contrasts(lab: np.ndarray) -> Pairs:
    """Squared colour steps between eight neighbours, over their mean."""
    return over_mean(squared_steps(lab, neighbour_offsets(2, 2)))


def one_hot(labels: np.ndarray, count: int) -> np.ndarray:
    return labels == np.arange(count)[:, None, None]


def frame_of(shape: tuple[int, ...]) -> np.ndarray:
    frame = np.ones(shape, bool)
    frame[1:-1, 1:-1] = False
    return frame


def edge_distances(steps: Pairs, marked: np.ndarray) -> np.ndarray:
    """For each plane of `marked`, how much edge lies on the way to it. `steps` are `contrasts`."""
    lengths = {offset: np.sqrt(step) for offset, step in steps.items()}
    # Noise and fine texture would add up along a path, and hide the edges.
    usual = np.median(np.concatenate([each.ravel()[::7] for each in lengths.values()]))
    for offset, length in lengths.items():
        length[...] = np.maximum(length - usual, 0) + _LEVEL_LENGTH * math.hypot(*offset)
    return geodesic_distances(marked, lengths).clip(1e-3, 1e9)


def remoteness(distances: np.ndarray) -> np.ndarray:
    """Each label's distance against its nearest rival's: 0 on its strokes, and 1 on theirs."""
    nearest, second = np.partition(distances, 1, axis=0)[:2]
    return distances / (distances + np.where(distances == nearest, second, nearest))


def beyond_usual(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """0 for what is usual among the known pixels, and 1 for the highest among the others."""
    low = np.median(values[known])
    high = np.percentile(values if known.all() else values[~known], 98)
    return ((values - low) / max(high - low, 1e-3)).clip(0, 1)


def holder_of_frame(lab: np.ndarray, seeds: np.ndarray, count: int) -> int:
    """The label whose strokes are nearest to most of the picture's frame."""
    shape = lab.shape[1:]
    distances = edge_distances(contrasts(lab), one_hot(shrunk_seeds(seeds, shape), count))
    return int(np.bincount(distances[:, frame_of(shape)].argmin(0)).argmax())


def attached(labels: np.ndarray, seeds: np.ndarray, boxed: bool) -> np.ndarray:
    """Parts of objects that hold no stroke join their surroundings. The background's are holes."""
    parts, count = connected(labels)
    kept = np.bincount(parts[seeds > 0], minlength=count) > 0
    if boxed:
        sizes = np.bincount(parts[labels > 0], minlength=count)
        kept |= sizes >= _SMALLEST_PART * sizes.max()
    stays = kept[parts] | (labels == 0)
    if labels.max() < 2 or stays.all() or not stays.any():
        return labels * stays
    steps = dict.fromkeys(neighbour_offsets(2, 1), np.ones(()))
    distances = geodesic_distances(stays & one_hot(labels, labels.max() + 1), steps)
    return distances.argmin(0).astype(np.int32)
