"""MAP-ML: the one loop with colour and texture features, means as classes, and contrast weights.

The modified algorithm is Karande and Kshirsagar's, and the original is Chen et al.'s (2010).
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from mrfseg.components import absorb_small, connected
from mrfseg.jobs.loop import Outcome, Progress, alternate
from mrfseg.labelling import Labelling
from mrfseg.models.kmeans import kmeans
from mrfseg.models.means import Means
from mrfseg.photo.colour import to_lab
from mrfseg.photo.contrast import contrast_weights
from mrfseg.photo.resample import nearest_inside
from mrfseg.photo.texture import texture_contrast
from mrfseg.potts.graphcut import GraphCut
from mrfseg.resources import check_memory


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


CONSTANTS = {
    "paper": Constants(smoothness=100, lightness=1, texture=1, softness=1, tolerance=0),
    # From `python -m benchmarks.mapml_calibration`. More smoothing scores higher, but is slower.
    "calibrated": Constants(
        smoothness=4000, lightness=0.4, texture=0.3, softness=1.3, tolerance=0.002
    ),
}
_BYTES_PER_PIXEL = 200
_SAMPLE_STEP = 17


def map_ml(
    picture: np.ndarray,
    mask: np.ndarray | None,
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
    """Segment a picture from `photo.colour.exposed`."""
    chosen = CONSTANTS[constants] if isinstance(constants, str) else constants
    inside = np.ones(picture.shape[1:], bool) if mask is None else mask
    check_memory(
        (_BYTES_PER_PIXEL + 8 * n_labels) * inside.size, f"MAP-ML on {inside.shape} pixels"
    )
    lab = to_lab(picture[:, *nearest_inside(inside)])
    texture = 255 * chosen.texture * texture_contrast(lab[0])
    features = np.stack([chosen.lightness * lab[0], lab[1], lab[2], texture])

    # The paper's energy counts each pair twice.
    factor = 2 * (chosen.smoothness if smoothness is None else smoothness)
    weights = contrast_weights(lab[:1], inside, chosen.softness)
    cuts = partial(GraphCut, inside.shape, {o: factor * w for o, w in weights.items()}, mask)
    classes = _first_classes(features[:, inside], n_labels, np.random.default_rng(rng))
    labels = np.where(inside, 0, -1).astype(np.int32)

    def relabel(labelling: Labelling) -> Labelling:
        nonlocal labels
        kept = absorb_small(labelling.labels, min_size)
        labels = _gapless(_split(kept, labels) if original else kept)
        return labelling._replace(labels=labels)

    return alternate(
        features,
        classes,
        _Afresh(cuts) if original else cuts(),
        labels,
        max_iter=max_iter,
        tolerance=chosen.tolerance,
        relabel=relabel,
        progress=progress,
    )


def _first_classes(values: np.ndarray, count: int, rng: np.random.Generator) -> Means:
    """K-means clusters of values `(C, n)`, numbered so that the largest expand first.

    That is quicker, since a small cluster then takes no ground that it must give up again.
    """
    centres = kmeans(values.T, count, rng)
    nearest = Means(centres).costs(values[:, ::_SAMPLE_STEP]).argmin(0)
    order = np.argsort(-np.bincount(nearest, minlength=count), kind="stable")
    # The solver expands the first label, then the last, then the rest.
    return Means(centres[np.r_[order[:1], order[2:], order[1:2]]])


class _Afresh(NamedTuple):
    """Cuts that carry no flow from one iteration to the next, as the original's do not."""

    build: Callable[[], GraphCut]

    def label(self, costs: np.ndarray, labels: np.ndarray) -> Labelling:
        return self.build().label(costs, labels)


# Both keep what numbers they can, since the loop takes a new number for a changed pixel.
def _split(labels: np.ndarray, previous: np.ndarray) -> np.ndarray:
    """A label for each connected region. A previous label stays with the region that has most."""
    regions, count = connected(labels)
    n_previous = int(previous.max()) + 1
    pairs = (regions.astype(np.intp) * n_previous + previous)[regions >= 0]
    overlaps = np.bincount(pairs, minlength=count * n_previous).reshape(count, n_previous)
    new = np.append(np.arange(count) + n_previous, -1)
    for label in np.argsort(overlaps.max(0), kind="stable"):
        new[overlaps[:, label].argmax()] = label
    return new.take(regions)


def _gapless(labels: np.ndarray) -> np.ndarray:
    """The highest labels take the numbers that have fallen out of use."""
    used = np.flatnonzero(np.bincount(labels.ravel() + 1)[1:])
    new = np.array([*range(used[-1] + 1), -1], np.int32)
    new[used[used >= len(used)]] = np.setdiff1d(np.arange(len(used)), used)
    return new.take(labels)
