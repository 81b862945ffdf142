"""The default recipe: classes and beta are fitted to a sample, within limits set by its noise."""

from dataclasses import replace

import numpy as np

from mrfseg.jobs.inputs import ClassCount, Scene
from mrfseg.jobs.segment import label as fixed
from mrfseg.jobs.segment.aside import SetAside
from mrfseg.jobs.segment.label import Labelled
from mrfseg.jobs.segment.refit import Fit, refit
from mrfseg.jobs.segment.sample import Sample
from mrfseg.jobs.segment.settings import USUAL_CLASSES, Settings
from mrfseg.jobs.segment.shading import corrected_sample, rough_gain
from mrfseg.jobs.segment.starts import SeededPixels, Starter
from mrfseg.jobs.segment.tuning import NoiseTuning
from mrfseg.models import screening
from mrfseg.models.model import Model
from mrfseg.noise import Grain, measure_grain
from mrfseg.sampling import spread_out


def fit(sample: Sample, k: ClassCount, given: Model | None, settings: Settings) -> Fit:
    """Set padding aside, measure the noise, find first classes, and improve them by EM."""
    raw = sample.scene
    constants = given.constants if given else _constants(raw, k)
    aside = SetAside.of(raw, constants)
    gain = rough_gain(sample, aside.usable, USUAL_CLASSES if k == "auto" else k, given, settings)
    flat = corrected_sample(sample, gain, constants)
    grain = measure_grain(flat.scene.bands, aside.usable)

    seeded = SeededPixels.of(flat, settings.rng)
    starter = Starter(flat.scene, aside.usable, settings, grain)
    start = starter.guided(flat, seeded, k, given) or aside.start(starter, k)
    model = given or Model.of(settings.class_model, start.classes, constants=constants)
    first = Fit(model, seeded, gain, grain, notes=aside.notes(flat.scene, start))

    fitting = replace(settings.for_fitting(), refit=settings.refit and not start.exact)
    places = sample.places if gain else None
    found, _ = refit(raw, aside.usable, first, fitting, _tuning(raw, fitting), start.labels, places)
    return replace(found, variance=_variance_in_words(found.whiteness, grain))


def label(scene: Scene, fit: Fit, settings: Settings, last: Labelled | None) -> Labelled:
    """Label the whole scene by mean field. Other methods go on from there, and keep refitting."""
    if settings.estimates_nothing:
        return fixed.label(scene, fit.model, settings)
    by_mean_field = replace(settings.for_fitting(), beta=fit.model.beta)
    start = last.start_for(scene, fit.model) if last else None
    labelled = fixed.label(scene, fit.model, by_mean_field, start)
    if settings.method == by_mean_field.method:
        return labelled
    labels = labelled.labels.astype(np.int32)
    del labelled  # So that two solvers never stand side by side.
    if settings.beta is not None and not settings.refit:
        return fixed.label(scene, fit.model, settings, labels)
    usable = SetAside.of(scene, fit.model.constants).usable
    return refit(scene, usable, fit, settings, _tuning(scene, settings), labels)[1]


def _constants(scene: Scene, k: ClassCount) -> np.ndarray:
    points = scene.values(spread_out(scene.mask))
    return screening.constants(scene.bands, scene.mask, points, 2 if k == "auto" else k)


def _tuning(scene: Scene, settings: Settings) -> NoiseTuning:
    guided = scene.priors or scene.seeds is not None
    return NoiseTuning(beta=settings.beta is None, weights=settings.refit and not guided)


def _variance_in_words(whiteness: float, grain: Grain) -> str:
    if whiteness == 1:
        scale = "" if grain.lag == 1 else f" at {grain.lag} pixels"
        return f"per class, as the noise is white{scale}"
    return f"{'partly' if whiteness else 'nearly'} shared, as the noise is correlated"
