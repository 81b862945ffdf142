"""The first guess at a picture's objects: from strokes, from a box, or from a backbone's scores.

The constants were chosen on the GrabCut pictures of `benchmarks.cutout`, and on BSDS500 `train`.
"""

from typing import NamedTuple

import numpy as np

from mrfseg.features.filters import blur
from mrfseg.jobs.cutout.colours import ColourMixture, colour_costs
from mrfseg.jobs.cutout.cutting import EnergyWeights, Start
from mrfseg.jobs.cutout.placement import WorkingCopy, edge_distances, frame_of, remoteness
from mrfseg.labelling import one_hot

_DISTANCE_COST = 2.5
_REMOTE = 0.7  # The frame teaches the background's colours, unless it is this far from its strokes.
_LIKELY = 0.16  # Depth times novelty, above which a pixel in a box starts as object.
_CLEAR_ODDS, _SHALLOW = 0.5, 0.1
_WHOLE_BOX_ODDS = 0.5  # The share of the usual log-odds that GrabCut's start keeps.
_SURROUNDINGS = 6.0  # In pixels of the copy: a patch's score is also compared with these.


class _Cues(NamedTuple):
    """Seen from the background, an object has new colours, and lies behind edges."""

    outside: np.ndarray
    """The pixels that are taken for background."""
    distances: np.ndarray
    """From each label's marks, along paths that pay for the edges they cross."""
    novelty: np.ndarray
    """From 0 to 1, how unlike the outside a pixel's colour is."""
    depth: np.ndarray
    """From 0 to 1, how much edge parts a pixel from the outside."""


class _Logit(NamedTuple):
    """The log-odds of an object are a sum of its cues, each times one of these."""

    constant: float
    remoteness: float = 0
    novelty: float = 0
    depth: float = 0
    score: float = 0
    clearest_score: float = np.inf
    prominence: float = 0

    def odds(self, cues: _Cues, scores: np.ndarray | None = None) -> np.ndarray:
        odds = self.constant + self.novelty * cues.novelty + self.depth * cues.depth
        odds = odds + self.remoteness * remoteness(cues.distances)[1:]
        if scores is not None:
            odds += self.score * np.minimum(scores, self.clearest_score)
            # A patch on the outline scores like the object, so it must also stand out to count.
            odds += self.prominence * (scores - blur(scores, _SURROUNDINGS))
        return odds


_BOX = _Logit(-1, depth=2)
_BOX_AND_STROKES = _Logit(0.95, remoteness=-2.5, novelty=1)
_BOX_AND_STROKES_WEIGHTS = EnergyWeights(smoothness=7, softness=1.5, frame_cost=2, rounds=5)
_SCORED_STROKES = _Logit(
    -0.2,
    remoteness=-1.4,
    novelty=0.4,
    depth=1.3,
    score=2.5,
    clearest_score=0.15,
    prominence=3.7,
)
_SCORED_BOX = _Logit(-0.9, novelty=0.9, depth=1.7, score=2, prominence=3.4)
_SCORED_WEIGHTS = EnergyWeights(
    smoothness=7, softness=0.9, colour_weight=0.75, frame_cost=2, rounds=3
)
_SCORED_LIKELY, _SCORED_UNLIKELY = -0.1, -1.3


def near_strokes(copy: WorkingCopy, count: int) -> Start:
    examples = one_hot(copy.seeds, count)
    distances = edge_distances(copy, examples)
    remote = remoteness(distances)
    examples[0] |= frame_of(copy.shape) & (remote[0] < _REMOTE)
    return Start(distances.argmin(0), examples, _DISTANCE_COST * remote)


def in_box(copy: WorkingCopy, count: int) -> Start:
    """The background's seeds closely surround the objects, of which one may have no stroke."""
    cues = _boxed_cues(copy, count)
    if (copy.seeds > 0).any():
        odds, weights = _BOX_AND_STROKES.odds(cues), _BOX_AND_STROKES_WEIGHTS
        # Far from the stroke is not enough to teach the background: it may be another part.
        likely, unlikely = odds.max(0) > 0, (odds.max(0) < -_CLEAR_ODDS) & (cues.depth < _SHALLOW)
    else:
        odds, weights = _BOX.odds(cues), EnergyWeights()
        likely, unlikely = cues.depth * cues.novelty > _LIKELY, frame_of(copy.shape)
    guess = likely * (1 + cues.distances[1:].argmin(0))
    return from_odds(copy, odds, guess, cues.outside | unlikely, weights)


def from_scores(copy: WorkingCopy, scores: np.ndarray, boxed: bool) -> Start:
    """Start from each object's `scores`, which are near 1 on it and near -1 elsewhere."""
    count = 1 + len(scores)
    if boxed:
        odds = _SCORED_BOX.odds(_boxed_cues(copy, count), scores)
    else:
        marked = one_hot(copy.seeds, count)
        marked[0] |= frame_of(copy.shape) & (copy.seeds < 0) & (scores.max(0) < 0)
        odds = _SCORED_STROKES.odds(_cues(copy, marked), scores)
    guess = (odds.max(0) > _SCORED_LIKELY) * (1 + odds.argmax(0))
    return from_odds(copy, odds, guess, odds.max(0) < _SCORED_UNLIKELY, _SCORED_WEIGHTS)


def whole_box(copy: WorkingCopy, start: Start) -> Start:
    """GrabCut's start, with all of the box as object. It finds parts unlike the strokes."""
    odds = -_WHOLE_BOX_ODDS * start.place_costs[1:]
    return from_odds(copy, odds, 1 + odds.argmax(0), copy.seeds == 0, start.weights)


def from_odds(
    copy: WorkingCopy,
    odds: np.ndarray,
    guess: np.ndarray,
    unlikely: np.ndarray,
    weights: EnergyWeights,
) -> Start:
    """Start from each object's log-odds. Only `unlikely` pixels teach the background's colours."""
    labels = np.where(copy.seeds < 0, guess, copy.seeds)
    examples = one_hot(labels, 1 + len(odds))
    examples[0] &= unlikely | (copy.seeds == 0)
    return Start(labels, examples, np.concatenate([np.zeros_like(odds[:1]), -odds]), weights)


def _boxed_cues(copy: WorkingCopy, count: int) -> _Cues:
    marked, frame = one_hot(copy.seeds, count), frame_of(copy.shape)
    marked[0] |= frame & (copy.seeds < 0) if (copy.seeds[frame] < 1).any() else frame
    return _cues(copy, marked)


def _cues(copy: WorkingCopy, marked: np.ndarray) -> _Cues:
    outside = marked[0] if marked[0].any() else frame_of(copy.shape)
    distances = edge_distances(copy, marked)
    costs = colour_costs([ColourMixture.fit(copy.features, outside)], copy.features)[0]
    excess = np.log1p(np.maximum(costs - np.median(costs[outside]), 0))
    novelty = _beyond_usual(blur(excess, [1.0] * excess.ndim), outside)
    return _Cues(outside, distances, novelty, _beyond_usual(distances[0], outside))


def _beyond_usual(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Rescale to 0 for what is usual among the known pixels, and 1 for the others' highest."""
    low = np.median(values[known])
    high = np.percentile(values if known.all() else values[~known], 98)
    return ((values - low) / max(high - low, 1e-3)).clip(0, 1)
