"""Uneven brightness: fitting it to a sample, and taking it out of a scene."""

from dataclasses import replace

import numpy as np

from mrfseg.io.windows import Window
from mrfseg.jobs.inputs import Scene
from mrfseg.jobs.segment.guidance import Bands
from mrfseg.jobs.segment.refit import Fit
from mrfseg.jobs.segment.sample import Sample
from mrfseg.models.discovery.judge import MOST_JUDGED, Hearing
from mrfseg.models.discovery.lattice import Lattice, spread_evenly
from mrfseg.models.model import Model
from mrfseg.models.screening import equal_to
from mrfseg.models.shading import Shading
from mrfseg.sampling import values_at

_SITES = 1 << 14
_STEP = 4  # Pixels between the two ends of a pair.
_ROUNDS = 2
_GREATEST_SCALE = 4.0


def fitted_shading(sample: Sample, lattice: Lattice, k: int | None, given: Model | None) -> Shading:
    """The judge chooses between no shading and two first guesses, and its classes refine it."""
    bands, places = sample.scene.bands, sample.places.reshape(len(sample.grid), -1)
    at = lattice.at[spread_evenly(len(lattice.at), _SITES)]

    def local_means(at: np.ndarray) -> np.ndarray:
        around = [values_at(bands, each) for each in lattice.beside(at)]
        return (values_at(bands, at) + np.median(around, axis=0)) / 2

    def classes_under(shading: Shading) -> tuple[float, np.ndarray | None, Shading]:
        signal = shading.removed(bands, shading.field()[tuple(sample.places)])
        hearing = Hearing.of(signal, lattice, k)
        if not (verdict := hearing.verdict(min(k or hearing.count(), MOST_JUDGED))):
            return -np.inf, None, shading
        labels = verdict.labels()[lattice.at]
        each = [lattice.at[labels == label] for label in range(len(verdict.dices))]
        few = [values_at(signal, at[spread_evenly(len(at), _SITES)]) for at in each if len(at)]
        return verdict.dices.mean(), np.array([np.median(v, axis=1) for v in few]), shading

    flat, values = Shading.flat(sample.grid, len(bands)), local_means(at)
    partners = lattice.beside(at, _STEP)
    partners = partners[np.arange(len(at)) % len(partners), np.arange(len(at))]
    pairs = (
        np.array([places[:, at], places[:, partners]]),
        np.array([values, local_means(partners)]),
    )
    own = values_at(bands, at)
    count, few = min(k or 3, MOST_JUDGED), np.s_[:, ::3]
    slices = own[
        :, own.sum(axis=0).argsort()[((np.arange(count) + 0.5) / count * len(at)).astype(int)]
    ]
    rough = flat.refitted(places[:, at][few], own[few], values[few], slices.T, rough=True)
    guesses = map(classes_under, (flat, flat.from_steps(*pairs), rough))
    _, means, shading = max(guesses, key=lambda guess: guess[0])
    for done in range(_ROUNDS):
        means = classes_under(shading)[1] if done else means
        if means is not None and np.ptp(means, axis=0).all():
            shading = shading.refitted(places[:, at], own, values, means)
    if given:
        field = shading.coefficients @ shading.basis(places[:, at[::8]])
        signal = shading.removed(list(values_at(bands, at[::8])), field)
        shading = replace(shading, scale=_likeliest_scale(np.array(signal), given))
    return shading


def _likeliest_scale(values: np.ndarray, model: Model) -> float:
    """What values `(C, n)` are to be divided by, to match a model of another scan."""
    scale = 1.0
    for reach in (_GREATEST_SCALE, 1.1, 1.01):
        scales = scale * np.geomspace(1 / reach, reach, 41)
        tried = values[:, None] / scales[:, None]
        costs = model.costs(list(tried), np.ones(tried.shape[1:], bool)).min(axis=0)
        scale = scales[np.argmin(np.mean(costs, axis=1) + len(values) * np.log(scales))]
    return float(scale)


def corrected_sample(sample: Sample, shading: Shading | None, kept: np.ndarray) -> Sample:
    if shading is None:
        return sample
    field, seeded = shading.field(), sample.seeded
    scene = _without(sample.scene, shading, field[tuple(sample.places)], kept)
    if seeded.seeds is not None:
        seeded = _without(seeded, shading, field, kept)
    return replace(sample, scene=scene, seeded=seeded)


def corrected(scene: Scene, fit: Fit) -> Scene:
    if fit.shading is None:
        return scene
    kept = np.concatenate([fit.model.constants, fit.model.padding])
    return _without(scene, fit.shading, fit.shading.field(), kept)


def gain_field(fit: Fit, box: Window, grid: tuple[int, ...]) -> np.ndarray | None:
    """The gain over the whole grid, of which it was fitted to this box."""
    return fit.shading.gain(_field(fit.shading, box, grid)) if fit.shading else None


def offset_field(fit: Fit, box: Window, grid: tuple[int, ...], bands: Bands) -> np.ndarray | None:
    """Likewise what is added to each band, `(C, *grid)`; None if the shading is a plain gain."""
    if (shading := fit.shading) is None or not shading.offset_rates.any():
        return None
    # The bands that were left out follow from those in use.
    centred = bands.points - bands.points.mean(axis=1, keepdims=True)
    slopes = np.linalg.lstsq(centred[bands.used].T, centred.T)[0]
    rates = shading.scale * shading.offset_rates @ slopes
    return np.multiply.outer(rates.astype("f"), _field(shading, box, grid))


def _field(shading: Shading, box: Window, grid: tuple[int, ...]) -> np.ndarray:
    margins = [(at.start, length - at.stop) for at, length in zip(box, grid, strict=True)]
    return np.pad(shading.field(), margins, "edge")


def _without(scene: Scene, shading: Shading, field: np.ndarray, kept: np.ndarray) -> Scene:
    """Pixels of the `kept` values `(n, C)` stay as they are, so that they are still recognised."""
    bands = shading.removed(scene.bands, field)
    for value in kept:
        constant = equal_to(scene.bands, value)
        for band, level in zip(bands, value, strict=True):
            band[constant] = level
    return replace(scene, bands=bands)
