"""The classes that the loop starts from: found in the image, or taught by seeds or an atlas."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mrfseg.errors import InputError
from mrfseg.jobs.inputs import ClassCount, Scene
from mrfseg.jobs.segment.sample import Sample
from mrfseg.jobs.segment.settings import Settings
from mrfseg.models import clusters
from mrfseg.models.densities import Densities
from mrfseg.models.kmeans import kmeans
from mrfseg.models.mixture import STARTS, MixtureEM, WeightedSample
from mrfseg.models.model import Model
from mrfseg.models.moments import Moments
from mrfseg.models.standardizer import Standardizer
from mrfseg.noise import Grain
from mrfseg.sampling import Sites, spread_out

_FULL_EM, _FULL_TOLERANCE = 300, 1e-7
_SEEDS_PER_CLASS = 1 << 15
_NOISE_SITES = 1 << 14
_CALM_SHARE = 0.95
_NOISELESS_VARIANCE = 1e-6
_TINY = 1e-300


class Start(NamedTuple):
    classes: Densities
    """In the image's units."""
    labels: np.ndarray | None = None
    """Of the sample, where they are better than each pixel's cheapest."""
    overlap: float = 0.0
    """The largest share of any class that the others would claim."""
    exact: bool = False
    """The image has no noise to fit, so the classes are final."""
    promoted: tuple[np.ndarray, ...] = ()
    """The groups of values `(C, n)` that were set aside, and then made into classes."""


class SeededPixels(NamedTuple):
    """Seeded pixels `(C, n)`, the index of each one's class, and neighbours' differences."""

    values: np.ndarray
    members: np.ndarray
    steps: np.ndarray

    @classmethod
    def of(cls, sample: Sample, rng: np.random.Generator) -> "SeededPixels | None":
        scene, few = sample.seeded, sample.scene
        if scene.seeds is None:
            return None
        marked = np.flatnonzero(np.logical_and(scene.seeds, scene.mask))
        members = scene.seeds.ravel()[marked].astype(np.intp) - 1
        each = [spread_out(members == k, _SEEDS_PER_CLASS) for k in np.unique(members)]
        kept, sites = np.concatenate(each), Sites(few.mask, rng, _NOISE_SITES)
        steps = few.values(sites.along(1)) - few.values(sites.at)
        return cls(scene.values(marked[kept]), members[kept], steps)

    def moments(self, units: Standardizer, n_classes: int) -> Moments:
        return Moments.of(units.points(self.values), np.eye(n_classes)[:, self.members])

    def noise(self, units: Standardizer) -> np.ndarray:
        """The covariance of the noise, from the steps that are least likely to cross a border."""
        steps = self.steps / units.scale[:, None]
        lengths = np.square(steps).sum(axis=0)
        calm = steps[:, lengths <= np.quantile(lengths, _CALM_SHARE)]
        return calm @ calm.T / (2 * calm.shape[1])


