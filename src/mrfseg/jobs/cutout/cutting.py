"""The two passes of `cutout`: find the objects on a small copy, then trace their outlines.

Pictures are L*a*b* `(3, height, width)`. Label 0 is the background, and -1 an unmarked seed. If
`boxed`, the background's seeds closely surround the objects, and one object may have none.
"""

import math
from typing import NamedTuple

import numpy as np

from mrfseg.features.contrast import Pairs, edge_weights
from mrfseg.features.filters import blur
from mrfseg.features.resample import enlarged, shrunk_seeds
from mrfseg.features.texture import local_deviation
from mrfseg.jobs.cutout import placement as objects
from mrfseg.jobs.cutout.colour_mixture import ColourClasses, ColourMixture, colour_costs
from mrfseg.loop import Progress, alternate
from mrfseg.potts.graphcut import GraphCut

_MOST_ROUNDS = 8
_TOLERANCE = 0.002
# Costs and odds are in nats. The constants were chosen on the design half of `benchmarks.cutout`.
_SMOOTHNESS = 6.0
_COLOUR_CAP = 3.5  # Strokes miss colours, so no colour may count as impossible.
_TEXTURE = 4.0
_DISTANCE_COST = 2.5
_REMOTE = 0.7  # The frame teaches the background's colours, unless it is this far from its strokes.
_LIKELY = 0.16  # Depth times strangeness, above which a pixel in a box starts as object.
# The log-odds of an object in its box, rounded from a logistic regression.
_ODDS_AT_STROKE, _ODDS_LOST_AFAR, _ODDS_IF_STRANGE = 3.8, 10, 4
_CLEAR_ODDS, _SHALLOW = 2, 0.1
_TRUST_IN_ODDS = 0.25  # Neighbours share their evidence, so each counts for less.
_TRACING_COLOUR_CAP = 8.0
_LOYALTY = 5.0
_INTERIOR = 0.8


class _Start(NamedTuple):
    labels: np.ndarray
    examples: np.ndarray
    """For each label, the pixels that teach its colours."""
    place_costs: np.ndarray


def find(
    lab: np.ndarray, seeds: np.ndarray, count: int, boxed: bool, progress: Progress | None
) -> np.ndarray:
    """Rough labels. The seeds may lie on a larger copy."""
    seeds, steps = shrunk_seeds(seeds, lab.shape[1:]), objects.contrasts(lab)
    features = np.concatenate([lab, _TEXTURE * np.sqrt(local_deviation(lab[:1], 1.5))])
    start = _in_box(features, steps, seeds, count) if boxed else _near_strokes(steps, seeds, count)
    # Or objects would spread to the frame, to save on outline.
    start.place_costs[1:, objects.frame_of(seeds.shape)] += _SMOOTHNESS
    mixtures = [ColourMixture.fit(features, chosen) for chosen in start.examples]
    return alternate(
        features,
        ColourClasses(mixtures, _held(start.place_costs, seeds), _COLOUR_CAP),
        _prior(steps, seeds.shape),
        start.labels.astype(np.int32),
        max_iter=_MOST_ROUNDS,
        tolerance=_TOLERANCE,
        relabel=lambda found: found._replace(labels=objects.attached(found.labels, seeds, boxed)),
        progress=progress,
    ).labelling.labels


def trace(
    lab: np.ndarray, seeds: np.ndarray, count: int, boxed: bool, rough: np.ndarray
) -> np.ndarray:
    """Labels on this picture, from `rough` ones on a smaller copy."""
    seeds = shrunk_seeds(seeds, lab.shape[1:])
    nearness = blur(objects.one_hot(rough, count), 1)
    nearness = np.stack([enlarged(plane, seeds.shape) for plane in nearness])
    labels = np.where(seeds < 0, enlarged(rough, seeds.shape), seeds)
    mixtures = [
        ColourMixture.fit(
            lab, (labels == label) & (near > _INTERIOR * near.max()) | (seeds == label)
        )
        for label, near in enumerate(nearness)
    ]
    # Away from the rough outline, only overwhelming colour evidence wins, as that of a thin limb.
    place_costs = _held(_LOYALTY * np.square(np.square(1 - nearness)), seeds)
    costs = ColourClasses(mixtures, place_costs, _TRACING_COLOUR_CAP).costs(lab)
    labels = _prior(objects.contrasts(lab), seeds.shape).label(costs, labels).labels
    return objects.attached(labels, seeds, boxed)


def _near_strokes(steps: Pairs, seeds: np.ndarray, count: int) -> _Start:
    examples = objects.one_hot(seeds, count)
    distances = objects.edge_distances(steps, examples)
    remoteness = objects.remoteness(distances)
    examples[0] |= objects.frame_of(seeds.shape) & (remoteness[0] < _REMOTE)
    return _Start(distances.argmin(0), examples, _DISTANCE_COST * remoteness)


def _in_box(features: np.ndarray, steps: Pairs, seeds: np.ndarray, count: int) -> _Start:
    """Seen from outside its box, an object has strange colours, and lies behind edges."""
    marked, frame = objects.one_hot(seeds, count), objects.frame_of(seeds.shape)
    marked[0] |= frame & (seeds < 0) if (seeds[frame] < 1).any() else frame
    outside = marked[0]
    distances = objects.edge_distances(steps, marked)
    costs = colour_costs([ColourMixture.fit(features, outside)], features)[0]
    surprise = blur(np.log1p(np.maximum(costs - np.median(costs[outside]), 0)), 1)
    strangeness = objects.beyond_usual(surprise, outside)
    depth = objects.beyond_usual(distances[0], outside)
    place_costs = np.zeros_like(distances)
    if marked[1:].any():
        odds = _ODDS_AT_STROKE + _ODDS_IF_STRANGE * strangeness
        odds = odds - _ODDS_LOST_AFAR * objects.remoteness(distances)[1:]
        place_costs[1:] = -_TRUST_IN_ODDS * odds
        # Far from the stroke is not enough to teach the background: it may be another part.
        likely, unlikely = odds.max(0) > 0, (odds.max(0) < -_CLEAR_ODDS) & (depth < _SHALLOW)
    else:
        place_costs[1:] = 1 - 2 * depth
        likely, unlikely = depth * strangeness > _LIKELY, frame
    labels = np.where(seeds < 0, likely * (1 + distances[1:].argmin(0)), seeds)
    examples = objects.one_hot(labels, count)
    examples[0] &= outside | unlikely
    return _Start(labels, examples, place_costs)


def _prior(steps: Pairs, shape: tuple[int, ...]) -> GraphCut:
    full = {offset: _SMOOTHNESS / math.hypot(*offset) for offset in steps}
    return GraphCut(shape, edge_weights(steps, full, softness=2, floor=0.01))


def _held(costs: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """The costs, with every label but its own forbidden to a seed."""
    return np.where((seeds < 0) | objects.one_hot(seeds, len(costs)), costs, np.float32("inf"))
