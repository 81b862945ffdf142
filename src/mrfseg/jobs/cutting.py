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
_LIKELY = 0.16  # Depth times strangeness, above which a pixel in a box starts as object.
_TRACING_COLOUR_CAP = 8.0
_LOYALTY = 5.0
_SMALLEST_PART = 0.2  # Of the largest: in a box, a part of this size needs no stroke.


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
    features = _with_texture(lab)
    examples = seeds == np.arange(count)[:, None, None]
    if boxed:
        examples[0] |= frame & (seeds < 0) if (seeds[frame] < 1).any() else frame
    distances = _distances(contrasts, examples).clip(1e-3, 1e9)
    nearest, second = np.partition(distances, 1, axis=0)[:2]
    remoteness = distances / (distances + np.where(distances == nearest, second, nearest))
    if boxed:
        # Seen from outside its box, an object lies behind edges.
        depth = _relative(distances[0], examples[0])
        likely = depth * _strangeness(features, examples[0]) > _LIKELY
        place_costs = remoteness * examples[1:].any()
        place_costs[1:] += 1 - 2 * depth
        labels = np.where(seeds < 0, likely * (1 + distances[1:].argmin(0)), seeds)
        examples = labels == np.arange(count)[:, None, None]
        examples[0] &= frame | (seeds == 0)
    else:
        place_costs = _DISTANCE_COST * remoteness
        labels = distances.argmin(0)
        examples[0] |= frame & (remoteness[0] < _REMOTE)
    place_costs[1:, frame] += _SMOOTHNESS  # Or objects would spread there to save on outline.
    _hold(place_costs, seeds)

    mixtures = [ColourMixture.fit(features, chosen) for chosen in examples]
    return alternate(
        features,
        Objects(mixtures, place_costs, _COLOUR_CAP),
        _prior(contrasts, seeds.shape),
        labels.astype(np.int32),
        max_iter=_MOST_ROUNDS,
        tolerance=0.002,
        relabel=lambda found: found._replace(labels=_attached(found.labels, seeds, boxed)),
        progress=progress,
    )


def trace(
    lab: np.ndarray, seeds: np.ndarray, count: int, boxed: bool, rough: np.ndarray
) -> np.ndarray:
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
    return _attached(prior.label(costs, labels).labels, seeds, boxed)


def _with_texture(lab: np.ndarray) -> np.ndarray:
    lightness = lab[0] - lab[0].mean()
    variance = np.maximum(blur(lightness**2, 1.5) - blur(lightness, 1.5) ** 2, 0)
    return np.concatenate([lab, _TEXTURE * variance[None] ** 0.25])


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
    # Noise and fine texture would add up along a path, and hide the edges.
    lengths = {offset: np.sqrt(contrast) for offset, contrast in contrasts.items()}
    usual = np.median(np.concatenate([each.ravel()[::7] for each in lengths.values()]))
    for offset, length in lengths.items():
        length[...] = np.maximum(length - usual, 0) + 0.1 * math.hypot(*offset)
    return geodesic_distances(marked, lengths)


def _strangeness(features: np.ndarray, known: np.ndarray) -> np.ndarray:
    """How badly the colours of the known pixels explain each place, from 0 to 1."""
    mixture = ColourMixture.fit(features, known)
    costs = colour_costs([mixture], features.reshape(len(features), -1)).reshape(known.shape)
    return _relative(blur(np.log1p(np.maximum(costs - np.median(costs[known]), 0)), 1), known)


def _relative(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """0 for what is usual among the known pixels, and 1 for the highest among the others."""
    low = np.median(values[known])
    high = np.percentile(values if known.all() else values[~known], 98)
    return ((values - low) / max(high - low, 1e-3)).clip(0, 1)


def _frame(shape: tuple[int, ...]) -> np.ndarray:
    frame = np.ones(shape, bool)
    frame[1:-1, 1:-1] = False
    return frame


def _hold(costs: np.ndarray, seeds: np.ndarray) -> None:
    for label, plane in enumerate(costs):
        plane[(seeds >= 0) & (seeds != label)] = np.inf


def _attached(labels: np.ndarray, seeds: np.ndarray, boxed: bool) -> np.ndarray:
    """Parts of objects that hold no stroke join their surroundings. The background's are holes."""
    parts, count = connected(labels)
    kept = np.bincount(parts[seeds > 0], minlength=count) > 0
    if boxed:
        sizes = np.bincount(parts[labels > 0], minlength=count)
        kept |= sizes >= _SMALLEST_PART * sizes.max()
    attached = kept[parts] | (labels == 0)
    if labels.max() < 2 or attached.all() or not attached.any():
        return labels * attached
    starts = attached & (labels == np.arange(labels.max() + 1)[:, None, None])
    steps = dict.fromkeys(neighbour_offsets(2, 1), np.ones(()))
    return geodesic_distances(starts, steps).argmin(0).astype(np.int32)
