"""Uneven brightness: a first rough gain, and a scene with its gain taken out."""

from dataclasses import replace

import numpy as np

from mrfseg.io.windows import Window
from mrfseg.jobs.inputs import Scene
from mrfseg.jobs.segment.refit import Fit, refit
from mrfseg.jobs.segment.sample import Sample
from mrfseg.jobs.segment.settings import Settings
from mrfseg.jobs.segment.starts import Starter
from mrfseg.jobs.segment.tuning import NoiseTuning
from mrfseg.models.gain import Gain
from mrfseg.models.model import Model
from mrfseg.models.screening import equal_to
from mrfseg.noise import Grain

_ROUGH_ITERATIONS = 12


def rough_gain(
    sample: Sample, usable: np.ndarray, k: int, given: Model | None, settings: Settings
) -> Gain | None:
    """A gain that is good enough for `k` classes to be found in the corrected sample."""
    if not settings.bias_field:
        return None
    scene = replace(sample.scene, seeds=None, priors=None)
    model = given or Model.of(settings.class_model, Starter(scene, usable, settings).even_split(k))
    rough = replace(settings.for_fitting(), refit=not given, max_iter=_ROUGH_ITERATIONS)
    tuning = NoiseTuning(beta=rough.beta is None, weights=False)
    start = Fit(model, gain=Gain.flat(sample.grid), grain=Grain())
    return refit(scene, usable, start, rough, tuning, places=sample.places)[0].gain


def corrected_sample(sample: Sample, gain: Gain | None, constants: np.ndarray) -> Sample:
    if gain is None:
        return sample
    scene, seeded = _divided(sample.scene, gain.at(sample.places), constants), sample.seeded
    if seeded.seeds is not None:
        seeded = _divided(seeded, gain.field(), constants)
    return replace(sample, scene=scene, seeded=seeded)


def corrected(scene: Scene, fit: Fit) -> Scene:
    return _divided(scene, fit.gain.field(), fit.model.constants) if fit.gain else scene


def gain_field(fit: Fit, box: Window, grid: tuple[int, ...]) -> np.ndarray | None:
    """The gain over the whole grid, of which it was fitted to this box."""
    if fit.gain is None:
        return None
    margins = [(at.start, length - at.stop) for at, length in zip(box, grid, strict=True)]
    return np.pad(fit.gain.field(), margins, "edge")


def _divided(scene: Scene, gain: np.ndarray, constants: np.ndarray) -> Scene:
    """The bands over the gain. Padding keeps its value, so that it is still recognised."""
    gain = gain.astype(float)
    for value in constants:
        gain[equal_to(scene.bands, value)] = 1
    return replace(scene, bands=[band / gain for band in scene.bands])
