"""The two passes of `cutout`: find the objects on a small copy, then trace their outlines.

Label 0 is the background, and -1 an unmarked seed. Costs and odds are in nats.
"""

from typing import NamedTuple

import numpy as np

from mrfseg.features.contrast import edge_weights
from mrfseg.features.filters import blur
from mrfseg.features.resample import enlarged
from mrfseg.jobs.cutout.colours import ColourClasses, ColourMixture
from mrfseg.jobs.cutout.placement import WorkingCopy, anchored_parts, frame_of
from mrfseg.labelling import one_hot
from mrfseg.loop import Progress, alternate
from mrfseg.potts.graphcut import GraphCut

_TOLERANCE = 0.002
_COST_OF_CHANGE = 5.0  # For leaving the rough label, far from its outline.
_INTERIOR = 0.8


class EnergyWeights(NamedTuple):
    """How a cut weighs colours and edges against the costs of place."""

    smoothness: float = 6.0
    softness: float = 2.0
    """The squared contrast at which an edge costs 1/e of `smoothness`."""
    colour_weight: float = 1.0
    colour_cap: float = 3.5
    """Strokes miss colours, so no colour may count as impossible."""
    frame_cost: float = 6.0
    """Without it, objects would spread to the frame, to save on outline."""
    rounds: int = 8


class Start(NamedTuple):
    """What is known of the objects before the first cut."""

    labels: np.ndarray
    examples: np.ndarray
    """For each label, the pixels that teach its colours."""
    place_costs: np.ndarray
    weights: EnergyWeights = EnergyWeights()


def find(copy: WorkingCopy, start: Start, boxed: bool, progress: Progress | None) -> np.ndarray:
    """Alternate cuts with refits of the colours. If `boxed`, large parts need no stroke."""
    weights, place_costs = start.weights, start.place_costs.copy()
    place_costs[1:, frame_of(copy.shape)] += weights.frame_cost
    return alternate(
        copy.features,
        _classes(copy, start.examples, place_costs, weights),
        _prior(copy, weights),
        start.labels.astype(np.int32),
        max_iter=weights.rounds,
        tolerance=_TOLERANCE,
        relabel=lambda found: found._replace(
            labels=anchored_parts(found.labels, copy.seeds == found.labels, boxed)
        ),
        progress=progress,
    ).labelling.labels


def trace(
    copy: WorkingCopy, rough: np.ndarray, count: int, boxed: bool, weights: EnergyWeights
) -> np.ndarray:
    """Move the outlines of `rough` labels, from a smaller copy, onto the edges of this one."""
    seeds = copy.seeds
    nearness = blur(one_hot(rough, count), [1.0] * rough.ndim)
    nearness = np.stack([enlarged(plane, copy.shape) for plane in nearness])
    labels = np.where(seeds < 0, enlarged(rough, copy.shape), seeds)
    examples = np.array([
        (labels == label) & (near > _INTERIOR * near.max()) | (seeds == label)
        for label, near in enumerate(nearness)
    ])  # fmt: skip
    # Away from the rough outline, only overwhelming colour evidence wins, as that of a thin limb.
    classes = _classes(
        copy, examples, _COST_OF_CHANGE * np.square(np.square(1 - nearness)), weights
    )
    traced = _prior(copy, weights).label(classes.costs(copy.features), labels).labels
    return anchored_parts(traced, (traced == labels) & examples.any(0), boxed)


def _classes(
    copy: WorkingCopy, examples: np.ndarray, place_costs: np.ndarray, weights: EnergyWeights
) -> ColourClasses:
    allowed = (copy.seeds < 0) | one_hot(copy.seeds, len(place_costs))
    return ColourClasses(
        [ColourMixture.fit(copy.features, chosen) for chosen in examples],
        np.where(allowed, place_costs.astype(np.float32, copy=False), np.float32("inf")),
        weights.colour_weight,
        weights.colour_cap,
    )


def _prior(copy: WorkingCopy, weights: EnergyWeights) -> GraphCut:
    full = {offset: weights.smoothness / copy.length(offset) for offset in copy.steps}
    return GraphCut(copy.shape, edge_weights(copy.steps, full, weights.softness, floor=0.01))
