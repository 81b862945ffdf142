"""Classes of one centre and covariance each, fitted by mean-field EM.

Seeds, an atlas, a model of such classes, and the options `class_model`, `variance` and `start` all
come this way.
"""

from dataclasses import replace

import numpy as np

from mrfseg.jobs.inputs import Scene
from mrfseg.jobs.segment.label import Labelled
from mrfseg.jobs.segment.refit import Fit, refit
from mrfseg.jobs.segment.sample import Sample
from mrfseg.jobs.segment.settings import Settings
from mrfseg.jobs.segment.starts import SeededPixels, Starter, fit_to_learn_from
from mrfseg.jobs.segment.tuning import NoiseTuning
from mrfseg.models.discovery.lattice import Lattice
from mrfseg.models.discovery.padding import constants
from mrfseg.models.model import Model
from mrfseg.noise import Grain, measure_grain


def fit(
    sample: Sample,
    lattice: Lattice,
    k: int,
    given: Model | None,
    settings: Settings,
    labels: np.ndarray | None,
) -> Fit:
    """Start from the guidance, or from any flat `labels` of the sample, and run the loop."""
    scene = sample.scene
    flat = given.constants if given else constants(scene.bands, lattice)
    flat = np.reshape(flat, (-1, len(scene.bands)))
    usable = fit_to_learn_from(scene, flat)
    grain, seeded = measure_grain(scene.bands, usable), SeededPixels.of(sample, settings.rng)
    starter = Starter(scene, usable, settings)
    if labels is None:
        start = starter.guided(sample, seeded, k, given) or starter.unsupervised(k)
    else:
        labels = np.where(scene.mask, labels.reshape(scene.mask.shape), np.int32(-1))
        start = starter.from_labels(labels, k)
    model = given or Model.of(settings.class_model, start.classes, constants=flat)
    # The classes are fitted under the beta that suits the image. Under a weaker one that was asked
    # for, they would drift towards those of a plain mixture.
    fitting = replace(settings.for_fitting(), beta=None, refit=settings.refit and not start.exact)
    first = Fit(model, seeded, grain=grain)
    found, _ = refit(scene, usable, first, fitting, _tuning(scene, fitting), labels)
    return replace(found, variance=_noise_in_words(found.whiteness, grain))


def relabel(scene: Scene, fit: Fit, settings: Settings, labels: np.ndarray) -> Labelled:
    """Go on from these labels by the method of the settings, and keep refitting."""
    usable = fit_to_learn_from(scene, fit.model.constants)
    return refit(scene, usable, fit, settings, _tuning(scene, settings), labels)[1]


def _tuning(scene: Scene, settings: Settings) -> NoiseTuning:
    seeded = scene.seeds is not None
    weights = settings.refit and not (seeded or scene.priors)
    return NoiseTuning(beta=settings.beta is None, weights=weights, seeded=seeded)


def _noise_in_words(whiteness: float, grain: Grain) -> str:
    if whiteness == 1:
        scale = "" if grain.lag == 1 else f" at {grain.lag} pixels"
        return f"per class, as the noise is white{scale}"
    return f"{'partly' if whiteness else 'nearly'} shared, as the noise is correlated"
