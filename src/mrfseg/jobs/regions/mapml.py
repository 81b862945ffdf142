"""MAP-ML: the one loop with colour and texture features, means as classes, and contrast weights.

The modified algorithm is Karande and Kshirsagar's, and the original is Chen et al.'s (2010).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mrfseg.components import absorb_small
from mrfseg.features.contrast import Pairs, edge_weights, over_mean, squared_steps
from mrfseg.features.resample import enlarged, inpainted, resized, shape_with_pixels
from mrfseg.features.texture import texture_contrast
from mrfseg.grid import neighbour_offsets
from mrfseg.jobs.regions.means import Means
from mrfseg.jobs.regions.numbering import gapless, nearby, one_for_each_region
from mrfseg.labelling import Labelling
from mrfseg.loop import Outcome, Prior, Progress, alternate
from mrfseg.potts.graphcut import GraphCut


class Constants(NamedTuple):
    smoothness: float
    """The paper's c."""
    lightness: float
    """The factor on L* (0..100) among the features. a* and b* have 1."""
    texture: float
    """The factor on texture contrast (0..255)."""
    softness: float
    """Sigma, over the mean difference in L* between neighbours."""
    tolerance: float
    """The share of the pixels that may still change when the loop stops."""
    draft_pixels: int
    """The modified algorithm first settles on a copy of this size, unless it is 0."""


CONSTANTS = {
    "paper": Constants(100, lightness=1, texture=1, softness=1, tolerance=0, draft_pixels=0),
    # From `python -m benchmarks.mapml_calibration`. More smoothing scores higher, but is slower.
    "calibrated": Constants(
        4000, lightness=0.4, texture=0.3, softness=1.3, tolerance=0.002, draft_pixels=10_000
    ),
}
_DRAFT_SMOOTHING = 0.7  # A little less, since a label that the draft loses never returns.

_PriorKind = Callable[[tuple[int, ...], Pairs, np.ndarray], Prior]


def map_ml(
    lab: np.ndarray,
    inside: np.ndarray,
    min_size: int,
    *,
    original: bool = False,
    n_labels: int = 10,
    constants: str | Constants = "calibrated",
    smoothness: float | None = None,
    max_iter: int = 20,
    rng: int | np.random.Generator = 0,
    progress: Progress | None = None,
) -> Outcome[Means]:
    """Segment the pixels `inside` of a picture in L*a*b*."""
    chosen = CONSTANTS[constants] if isinstance(constants, str) else constants
    if smoothness is not None:
        chosen = chosen._replace(smoothness=smoothness)
    texture = 255 * chosen.texture * texture_contrast(lab[0])
    features = np.stack([chosen.lightness * lab[0], lab[1], lab[2], texture]) * inside
    classes = Means.from_kmeans(features[:, inside], n_labels, np.random.default_rng(rng))
    labels = np.where(inside, np.int32(0), -1)
    prior: _PriorKind = _Afresh if original else GraphCut
    if chosen.draft_pixels and inside.size > 2 * chosen.draft_pixels and not original:
        draft = _draft(features, classes, inside, chosen, min_size, max_iter)
        labels, prior = gapless(np.where(inside, draft, -1)), _Nearby
        classes = classes.refit(features, Labelling(labels, 0))
    return _iterate(features, classes, labels, prior, chosen, min_size, max_iter, progress)


def _draft(
    features: np.ndarray,
    classes: Means,
    inside: np.ndarray,
    constants: Constants,
    min_size: int,
    max_iter: int,
) -> np.ndarray:
    """Labels to start from, which have settled on a small copy."""
    small, within = resized(
        features, shape_with_pixels(inside.shape, constants.draft_pixels), inside
    )
    share = within.size / inside.size
    # Areas shrink faster than boundaries do.
    scaled = constants._replace(smoothness=_DRAFT_SMOOTHING * constants.smoothness * share**0.5)
    start = np.where(within, np.int32(0), -1)
    settled = _iterate(small, classes, start, GraphCut, scaled, round(min_size * share), max_iter)
    return enlarged(inpainted(settled.labelling.labels, within), inside.shape)


def _iterate(
    features: np.ndarray,
    classes: Means,
    labels: np.ndarray,
    prior: _PriorKind,
    constants: Constants,
    min_size: int,
    max_iter: int,
    progress: Progress | None = None,
) -> Outcome[Means]:
    inside, offsets = labels >= 0, neighbour_offsets(2, 1)
    steps = {at: np.sqrt(step) for at, step in squared_steps(features[:1], offsets).items()}
    full = dict.fromkeys(offsets, 2 * constants.smoothness)  # The paper counts each pair twice.
    weights = edge_weights(over_mean(steps, inside), full, constants.softness)

    def relabel(labelling: Labelling) -> Labelling:
        nonlocal labels
        kept = absorb_small(labelling.labels, min_size)
        labels = gapless(one_for_each_region(kept, labels) if prior is _Afresh else kept)
        return labelling._replace(labels=labels)

    return alternate(
        features,
        classes,
        prior(inside.shape, weights, inside),
        labels,
        max_iter=max_iter,
        tolerance=constants.tolerance,
        relabel=relabel,
        progress=progress,
    )


class _Afresh(NamedTuple):
    """The original's cuts, which carry no flow from one iteration to the next."""

    shape: tuple[int, ...]
    weights: Pairs
    inside: np.ndarray

    def label(self, costs: np.ndarray, labels: np.ndarray) -> Labelling:
        return GraphCut(*self).label(costs, labels)


class _Nearby(GraphCut):
    """After a draft, a label only spreads from where it is, so no flow has far to go."""

    def label(self, costs: np.ndarray, labels: np.ndarray, beta: float = 1.0) -> Labelling:
        allowed = nearby(labels, len(costs))
        return super().label(np.where(allowed, costs, np.float32("inf")), labels, beta)
