"""A photograph into regions: superpixels, merged across weak boundaries."""

from collections.abc import Callable
from math import log, sqrt

import numpy as np

from mrfseg.components import renumbered
from mrfseg.jobs.regions import pretrained
from mrfseg.jobs.regions.cues import boundary_scores
from mrfseg.jobs.regions.graph import RegionGraph, merge
from mrfseg.jobs.regions.measures import appearance, region_graph
from mrfseg.jobs.regions.superpixels import superpixels
from mrfseg.jobs.regions.working_copy import WORKING_PIXELS
from mrfseg.resources import in_parallel

MOST_ZOOM = 2
"""For the working copy. More would turn every sharp edge into a gradual one."""

_THRESHOLD = -0.7  # Below even odds: a better Rand index, for a little variation of information.


def oversegment(lab: np.ndarray, inside: np.ndarray) -> tuple[np.ndarray, RegionGraph]:
    """Each pixel's superpixel, and their graph."""
    steps: list[Callable] = [superpixels, appearance]
    pieces, looks = in_parallel(lambda step: step(lab, inside), steps)
    return pieces, region_graph(looks, pieces)


def merged_regions(
    lab: np.ndarray, inside: np.ndarray, scale: float, patches: np.ndarray | None = None
) -> np.ndarray:
    """Labels from 0, and -1 where masked. `patches` are a backbone's, on cells that cover `lab`."""
    pieces, graph = oversegment(lab, inside)
    score: Callable[[RegionGraph], np.ndarray] = boundary_scores
    threshold = _THRESHOLD
    if patches is not None:
        graph = pretrained.with_patches(graph, pieces, patches)
        score, threshold = pretrained.boundary_scores, pretrained.THRESHOLD
    # The two area cues weigh about a half together, so a change of length just shifts the scores.
    threshold += log(scale) + log(sqrt(pieces.size / WORKING_PIXELS))
    return renumbered(pieces, merge(graph, score, threshold=threshold))
