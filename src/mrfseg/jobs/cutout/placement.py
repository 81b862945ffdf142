"""Where objects can lie, given strokes and the image's edges.

Label 0 is the background, and -1 an unmarked seed.
"""

import math
from typing import NamedTuple

import numpy as np

from mrfseg.components import connected
from mrfseg.features.contrast import Pairs
from mrfseg.features.geodesic import geodesic_distances
from mrfseg.grid import Offset, neighbour_offsets, pair_slices
from mrfseg.labelling import one_hot

_SMALLEST_PART = 0.2  # Of the largest: in a box, a part of this size needs no stroke.


class WorkingCopy(NamedTuple):
    """A part of the image, at the size on which a pass works."""

    features: np.ndarray
    """Shape `(C, *grid)`, in units of about the least difference that matters."""
    steps: Pairs
    """The squared contrasts between neighbours, of which 1 is ordinary."""
    seeds: np.ndarray
    spacing: tuple[float, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.seeds.shape

    def length(self, offset: Offset) -> float:
        return math.hypot(*np.multiply(offset, self.spacing))


def frame_of(shape: tuple[int, ...]) -> np.ndarray:
    frame = np.ones(shape, bool)
    frame[(slice(1, -1),) * len(shape)] = False
    return frame


def edge_distances(
    copy: WorkingCopy, marked: np.ndarray, noise: float | None = None, level: float = 0.1
) -> np.ndarray:
    """For each plane of `marked`, how much edge lies on the way to it.

    Contrast up to `noise`, by default the median, is no edge: it would add up along a path, and
    hide the real ones. A step that crosses no edge has the length `level`.
    """
    lengths = {offset: np.sqrt(step) for offset, step in copy.steps.items()}
    if noise is None:
        noise = np.median(np.concatenate([each.ravel()[::7] for each in lengths.values()]))
    for offset, length in lengths.items():
        length[...] = np.maximum(length - noise, 0) + level * copy.length(offset)
    return geodesic_distances(marked, lengths).clip(1e-3, 1e9)


def remoteness(distances: np.ndarray) -> np.ndarray:
    """Each label's distance against its nearest rival's: 0 on its strokes, and 1 on theirs."""
    nearest, second = np.partition(distances, 1, axis=0)[:2]
    return distances / (distances + np.where(distances == nearest, second, nearest))


def label_at_frame(copy: WorkingCopy, count: int) -> int:
    """The label whose strokes are nearest to most of the frame."""
    distances = edge_distances(copy, one_hot(copy.seeds, count))
    return int(np.bincount(distances[:, frame_of(copy.shape)].argmin(0)).argmax())


def outline_weakness(copy: WorkingCopy, labels: np.ndarray) -> float:
    """How far the outlines run where the image has no edge: from 0 for nowhere, to 1."""
    crossed = []
    for offset, step in copy.steps.items():
        first, second = pair_slices(copy.shape, offset)
        crossed.append(step[labels[first] != labels[second]])
    steps = np.concatenate(crossed)
    return float(np.exp(-steps / 2).mean()) if steps.size else 1.0


def anchored_parts(labels: np.ndarray, anchors: np.ndarray, boxed: bool = False) -> np.ndarray:
    """The labels, once each part of an object that holds no anchor has joined its surroundings.

    Parts of the background always stay, as holes. If `boxed`, so do large parts of objects.
    """
    parts, count = connected(labels)
    kept = np.bincount(parts[anchors], minlength=count) > 0
    if boxed:
        sizes = np.bincount(parts[labels > 0], minlength=count)
        kept |= sizes >= _SMALLEST_PART * sizes.max()
    stays = kept[parts] | (labels == 0)
    if labels.max() < 2 or stays.all() or not stays.any():
        return labels * stays
    steps = dict.fromkeys(neighbour_offsets(labels.ndim, 1), np.ones(()))
    distances = geodesic_distances(stays & one_hot(labels, labels.max() + 1), steps)
    return distances.argmin(0).astype(np.int32)
