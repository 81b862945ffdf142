"""From a scene to the model that labels it."""

from dataclasses import dataclass, field, replace

import numpy as np

from mrfseg.jobs.inputs import USUAL_CLASSES, ClassCount, Scene
from mrfseg.jobs.sampling import Sample
from mrfseg.jobs.segment.aside import SetAside
from mrfseg.jobs.segment.passes import Learning, run_pass
from mrfseg.jobs.segment.settings import Settings
from mrfseg.jobs.segment.starts import Start, Starter, Training, from_values
from mrfseg.models import screening
from mrfseg.models.gain import Gain
from mrfseg.models.grain import Grain, measure_grain
from mrfseg.models.model import Model
from mrfseg.models.sites import spread_out

_GAIN_ITERATIONS = 12


@dataclass(eq=False)
class Fit:
    model: Model
    training: Training | None = None
    gain: Gain | None = None
    grain: Grain = field(default_factory=Grain)
    notes: list[str] = field(default_factory=list)
    converged: bool = True
    whiteness: float | None = None
    """None where the noise was not measured."""


def fit_model(
    scene: Scene, sample: Sample, k: ClassCount, given: Model | None, settings: Settings
) -> Fit:
    """A start, then mean-field EM on the sample unless the published algorithm is asked for."""
    few, fitting = sample.scene, settings.for_fitting()
    points = few.values(spread_out(few.mask))
    constants = given.constants if given else np.zeros((0, len(points)))
    if not given and not settings.as_published:
        constants = screening.constants(few.bands, few.mask, points, 2 if k == "auto" else k)
    aside = SetAside.of(few, constants)

    gain = None
    if settings.bias_field:
        gain = Gain(scene.mask.shape)
        _fit_roughly(gain, sample, aside.usable, k, given, settings)
        few = corrected(few, gain.at(sample.places), constants)
        scene = corrected(scene, gain.field(), constants) if scene.seeds is not None else scene

    grain = Grain() if settings.as_published else measure_grain(few.bands, aside.usable)
    starter = Starter(few, aside.usable, settings, grain)
    training = Training.of(scene, few, settings.rng) if scene.seeds is not None else None
    if given:
        start = Start(given.densities())
    elif training:
        start = starter.from_seeds(training, int(k))
    elif few.priors:
        start = starter.from_priors(few.priors)
    elif k != "auto" and (distinct := _distinct(points)) <= k:
        # The sample may have missed a rare value.
        start = from_values(scene if distinct < k else few, k, settings)
        fitting = replace(fitting, refit=False)
    else:
        start = aside.start(starter, k)

    model = given or Model.of(settings.class_model, start.classes, constants=constants)
    fit = Fit(model, training, gain, grain, aside.notes(few))
    if settings.as_published:
        return fit
    learning = Learning(aside.usable, training, gain, sample, grain=grain)
    done = run_pass(sample.scene, model, fitting, learning, start.labels)
    return replace(fit, model=done.model, converged=done.converged, whiteness=done.whiteness)


def corrected(scene: Scene, gain: np.ndarray, constants: np.ndarray) -> Scene:
    """The bands divided by the gain. Padding keeps its value, so that it is still recognised."""
    gain = gain.astype(float)
    for value in constants:
        gain[screening.equal_to(scene.bands, value)] = 1
    return replace(scene, bands=[band / gain for band in scene.bands])


def _fit_roughly(
    gain: Gain,
    sample: Sample,
    usable: np.ndarray,
    k: ClassCount,
    given: Model | None,
    settings: Settings,
) -> None:
    """Well enough for the classes to be found in the corrected image."""
    model = given
    if model is None:
        starter = Starter(sample.scene, usable, settings, Grain())
        start = starter.even_split(USUAL_CLASSES if k == "auto" else k)
        model = Model.of(settings.class_model, start.classes)
    rough = replace(settings.for_fitting(), refit=not given, max_iter=_GAIN_ITERATIONS)
    learning = Learning(usable, gain=gain, sample=sample, weights=False)
    run_pass(replace(sample.scene, seeds=None, priors=None), model, rough, learning)


def _distinct(points: np.ndarray) -> int:
    """How many of the points `(C, n)` differ: a random projection keeps them apart."""
    return len(np.unique(np.random.default_rng(0).random(len(points)) @ points))
