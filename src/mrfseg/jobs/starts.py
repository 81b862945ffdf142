"""The classes that the loop starts from: found in the image, or taught by seeds or an atlas."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mrfseg.errors import InputError
from mrfseg.grid import local_mean
from mrfseg.jobs.inputs import Scene
from mrfseg.jobs.settings import Settings
from mrfseg.labelling import cheapest
from mrfseg.models import mixture, screening
from mrfseg.models.densities import Densities
from mrfseg.models.fitting import Sites
from mrfseg.models.frame import Frame
from mrfseg.models.kmeans import kmeans, squared_distances
from mrfseg.models.mixture import Cloud, Search
from mrfseg.models.moments import Moments
from mrfseg.models.variances import Spread

_RESTARTS = 4
_QUICK_EM, _FULL_EM = 15, 300
_CLEAR_OVERLAP = 0.15
_SMOOTHING_PASSES = 4
_WHITE_STEP_RATIO = 0.85
_TAIL = 0.003
_MAIN_AXES = 4
_SEEDS_PER_CLASS = 1 << 15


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
        each = [screening.spread_out(members == k, _SEEDS_PER_CLASS) for k in np.unique(members)]
        kept, sites = np.concatenate(each), Sites.among(sample.mask, rng)
        steps = sample.values(sites.after[::4]) - sample.values(sites.at[::4])
        return cls(scene.values(marked[kept]), members[kept], steps)

    def moments(self, frame: Frame, n_classes: int) -> Moments:
        return Moments.of(frame.points(self.values), np.eye(n_classes)[:, self.members])

    def noise(self, frame: Frame) -> np.ndarray:
        """The covariance of the noise, from the steps that are least likely to cross a border."""
        steps = self.steps / frame.scale[:, None]
        lengths = np.square(steps).sum(axis=0)
        calm = steps[:, lengths <= np.quantile(lengths, 0.95)]
        return calm @ calm.T / (2 * calm.shape[1])


def from_seeds(
    training: Training, sample: Scene, usable: np.ndarray, k: int, settings: Settings
) -> Start:
    points = sample.values(screening.spread_out(usable))
    frame = Frame.of_points(points)
    spread = frame.spread(settings.variance, frame.points(points), training.noise(frame))
    return Start(_of_moments(training.moments(frame, k), frame, spread, settings.kind))


def from_priors(sample: Scene, usable: np.ndarray, settings: Settings) -> Start:
    assert sample.priors
    at = screening.spread_out(usable)
    points = sample.values(at)
    shares = np.fmax(replace(sample, bands=sample.priors).values(at), 0)
    shares /= np.maximum(shares.sum(axis=0), 1e-300)
    if len(np.unique(shares.argmax(axis=0))) < len(shares):
        # The atlas alone does not place every class, so it only says which found class is which.
        found = unsupervised(sample, usable, len(shares), settings).classes
        brightness = (shares @ points.sum(axis=0)) / np.maximum(shares.sum(axis=1), 1e-300)
        ranks = np.argsort(np.argsort(brightness.astype(np.float32), kind="stable"))
        order = np.argsort(found.means.sum(axis=1))[ranks]
        return Start(replace(found, means=found.means[order], covariances=found.covariances[order]))
    frame = Frame.of_points(points)
    spread = frame.spread(settings.variance, frame.points(points))
    moments = Moments.of(frame.points(points), shares**2)
    return Start(_of_moments(moments, frame, spread, settings.kind))


def class_centres(sample: Scene, usable: np.ndarray) -> np.ndarray:
    """As many centres `(K, C)` as the image shows classes."""
    from mrfseg.jobs.count import find_classes

    frame = Frame.of_points(sample.values(screening.spread_out(usable)))
    return find_classes(frame.features(sample.bands, usable), usable) * frame.scale + frame.origin


def unsupervised(
    sample: Scene, usable: np.ndarray, k: int, settings: Settings, hint: np.ndarray | None = None
) -> Start:
    """`hint` holds centres, in the image's units, to try beside the random restarts."""
    at = screening.spread_out(usable, 1 << 16)
    values = sample.values(at)
    frame, rng = Frame.of_points(values), settings.rng
    points = frame.points(values)
    spread = frame.spread(settings.variance, points)
    hints = [] if hint is None or len(hint) != k else [frame.points(hint.T).T]
    if settings.as_published or settings.start != "auto":
        cloud = Cloud.of(points)
        place = mixture.STARTS.get(settings.start)
        starts = [place(cloud, k, rng)] if place else [*_restarts(cloud, k, rng), *hints]
        found = Search(cloud, settings.kind, spread, _FULL_EM).best(starts)
        return Start(frame.outward(found.classes), None, found.worst_overlap)

    features = frame.features(sample.bands, usable)
    if len(features) > _MAIN_AXES:
        axes = np.linalg.eigh(points @ points.T)[1][:, -_MAIN_AXES:].astype(np.float32)
        features, hints = np.tensordot(axes, features, (0, 0)), [each @ axes for each in hints]
    labels, overlap = _clusters(features, at, k, hints, settings)
    # Classes that noise runs together may come apart in local means.
    if overlap > _CLEAR_OVERLAP and _smoothing_helps(features, usable, rng):
        smoothed = local_mean(features, usable, _SMOOTHING_PASSES)
        labels, overlap = _clusters(smoothed, at, k, hints, settings)
    moments = Moments.of(points, np.eye(k)[:, labels.ravel()[at]])
    classes = _of_moments(moments, frame, spread, settings.kind)
    return Start(classes, np.where(sample.mask, labels, -1).astype(np.int32), overlap)


