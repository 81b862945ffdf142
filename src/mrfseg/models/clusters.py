"""First labels for an image with no training data: a mixture, of pixels or of local means."""

from dataclasses import dataclass, replace

import numpy as np

from mrfseg.features.pca import PrincipalAxes
from mrfseg.grid import local_mean
from mrfseg.labelling import cheapest
from mrfseg.models.densities import Densities
from mrfseg.models.kmeans import squared_distances
from mrfseg.models.mixture import MixtureEM, WeightedSample, from_kmeans
from mrfseg.models.variances import CovarianceRule, variance_floor
from mrfseg.noise import Grain

_RESTARTS = 4
_EM_ITERATIONS, _EM_TOLERANCE = 15, 1e-4
_CLEAR_OVERLAP = 0.15
_SMOOTHING_PASSES, _MOST_SMOOTHING_PASSES = 4, 24
_FLAT_SHARE = 0.75
_MIXED_BELOW = 0.4
_TAIL = 0.003
_MAIN_AXES = 4


@dataclass(frozen=True)
class Clusterer:
    k: int
    kind: type[Densities]
    rng: np.random.Generator
    hints: list[np.ndarray]
    """Sets of centres to try beside the random restarts."""

    def labels(
        self, features: np.ndarray, usable: np.ndarray, at: np.ndarray, grain: Grain
    ) -> tuple[np.ndarray, float]:
        """Labels learnt from the pixels at these flat indices, and their worst overlap."""
        if len(features) > _MAIN_AXES:
            main = PrincipalAxes.of(features.reshape(len(features), -1)[:, at], _MAIN_AXES)
            projected = replace(self, hints=[main.project(each.T).T for each in self.hints])
            return projected.labels(main.project(features), usable, at, grain)
        labels, overlap = self._by_value(features, at)
        if overlap <= _CLEAR_OVERLAP or not grain.averages_out:
            return labels, overlap
        # Classes that noise runs together may come apart in local means.
        passes = min(round(_SMOOTHING_PASSES * grain.width**2), _MOST_SMOOTHING_PASSES)
        means = local_mean(features, usable, passes)
        flat = _flattest(means, at)
        labels, overlap = self._by_value(means, flat)
        everywhere, on_flats = (np.bincount(labels.take(i), minlength=self.k) for i in (at, flat))
        # A class that lies mostly on slopes is only a mixture of two others.
        mixed = self.k > 2 and np.any(on_flats < _MIXED_BELOW * everywhere)
        return labels, 1.0 if mixed else overlap

    def _by_value(self, features: np.ndarray, at: np.ndarray) -> tuple[np.ndarray, float]:
        """From a mixture with one covariance."""
        points = features.reshape(len(features), -1).take(at, axis=1)
        sample, spread = WeightedSample.of(points), CovarianceRule("shared", variance_floor(points))
        search = MixtureEM(sample, self.kind, spread, _EM_ITERATIONS, _EM_TOLERANCE)
        even = search.rearranged(search.best(restarts(sample, self.k, self.rng) + self.hints))
        # Tried last: a class in a tail always gains a little, as real classes have long tails.
        found = search.best(_with_a_tail(sample, self.k, self.rng), even)
        found = found if found is even else search.rearranged(found)
        costs = found.classes.costs(features)
        costs -= np.log(found.proportions, dtype=np.float32).reshape(-1, *[1] * (costs.ndim - 1))
        return cheapest(costs), found.worst_overlap


def restarts(sample: WeightedSample, k: int, rng: np.random.Generator) -> list[np.ndarray]:
    """K-means centres, the tightest first."""
    return sorted(
        (from_kmeans(sample, k, rng) for _ in range(_RESTARTS)),
        key=lambda centres: (
            squared_distances(sample.points.T, centres).min(axis=0) @ sample.weights
        ),
    )


def _with_a_tail(sample: WeightedSample, k: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Starts with one centre far out at either end, since k-means passes over a tiny class."""
    if k < 3:
        return []
    rest, brightness = from_kmeans(sample, k - 1, rng), sample.points.sum(axis=0)
    return [np.r_[rest, [sample.beyond(sign * brightness, _TAIL)]] for sign in (-1, 1)]


def _flattest(means: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Without the pixels on steep slopes, whose mixed values would fill the histogram's valleys."""
    steepness = np.zeros(means.shape[1:], np.float32)
    for axis in np.flatnonzero(np.array(steepness.shape) > 1):
        steepness += np.square(np.gradient(means, axis=axis + 1)).sum(axis=0)
    slopes = steepness.ravel()[at]
    return at[slopes <= np.quantile(slopes, _FLAT_SHARE)]
