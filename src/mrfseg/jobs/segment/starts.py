"""The classes that the loop starts from: found in the image, or taught by seeds or an atlas."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mrfseg.errors import InputError
from mrfseg.jobs.inputs import Scene
from mrfseg.jobs.segment.settings import Settings
from mrfseg.models import clusters
from mrfseg.models.densities import Densities
from mrfseg.models.frame import Frame
from mrfseg.models.grain import Grain
from mrfseg.models.kmeans import kmeans
from mrfseg.models.mixture import STARTS, Cloud, Search
from mrfseg.models.moments import Moments
from mrfseg.models.sites import Sites, spread_out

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


class Training(NamedTuple):
    """Seeded pixels `(C, n)`, the index of each one's class, and neighbours' differences."""

    values: np.ndarray
    members: np.ndarray
    steps: np.ndarray

    @classmethod
    def of(cls, scene: Scene, sample: Scene, rng: np.random.Generator) -> "Training":
        assert scene.seeds is not None
        marked = np.flatnonzero(np.logical_and(scene.seeds, scene.mask))
        members = scene.seeds.ravel()[marked].astype(np.intp) - 1
        each = [spread_out(members == k, _SEEDS_PER_CLASS) for k in np.unique(members)]
        kept, sites = np.concatenate(each), Sites(sample.mask, rng, _NOISE_SITES)
        steps = sample.values(sites.along(1)) - sample.values(sites.at)
        return cls(scene.values(marked[kept]), members[kept], steps)

    def moments(self, frame: Frame, n_classes: int) -> Moments:
        return Moments.of(frame.points(self.values), np.eye(n_classes)[:, self.members])

    def noise(self, frame: Frame) -> np.ndarray:
        """The covariance of the noise, from the steps that are least likely to cross a border."""
        steps = self.steps / frame.scale[:, None]
        lengths = np.square(steps).sum(axis=0)
        calm = steps[:, lengths <= np.quantile(lengths, _CALM_SHARE)]
        return calm @ calm.T / (2 * calm.shape[1])


@dataclass(frozen=True, eq=False)
class Starter:
    """The ways to a start, from the usable pixels of a sample."""

    sample: Scene
    usable: np.ndarray
    settings: Settings
    grain: Grain

    def from_seeds(self, training: Training, k: int) -> Start:
        _, frame, points = self._points()
        return Start(self._classes(training.moments(frame, k), frame, points, training))

    def from_priors(self, priors: list[np.ndarray]) -> Start:
        at, frame, points = self._points()
        shares = np.fmax(replace(self.sample, bands=priors).values(at), 0)
        shares /= np.maximum(shares.sum(axis=0), _TINY)
        if len(np.unique(shares.argmax(axis=0))) == len(shares):
            return Start(self._classes(Moments.of(points, shares**2), frame, points))
        # The atlas alone does not place every class, so it only says which found class is which.
        found = self.unsupervised(len(shares)).classes
        brightness = shares @ (frame.scale @ points) / np.maximum(shares.sum(axis=1), _TINY)
        # Rounded, so that a flat atlas gives ties.
        ranks = np.argsort(np.argsort((brightness / frame.scale.sum()).round(6), kind="stable"))
        order = np.argsort(found.means.sum(axis=1))[ranks]
        return Start(replace(found, means=found.means[order], covariances=found.covariances[order]))

    def counted_centres(self) -> np.ndarray:
        """As many centres `(K, C)` as the image shows classes."""
        from mrfseg.models.count import find_classes

        _, frame, _ = self._points()
        features = frame.features(self.sample.bands, self.usable)
        return find_classes(features, self.usable) * frame.scale + frame.origin

    def unsupervised(self, k: int, hint: np.ndarray | None = None) -> Start:
        """`hint` holds centres, in the image's units, to try beside the random restarts."""
        settings, (at, frame, points) = self.settings, self._points()
        hints = [] if hint is None or len(hint) != k else [frame.points(hint.T).T]
        if settings.as_published or settings.start != "auto":
            cloud, rng, place = Cloud.of(points), settings.rng, STARTS.get(settings.start)
            starts = [place(cloud, k, rng)] if place else clusters.restarts(cloud, k, rng) + hints
            spread = frame.spread(settings.variance, points)
            found = Search(cloud, settings.kind, spread, _FULL_EM, _FULL_TOLERANCE).best(starts)
            return Start(frame.outward(found.classes), None, found.worst_overlap)

        features = frame.features(self.sample.bands, self.usable)
        finder = clusters.Finder(k, settings.kind, settings.rng, hints)
        labels, overlap = finder.labels(features, self.usable, at, self.grain)
        moments = Moments.of(points, np.eye(k).take(labels.ravel()[at], axis=1))
        labels[~self.sample.mask] = -1
        return Start(self._classes(moments, frame, points), labels, overlap)

    def even_split(self, k: int) -> Start:
        """K-means alone. While a gain still blurs the histogram, EM would fit its shape instead."""
        _, frame, points = self._points()
        cloud = Cloud.of(points)
        search = Search(cloud, self.settings.kind, frame.spread("shared", points), max_iter=1)
        centres = clusters.restarts(cloud, k, self.settings.rng)[0]
        return Start(frame.outward(search.run(centres).classes))

    def _points(self) -> tuple[np.ndarray, Frame, np.ndarray]:
        """The flat indices of some pixels, units that suit them, and their values in those."""
        at = spread_out(self.usable)
        frame = Frame.of_points(values := self.sample.values(at))
        return at, frame, frame.points(values)

    def _classes(
        self, moments: Moments, frame: Frame, points: np.ndarray, training: Training | None = None
    ) -> Densities:
        noise = training.noise(frame) if training else None
        spread = frame.spread(self.settings.variance, points, noise)
        return frame.outward(spread.fitted(self.settings.kind.around(moments.means), moments))


def from_values(scene: Scene, k: int, settings: Settings) -> Start:
    """For an image with no noise to fit: a narrow class at each value."""
    values = scene.values(np.flatnonzero(scene.mask))
    ranked = values[:, np.lexsort(values)]
    distinct = ranked[:, np.r_[True, np.diff(ranked, axis=1).any(axis=0)]]
    if (count := distinct.shape[1]) < k:
        raise InputError(
            f"the image has only {count} distinct value{'s' * (count > 1)}, too few for {k} classes"
        )
    frame = Frame.of_points(distinct)
    centres = kmeans(frame.points(distinct).T, k, settings.rng)
    return Start(frame.outward(settings.kind.around(centres, _NOISELESS_VARIANCE)))
