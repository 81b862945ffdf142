"""A photograph into regions: superpixels at a fixed size, merged across weak boundaries."""

from collections.abc import Callable
from math import log, sqrt
from typing import NamedTuple

import numpy as np

from mrfseg.photo.colour import to_lab
from mrfseg.photo.cues import boundary_scores
from mrfseg.photo.graph import RegionGraph, merge
from mrfseg.photo.measures import appearance, measure
from mrfseg.photo.resample import WORKING_PIXELS, nearest_inside, snap_to, working_copy
from mrfseg.photo.superpixels import superpixels
from mrfseg.resources import in_parallel

THRESHOLD = -0.7
"""Below even odds, which trades a little variation of information for a better Rand index."""


class Oversegmentation(NamedTuple):
    copy: np.ndarray
    """The working copy of the picture."""
    pieces: np.ndarray
    """The superpixel of each of the copy's pixels. Masked ones have that of the nearest other."""
    graph: RegionGraph


def oversegment(picture: np.ndarray, mask: np.ndarray | None) -> Oversegmentation:
    copy, inside = working_copy(picture, mask)
    filled = nearest_inside(inside)
    copy = np.ascontiguousarray(copy[:, *filled])
    lab = to_lab(copy)
    steps: list[Callable] = [superpixels, appearance]
    pieces, looks = in_parallel(lambda step: step(lab, inside), steps)
    return Oversegmentation(copy, pieces[filled], measure(looks, pieces))


def merged_regions(picture: np.ndarray, mask: np.ndarray | None, scale: float) -> np.ndarray:
    """Labels from 0, and -1 where masked, for a picture from `colour.exposed`."""
    copy, pieces, graph = oversegment(picture, mask)
    # The two area cues weigh about a half together, so a change of length just shifts the scores.
    threshold = THRESHOLD + log(scale) + log(sqrt(pieces.size / WORKING_PIXELS))
    owners = merge(graph, boundary_scores, threshold=threshold)
    labels = snap_to(picture, owners.take(pieces), copy)
    return labels if mask is None else np.where(mask, labels, -1)