@dataclass(frozen=True, eq=False)
class Starter:
    """The ways to a start, from the usable pixels of a sample."""

    sample: Scene
    usable: np.ndarray
    settings: Settings
    grain: Grain | None = None
    """Where the noise was not measured, classes are found by plain EM."""

    def guided(
        self, sample: Sample, seeded: SeededPixels | None, k: ClassCount, given: Model | None
    ) -> Start | None:
        """The start that a model, seeds, an atlas or a lack of noise dictates, if there is one."""
        if given:
            return Start(given.densities())
        if seeded:
            return self.from_seeds(seeded, int(k))
        if self.sample.priors:
            return self.from_priors(self.sample.priors)
        points = self.sample.values(spread_out(self.sample.mask))
        # A random projection keeps different points apart.
        distinct = len(np.unique(np.random.default_rng(0).random(len(points)) @ points))
        if k == "auto" or distinct > k:
            return None
        # The sample may have missed a rare value.
        return from_values(sample.seeded if distinct < k else self.sample, k, self.settings)

    def from_seeds(self, seeded: SeededPixels, k: int) -> Start:
        _, units, points = self._points()
        return Start(self._classes(seeded.moments(units, k), units, points, seeded))

    def from_priors(self, priors: list[np.ndarray]) -> Start:
        at, units, points = self._points()
        shares = np.fmax(replace(self.sample, bands=priors).values(at), 0)
        shares /= np.maximum(shares.sum(axis=0), _TINY)
        if len(np.unique(shares.argmax(axis=0))) == len(shares):
            return Start(self._classes(Moments.of(points, shares**2), units, points))
        # The atlas alone does not place every class, so it only says which found class is which.
        found = self.unsupervised(len(shares)).classes
        brightness = shares @ (units.scale @ points) / np.maximum(shares.sum(axis=1), _TINY)
        # Rounded, so that a flat atlas gives ties.
        ranks = np.argsort(np.argsort((brightness / units.scale.sum()).round(6), kind="stable"))
        order = np.argsort(found.means.sum(axis=1))[ranks]
        return Start(replace(found, means=found.means[order], covariances=found.covariances[order]))

    def counted_centres(self) -> np.ndarray:
        """As many centres `(K, C)` as the image shows classes."""
        from mrfseg.models.count import find_classes

        _, units, _ = self._points()
        features = units.features(self.sample.bands, self.usable)
        return find_classes(features, self.usable) * units.scale + units.origin

    def unsupervised(self, k: int, hint: np.ndarray | None = None) -> Start:
        """`hint` holds centres, in the image's units, to try beside the random restarts."""
        settings, (at, units, points) = self.settings, self._points()
        hints = [] if hint is None or len(hint) != k else [units.points(hint.T).T]
        if self.grain is None or settings.start != "auto":
            sample, rng, place = WeightedSample.of(points), settings.rng, STARTS.get(settings.start)
            starts = [place(sample, k, rng)] if place else clusters.restarts(sample, k, rng) + hints
            spread = units.covariance_rule(settings.variance, points)
            found = MixtureEM(sample, settings.kind, spread, _FULL_EM, _FULL_TOLERANCE).best(starts)
            return Start(units.outward(found.classes), None, found.worst_overlap)

        features = units.features(self.sample.bands, self.usable)
        finder = clusters.Clusterer(k, settings.kind, settings.rng, hints)
        labels, overlap = finder.labels(features, self.usable, at, self.grain)
        moments = Moments.of(points, np.eye(k).take(labels.ravel()[at], axis=1))
        labels[~self.sample.mask] = -1
        return Start(self._classes(moments, units, points), labels, overlap)

    def even_split(self, k: int) -> Densities:
        """K-means alone. While a gain still blurs the histogram, EM would fit its shape instead."""
        _, units, points = self._points()
        sample = WeightedSample.of(points)
        search = MixtureEM(
            sample, self.settings.kind, units.covariance_rule("shared", points), max_iter=1
        )
        centres = clusters.restarts(sample, k, self.settings.rng)[0]
        return units.outward(search.run(centres).classes)

    def _points(self) -> tuple[np.ndarray, Standardizer, np.ndarray]:
        """The flat indices of some pixels, units that suit them, and their values in those."""
        at = spread_out(self.usable)
        units = Standardizer.of_points(values := self.sample.values(at))
        return at, units, units.points(values)

    def _classes(
        self,
        moments: Moments,
        units: Standardizer,
        points: np.ndarray,
        seeded: SeededPixels | None = None,
    ) -> Densities:
        noise = seeded.noise(units) if seeded else None
        spread = units.covariance_rule(self.settings.variance, points, noise)
        return units.outward(spread.fitted(self.settings.kind.around(moments.means), moments))


def from_values(scene: Scene, k: int, settings: Settings) -> Start:
    """For an image with no noise to fit: a narrow class at each value."""
    values = scene.values(np.flatnonzero(scene.mask))
    ranked = values[:, np.lexsort(values)]
    distinct = ranked[:, np.r_[True, np.diff(ranked, axis=1).any(axis=0)]]
    if (count := distinct.shape[1]) < k:
        raise InputError(
            f"the image has only {count} distinct value{'s' * (count > 1)}, too few for {k} classes"
        )
    units = Standardizer.of_points(distinct)
    centres = kmeans(units.points(distinct).T, k, settings.rng)
    return Start(units.outward(settings.kind.around(centres, _NOISELESS_VARIANCE)), exact=True)