def even_split(sample: Scene, usable: np.ndarray, k: int, settings: Settings) -> Start:
    """K-means alone. While a gain still blurs the histogram, EM would fit its shape instead."""
    values = sample.values(screening.spread_out(usable))
    frame = Frame.of_points(values)
    points = frame.points(values)
    cloud = Cloud.of(points)
    centres = _restarts(cloud, k, settings.rng)[0]
    found = Search(cloud, settings.kind, frame.spread("shared", points), 1).run(centres)
    return Start(frame.outward(found.classes))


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
    return Start(frame.outward(settings.kind.around(centres, 1e-6)))


def _of_moments(moments: Moments, frame: Frame, spread: Spread, kind: type[Densities]) -> Densities:
    return frame.outward(spread.fitted(kind.around(moments.means), moments))


def _restarts(cloud: Cloud, k: int, rng: np.random.Generator) -> list[np.ndarray]:
    """K-means centres, the tightest first."""
    return sorted(
        (mixture.from_kmeans(cloud, k, rng) for _ in range(_RESTARTS)),
        key=lambda centres: squared_distances(cloud.points.T, centres).min(axis=0) @ cloud.weights,
    )


def _with_a_tail(cloud: Cloud, k: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Starts with one centre far out at either end, since k-means passes over a tiny class."""
    if k < 3:
        return []
    rest, brightness = mixture.from_kmeans(cloud, k - 1, rng), cloud.points.sum(axis=0)
    return [np.r_[rest, [cloud.beyond(sign * brightness, _TAIL)]] for sign in (-1, 1)]


def _clusters(
    features: np.ndarray, at: np.ndarray, k: int, hints: list[np.ndarray], settings: Settings
) -> tuple[np.ndarray, float]:
    """Labels from a mixture with one covariance, and how far its classes overlap."""
    points = features.reshape(len(features), -1)[:, at]
    cloud, unit = Cloud.of(points), Frame(np.zeros(len(points)), np.ones(len(points)))
    search, rng = (
        Search(cloud, settings.kind, unit.spread("shared", points), _QUICK_EM),
        settings.rng,
    )
    starts = [*_restarts(cloud, k, rng), *_with_a_tail(cloud, k, rng), *hints]
    found = search.rearranged(search.best(starts))
    costs = found.classes.costs(features)
    costs -= np.log(found.proportions).reshape(-1, *[1] * (features.ndim - 1))
    return cheapest(costs), found.worst_overlap


def _smoothing_helps(features: np.ndarray, usable: np.ndarray, rng: np.random.Generator) -> bool:
    """Whether neighbours are more alike than chance would make them, and the noise is white.

    Under correlated noise, local means would remove little noise and add many mixed pixels.
    """
    sites, pixels = Sites.among(usable, rng), features.reshape(len(features), -1)
    inner = (sites.after != sites.at) & (sites.before != sites.at)
    if not inner.any():
        return False
    here, before, after = (pixels[:, places[inner]] for places in sites)
    patchy = (here * after).sum() > 3 * np.sqrt(np.square(here * after).sum())
    near, far = (np.sort(np.abs(after - other).sum(axis=0)) for other in (here, before))
    calm = slice(len(near) * 9 // 10)  # The largest steps cross borders.
    return bool(patchy and near[calm].sum() > _WHITE_STEP_RATIO * far[calm].sum())
