"""The two passes of `cutout`: find the objects on a small copy, then trace their outlines.

Pictures are L*a*b* `(3, height, width)`. Label 0 is the background, and -1 an unmarked seed.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mrfseg.components import connected
from mrfseg.grid import Offset, neighbour_offsets
from mrfseg.jobs.loop import Outcome, Progress, alternate
from mrfseg.labelling import Labelling
from mrfseg.models.colour_mixture import ColourMixture, colour_costs
from mrfseg.photo.filters import blur
from mrfseg.photo.geodesic import geodesic_distances
from mrfseg.photo.shrinking import enlarged
from mrfseg.photo.steps import squared_steps
from mrfseg.potts.graphcut import GraphCut

_MOST_ROUNDS = 8
# Costs are in nats. The constants were chosen on the design half of `benchmarks.cutout`.
_SMOOTHNESS = 6.0
_COLOUR_CAP = 3.5  # Strokes miss colours, so no colour may count as impossible.
_TEXTURE = 4.0
_DISTANCE_COST = 2.5
_REMOTE = 0.7  # The frame teaches the background's colours, unless it is this far from its strokes.
_DEEP = 0.4
_TRACING_COLOUR_CAP = 8.0
_LOYALTY = 5.0
_SMALLEST_PART = 0.2  # Of the largest, for an object that has no strokes.


@dataclass(frozen=True)
class Objects:
    """A colour mixture for each label, and costs that depend on place alone."""

    mixtures: list[ColourMixture]
    place_costs: np.ndarray
    cap: float

    def costs(self, features: np.ndarray) -> np.ndarray:
        costs = colour_costs(self.mixtures, features.reshape(len(features), -1))
        costs -= costs.min(0)
        return (
            np.minimum(costs, self.cap, out=costs).reshape(self.place_costs.shape)
            + self.place_costs
        )

    def refit(self, features: np.ndarray, labelling: Labelling) -> Self:
        mixtures = [
            ColourMixture.fit(features, labelling.labels == label, mixture)
            for label, mixture in enumerate(self.mixtures)
        ]
        return replace(self, mixtures=mixtures)


def holder_of_frame(lab: np.ndarray, seeds: np.ndarray, count: int) -> int:
    """The label whose strokes are nearest to most of the picture's frame."""
    distances = _distances(_contrasts(lab), seeds == np.arange(count)[:, None, None])
    return int(np.bincount(distances[:, _frame(seeds.shape)].argmin(0)).argmax())


def find(
    lab: np.ndarray, seeds: np.ndarray, count: int, boxed: bool, progress: Progress | None
) -> Outcome[Objects]:
    """If `boxed`, the background's seeds closely surround the objects, and one may have none."""
    contrasts, frame = _contrasts(lab), _frame(seeds.shape)
    examples = seeds == np.arange(count)[:, None, None]
    if boxed:
        examples[0] |= frame & (seeds < 0)
    distances = _distances(contrasts, examples).clip(1e-3, 1e9)
    nearest, second = np.partition(distances, 1, axis=0)[:2]
    remoteness = distances / (distances + np.where(distances == nearest, second, nearest))
    if boxed:
        # Seen from outside its box, an object lies behind edges.
        behind = distances[0][~examples[0]]
        depth = np.minimum(distances[0] / (np.percentile(behind, 98) if len(behind) else 1), 1)
        place_costs = remoteness * examples[1:].any()
        place_costs[1:] += 1 - 2 * depth
        labels = np.where(seeds < 0, (depth > _DEEP) * (1 + distances[1:].argmin(0)), seeds)
        examples = labels == np.arange(count)[:, None, None]
        examples[0] &= frame | (seeds == 0)
    else:
        place_costs = _DISTANCE_COST * remoteness
        labels = distances.argmin(0)
        examples[0] |= frame & (remoteness[0] < _REMOTE)
    place_costs[1:, frame] += _SMOOTHNESS  # Or objects would spread there to save on outline.
    _hold(place_costs, seeds)

    lightness = lab[0] - lab[0].mean()
    variance = np.maximum(blur(lightness**2, 1.5) - blur(lightness, 1.5) ** 2, 0)
    features = np.concatenate([lab, _TEXTURE * variance[None] ** 0.25])
    mixtures = [ColourMixture.fit(features, chosen) for chosen in examples]
    return alternate(
        features,
        Objects(mixtures, place_costs, _COLOUR_CAP),
        _prior(contrasts, seeds.shape),
        labels.astype(np.int32),
        max_iter=_MOST_ROUNDS,
        tolerance=0.002,
        relabel=lambda found: found._replace(labels=_attached(found.labels, seeds)),
        progress=progress,
    )


def trace(lab: np.ndarray, seeds: np.ndarray, count: int, rough: np.ndarray) -> np.ndarray:
    """Labels on this picture, from `rough` ones on a smaller copy."""
    nearness = blur((rough == np.arange(count)[:, None, None]), 1)
    nearness = np.stack([enlarged(plane, seeds.shape) for plane in nearness])
    labels = np.where(seeds < 0, enlarged(rough, seeds.shape), seeds)
    mixtures = [
        ColourMixture.fit(lab, (labels == label) & (near > 0.8 * near.max()) | (seeds == label))
        for label, near in enumerate(nearness)
    ]
    # Away from the rough outline, only overwhelming colour evidence wins, as that of a thin limb.
    place_costs = _LOYALTY * np.square(np.square(1 - nearness))
    _hold(place_costs, seeds)
    costs = Objects(mixtures, place_costs, _TRACING_COLOUR_CAP).costs(lab)
    prior = _prior(_contrasts(lab), seeds.shape)
    return _attached(prior.label(costs, labels).labels, seeds)


def _contrasts(lab: np.ndarray) -> dict[Offset, np.ndarray]:
    """Squared colour steps, over their mean."""
    steps = squared_steps(lab, neighbour_offsets(2, 2))
    total, pairs = sum(step.sum() for step in steps.values()), sum(map(np.size, steps.values()))
    return {offset: step * np.float32(pairs / (total or 1)) for offset, step in steps.items()}


def _prior(contrasts: dict[Offset, np.ndarray], shape: tuple[int, ...]) -> GraphCut:
    weights = {
        offset: (0.01 + np.exp(-0.5 * np.minimum(contrast, 40)))
        * (_SMOOTHNESS / math.hypot(*offset))
        for offset, contrast in contrasts.items()
    }
    return GraphCut(shape, weights)


def _distances(contrasts: dict[Offset, np.ndarray], marked: np.ndarray) -> np.ndarray:
    lengths = {
        offset: np.sqrt(each) + 0.1 * math.hypot(*offset) for offset, each in contrasts.items()
    }
    return geodesic_distances(marked, lengths)


def _frame(shape: tuple[int, ...]) -> np.ndarray:
    frame = np.ones(shape, bool)
    frame[1:-1, 1:-1] = False
    return frame


def _hold(costs: np.ndarray, seeds: np.ndarray) -> None:
    for label, plane in enumerate(costs):
        plane[(seeds >= 0) & (seeds != label)] = np.inf


def _attached(labels: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Give the background the parts of objects that hold no stroke. Its own parts are holes."""
    parts, count = connected(labels)
    stroked = parts[seeds > 0]
    if len(stroked):
        kept = np.bincount(stroked, minlength=count) > 0
    else:
        sizes = np.bincount(parts[labels > 0], minlength=count)
        kept = sizes >= _SMALLEST_PART * sizes.max()
    return labels * kept[parts]
