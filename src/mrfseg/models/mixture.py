"""Unsupervised starts, and EM for a mixture (Algorithm 1 of Flesia et al.)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mrfseg.features.pca import PrincipalAxes
from mrfseg.labelling import softmax
from mrfseg.models.densities import Densities
from mrfseg.models.kmeans import kmeans, squared_distances
from mrfseg.models.moments import Moments
from mrfseg.models.variances import CovarianceRule
from mrfseg.sampling import spread_out

_BINS = 192
_MOST_POINTS = 4096
_CLEAR_LEAD = 0.01  # Nats a pixel.
_MODE_BINS, _MODE_WINDOW = 96, 13
_LOWEST_MODE = 0.02  # Of the highest. Lower bumps are chance, in a tail.
_RESTARTS = 4
_SAME_START_WITHIN = 0.2  # Of the image's standard deviation.


class WeightedSample(NamedTuple):
    """Few points `(C, n)` that stand for many, each for `weights` of them."""

    points: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray) -> "WeightedSample":
        if len(points) > 1:
            few = points[:, spread_out(np.ones(points.shape[1], bool), _MOST_POINTS)].astype(float)
            return cls(few, np.full(few.shape[1], points.shape[1] / few.shape[1]))
        ranked = np.sort(points[0]).astype(float)
        edges = np.flatnonzero(np.diff(ranked, prepend=-np.inf))
        if len(edges) > 2 * _BINS:  # Bins of equal width, split again at equal counts.
            by_width = ranked.searchsorted(
                np.linspace(ranked[0], ranked[-1], _BINS, endpoint=False)
            )
            edges = np.union1d(by_width, np.arange(_BINS) * len(ranked) // _BINS)
        counts = np.diff(edges, append=len(ranked)).astype(float)
        return cls((np.add.reduceat(ranked, edges) / counts)[None], counts)


class Mixture(NamedTuple):
    classes: Densities
    proportions: np.ndarray
    log_likelihood: float


def from_kmeans(sample: WeightedSample, k: int, rng: np.random.Generator) -> np.ndarray:
    return kmeans(sample.points.T, k, rng, sample.weights)


def restarts(sample: WeightedSample, k: int, rng: np.random.Generator) -> list[np.ndarray]:
    """K-means centres from several seeds, the tightest first."""

    def spread(centres: np.ndarray) -> float:
        return squared_distances(sample.points.T, centres).min(axis=0) @ sample.weights

    return sorted((from_kmeans(sample, k, rng) for _ in range(_RESTARTS)), key=spread)


def from_random(sample: WeightedSample, k: int, rng: np.random.Generator) -> np.ndarray:
    chances = sample.weights / sample.weights.sum()
    return sample.points.T[rng.choice(len(chances), k, replace=k > len(chances), p=chances)]


def from_modes(sample: WeightedSample, k: int, rng: np.random.Generator) -> np.ndarray:
    """The highest peaks of the histogram, of the main axis if there are several channels.

    As in the paper, random means stand in where there are too few.
    """
    values = PrincipalAxes.of(sample.points, 1).project(sample.points)[0]
    counts, edges = np.histogram(values, _MODE_BINS, weights=sample.weights)
    density = np.convolve(counts, np.hanning(_MODE_WINDOW), "same")
    framed = np.r_[0, density, 0]
    peaks = np.flatnonzero((density > framed[:-2]) & (density >= framed[2:]))
    peaks = peaks[np.argsort(-density[peaks])][:k]
    peaks = peaks[density[peaks] > _LOWEST_MODE * density.max()]
    closest = np.abs(values - (edges[peaks, None] + edges[peaks + 1, None]) / 2).argmin(axis=1)
    return np.r_[sample.points.T[closest], from_random(sample, k - len(peaks), rng)]


STARTS = {"kmeans": from_kmeans, "modes": from_modes, "random": from_random}


@dataclass(frozen=True)
class MixtureEM:
    """EM for a mixture of one kind of class, on one sample."""

    sample: WeightedSample
    kind: type[Densities]
    spread: CovarianceRule
    max_iter: int
    tolerance: float = 0.0
    """In nats a pixel."""

    def run(self, centres: np.ndarray) -> Mixture:
        points, weights = self.sample
        nearest = squared_distances(points.T, centres).argmin(axis=0)
        members = np.eye(len(centres))[:, nearest] * weights
        classes = self.spread.fitted(self.kind.around(centres), Moments.of(points, members), 1.0)
        log_likelihood = -np.inf
        for done in range(1, self.max_iter + 1):
            proportions = (members.sum(axis=1) + 1e-9) / weights.sum()
            logits = np.log(proportions)[:, None] - classes.costs(points)
            posteriors = softmax(logits)
            members, previous = posteriors * weights, log_likelihood
            log_likelihood = (logits.max(0) - np.log(posteriors.max(0))) @ weights / weights.sum()
            if done == self.max_iter or abs(log_likelihood - previous) < self.tolerance:
                break
            classes = classes.learnt(points, members)
            moments = Moments.of(points, members * classes.influence(points))
            classes = self.spread.fitted(classes, moments, 1.0)
        return Mixture(classes, proportions, float(log_likelihood))

    def best(self, starts: list[np.ndarray]) -> Mixture:
        """The mixture from the first centres, unless others do clearly better.

        Real classes fit no model exactly, so a slight lead in likelihood means nothing.
        """
        distinct: dict[bytes, np.ndarray] = {}
        for centres in starts:
            rounded = np.rint(centres / _SAME_START_WITHIN).astype(int)
            distinct.setdefault(np.sort(rounded, axis=0).tobytes(), centres)
        first, *others = [self.run(c) for c in distinct.values()]
        best = max(others, key=lambda mixture: mixture.log_likelihood, default=first)
        return best if best.log_likelihood > first.log_likelihood + _CLEAR_LEAD else first
