"""The recipe of Flesia et al., which `refit=False` and the methods `ml` and `pcvt` follow.

The classes come from plain EM and weigh the same, and beta is estimated with no limit.
"""

import numpy as np

from mrfseg.jobs.inputs import ClassCount, Scene
from mrfseg.jobs.segment import label as fixed
from mrfseg.jobs.segment.counting import count_classes
from mrfseg.jobs.segment.label import Labelled
from mrfseg.jobs.segment.refit import Fit, refit
from mrfseg.jobs.segment.sample import Sample
from mrfseg.jobs.segment.settings import Settings
from mrfseg.jobs.segment.shading import corrected_sample, fitted_shading
from mrfseg.jobs.segment.starts import SeededPixels, Starter, fit_to_learn_from
from mrfseg.models.discovery.judge import Hearing
from mrfseg.models.discovery.lattice import Lattice
from mrfseg.models.fitting import FittedClasses
from mrfseg.models.model import Model
from mrfseg.potts.prior import PottsPrior

_MOST_PULL = 40.0  # Equation 6 has no root for a constant labelling.


def fit(sample: Sample, k: ClassCount, given: Model | None, settings: Settings) -> Fit:
    """Classes from the seeds, or from EM on the pixels' values alone (Algorithm 1)."""
    constants = given.constants if given else np.zeros((0, len(sample.scene.bands)))
    scene, shading = sample.scene, None
    usable, count = fit_to_learn_from(scene, constants), None if k == "auto" else k
    if settings.bias_field:
        shading = fitted_shading(sample, Lattice(usable, scene.spacing), count, given)
        sample = corrected_sample(sample, shading, constants)
    if count is None:
        hearing = Hearing.of(sample.scene.bands, Lattice(usable, scene.spacing))
        count = count_classes(sample.scene, hearing)
    seeded, starter = SeededPixels.of(sample, settings.rng), Starter(sample.scene, usable, settings)
    start = starter.guided(sample, seeded, count, given) or starter.unsupervised(count)
    return Fit(given or Model.of(settings.class_model, start.classes), seeded, shading)


def label(scene: Scene, fit: Fit, settings: Settings, last: Labelled | None) -> Labelled:
    """Label from each pixel's likeliest class, with beta from the labels (Algorithms 2 to 4)."""
    if settings.beta is not None and not settings.refit:
        return fixed.label(scene, fit.model, settings)
    estimating = settings.beta is None

    def tuning(
        prior: PottsPrior, classes: FittedClasses, costs: np.ndarray, labels: np.ndarray
    ) -> None:
        nonlocal estimating
        if estimating:
            prior.beta = prior.likeliest_beta(costs, labels, classes.sites.at, _MOST_PULL)
            estimating = not settings.traits.beta_once

    return refit(scene, fit_to_learn_from(scene, fit.model.constants), fit, settings, tuning)[1]
