"""The classes that the loop starts from: found in the image, or taught by seeds or an atlas."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mrfseg.errors import InputError
from mrfseg.jobs.inputs import Scene
from mrfseg.jobs.segment.sample import Sample
from mrfseg.jobs.segment.settings import Settings
from mrfseg.models import screening
from mrfseg.models.densities import Densities
from mrfseg.models.kmeans import kmeans
from mrfseg.models.mixture import STARTS, MixtureEM, WeightedSample, restarts
from mrfseg.models.model import Model
from mrfseg.models.moments import Moments
from mrfseg.models.standardizer import Standardizer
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
    exact: bool = False
    """The image has no noise to fit, so the classes are final."""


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

    def guided(
        self, sample: Sample, seeded: SeededPixels | None, k: int, given: Model | None
    ) -> Start | None:
        """The start that a model, seeds, an atlas or a lack of noise dictates, if there is one."""
        if given:
            return Start(given.densities())
        if seeded:
            return self.from_seeds(seeded, k)
        if self.sample.priors:
            return self.from_priors(self.sample.priors)
        if not has_few_values(self.sample, k):
            return None
        # The sample may have missed a rare value.
        missed = has_few_values(self.sample, k - 1)
        return from_values(sample.seeded if missed else self.sample, k, self.settings)

    def from_labels(self, labels: np.ndarray, k: int) -> Start:
        """A class with no usable pixel, as a constant one has, is placed by all of its pixels."""
        _, units, points = self._points()
        own = [labels == label for label in range(k)]
        each = [spread_out(at & self.usable if (at & self.usable).any() else at) for at in own]
        members = np.eye(k).repeat([len(at) for at in each], axis=1)
        values = units.points(self.sample.values(np.concatenate(each)))
        return Start(self._classes(Moments.of(values, members), units, points))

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

    def unsupervised(self, k: int) -> Start:
        """By EM on the values alone, from the settings' start or from several by k-means."""
        settings, (_, units, points) = self.settings, self._points()
        sample, rng, place = WeightedSample.of(points), settings.rng, STARTS.get(settings.start)
        starts = [place(sample, k, rng)] if place else restarts(sample, k, rng)
        spread = units.covariance_rule(settings.variance, points)
        found = MixtureEM(sample, settings.kind, spread, _FULL_EM, _FULL_TOLERANCE).best(starts)
        return Start(units.outward(found.classes))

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


def fit_to_learn_from(scene: Scene, constants: np.ndarray) -> np.ndarray:
    """The pixels that are neither these constants nor stray extremes, unless that leaves none."""
    usable = scene.mask.copy()
    for value in constants:
        usable &= ~screening.equal_to(scene.bands, value)
    if not usable.any():
        return scene.mask
    rest = usable & ~screening.outliers(scene.bands, usable, scene.values(spread_out(usable)))
    return rest if rest.any() else usable


def has_few_values(scene: Scene, most: int) -> bool:
    """Whether the scene shows no more than this many distinct values."""
    for count in (256, None):  # A few pixels nearly always settle it.
        points = scene.values(spread_out(scene.mask, count or scene.mask.size))
        # A random projection keeps different points apart.
        if len(np.unique(np.random.default_rng(0).random(len(points)) @ points)) > most:
            return False
    return True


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
