"""What a volume's voxels say of one object, whose seeds are 1 and everything else's 0.

Far from the strokes' slices nothing marks the background, and grey values seldom tell an object
from all else. So an object also pays for the way from its strokes, through whatever is unlike it.
The constants were chosen on the design cases of `benchmarks.cutout_volumes`.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from mrfseg.distance import distance_to_outside
from mrfseg.features.contrast import squared_steps
from mrfseg.features.filters import blur
from mrfseg.features.geodesic import geodesic_distances
from mrfseg.features.resample import inpainted, resized, shape_with_voxels, shrunk_seeds
from mrfseg.grid import neighbour_offsets, pair_slices
from mrfseg.jobs.cutout.colours import colour_odds
from mrfseg.jobs.cutout.placement import WorkingCopy, edge_distances, frame_of, remoteness
from mrfseg.jobs.cutout.subject import Subject

# The blur, in voxels, grows with the noise over the spread of values, and with the object's size.
_BLUR, _BLUR_FOR_NOISE, _BLUR_FOR_GAP, _MOST_BLUR = 0.05, 0.7, 0.043, 1.5
_LEAST_NOISE = 0.01
_VALUE_GAIN, _TEXTURE_SIGMA = 1.5, 1.2
_NEAR, _FENCE = 1.1, 2.5  # Distances from the object's strokes, in units of `Surroundings.gap`.
_CLEAREST_LIKENESS = 4.0
_NO_EDGE, _LEVEL_LENGTH, _LEAST_RESISTANCE = 0.7, 0.05, 0.03
_ODDS, _FOR_LIKENESS, _FOR_REMOTENESS, _FOR_REACH = 3.7, 0.4, -8.0, -2.2
_CORE = 0.8


class Preprocessing(NamedTuple):
    """How a pass shrinks, compresses and blurs the volume."""

    voxels: int
    knee: float
    """Values are compressed beyond this many spreads from the object's own."""
    blur_share: float
    texture_gain: float


class Surroundings(NamedTuple):
    away: np.ndarray
    """Each voxel's distance from the object's strokes."""
    gap: float
    """The usual distance from those strokes to the background's, which tells the object's size."""

    @classmethod
    def of(cls, seeds: np.ndarray, spacing: tuple[float, ...]) -> Self:
        away = distance_to_outside(seeds < 1, spacing)
        gaps = np.minimum(distance_to_outside(seeds != 0, spacing)[seeds > 0], away.max() / 2)
        return cls(away, float(np.median(gaps)))


def working_copy(subject: Subject, seeds: np.ndarray, preprocessing: Preprocessing) -> WorkingCopy:
    """Shrink the volume, and give its values in units of their noise.

    They are compressed far from the object's, or air and bone would be a CT scan's only edges.
    """
    shape = shape_with_voxels(seeds.shape, subject.spacing, preprocessing.voxels)
    sides = np.multiply(subject.spacing, seeds.shape) / shape
    spacing, seeds = tuple((sides / sides.min()).tolist()), shrunk_seeds(seeds, shape)
    away, gap = Surroundings.of(seeds, spacing)
    near = away <= _NEAR * gap

    values = inpainted(*resized(subject.planes, shape, subject.mask))
    values = values - np.median(values[:, seeds > 0], axis=1).reshape(-1, 1, 1, 1)
    smooth = _smoothed(values, 1, spacing)
    spread = float(np.percentile(np.abs(smooth[:, near]), 75) or np.abs(smooth).max() or 1)
    noise = float(np.median(np.abs(values - smooth)[:, away <= 1])) / spread
    sigma = min(_BLUR + _BLUR_FOR_NOISE * noise + _BLUR_FOR_GAP * gap, _MOST_BLUR)
    values = _smoothed(
        np.arcsinh(values / (preprocessing.knee * spread)),
        preprocessing.blur_share * sigma,
        spacing,
    )

    steps = squared_steps(values, neighbour_offsets(3, 1))
    nearby = np.concatenate([step[near[pair_slices(shape, at)[0]]] for at, step in steps.items()])
    unit = _LEAST_NOISE + math.sqrt(np.median(nearby) if nearby.size else 0)
    features = values * (_VALUE_GAIN / unit)
    if preprocessing.texture_gain:
        squares, means = (_smoothed(each, _TEXTURE_SIGMA, spacing) for each in (values**2, values))
        deviation = np.sqrt(np.maximum(squares - means**2, 0).sum(0, keepdims=True)) / unit
        features = np.concatenate([features, preprocessing.texture_gain * np.sqrt(deviation)])
    return WorkingCopy(features, {at: step / unit**2 for at, step in steps.items()}, seeds, spacing)


def object_odds(copy: WorkingCopy) -> np.ndarray:
    """Each voxel's log-odds of being the object's."""
    own, others = copy.seeds > 0, copy.seeds == 0
    away, gap = Surroundings.of(copy.seeds, copy.spacing)
    fence = others & (away < _FENCE * gap)
    if not fence.any():
        fence = away >= 2 * gap
    likeness = colour_odds(copy.features, away <= 1, others | (away > _NEAR * gap))
    likeness = likeness.clip(-_CLEAREST_LIKENESS, _CLEAREST_LIKENESS)
    distances = edge_distances(copy, np.stack([others | fence, own]), _NO_EDGE, _LEVEL_LENGTH)

    resistance = 1 / (1 + np.exp(likeness)) + _LEAST_RESISTANCE
    lengths = {}
    for offset in copy.steps:
        first, second = pair_slices(copy.shape, offset)
        lengths[offset] = copy.length(offset) * (resistance[first] + resistance[second])
    way = geodesic_distances(own[None], lengths)[0]
    reach = np.log(way / max(float(np.percentile(way[fence], 25)), 1e-6) + 0.1)
    remote = remoteness(distances)[1]
    return _ODDS + _FOR_LIKENESS * likeness + _FOR_REMOTENESS * remote + _FOR_REACH * reach


def core_of_box(copy: WorkingCopy) -> np.ndarray:
    """Where a user would have drawn: amid the values that are commoner in the box than around it.

    The seeds of the `copy` are 0 outside the box, and 1 in its middle.
    """
    inside = (copy.seeds != 0) & ~frame_of(copy.shape)
    depth = distance_to_outside(inside, copy.spacing)
    likeness = colour_odds(copy.features, depth > depth.max() / 3, ~inside).clip(-1, 1)
    share = _smoothed(np.where(inside, likeness, 0), depth.max() / 4, copy.spacing)
    core = _smoothed(inside & (likeness > 0), 1, copy.spacing)
    return (core > _CORE * core.max()) & (share > _CORE * share.max())


def _smoothed(planes: np.ndarray, sigma: float, spacing: tuple[float, ...]) -> np.ndarray:
    return blur(planes, [float(sigma) / side for side in spacing])
