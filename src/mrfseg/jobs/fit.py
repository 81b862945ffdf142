"""From a scene to the model that labels it."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from mrfseg.jobs import starts
from mrfseg.jobs.inputs import Scene
from mrfseg.jobs.passes import Learning, run_pass
from mrfseg.jobs.sampling import Sample
from mrfseg.jobs.settings import Settings
from mrfseg.jobs.starts import Start, Training
from mrfseg.models import screening
from mrfseg.models.gain import Gain
from mrfseg.models.gaussian import Gaussians
from mrfseg.models.model import Model

ClassCount = int | Literal["auto"]


@dataclass(eq=False)
class Fit:
    model: Model
    training: Training | None = None
    gain: Gain | None = None
    converged: bool = True
    whiteness: float | None = None
    """None where the noise was not measured."""
    notes: list[str] = field(default_factory=list)


def usable_pixels(scene: Scene, constants: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pixels that a fit may learn from, and the stray extremes that are not among them."""
    usable = scene.mask.copy()
    for value in constants:
        usable &= ~screening.equal_to(scene.bands, value)
    if not usable.any():
        return scene.mask, usable
    strays = screening.outliers(scene.bands, usable, scene.values(screening.spread_out(usable)))
    rest = usable & ~strays
    return (rest, strays) if rest.any() else (usable, rest)


def fit_model(
    scene: Scene, sample: Sample, k: ClassCount, given: Model | None, settings: Settings
) -> Fit:
    """A start, then mean-field EM on the sample unless the published algorithm is asked for."""
    few = sample.scene
    points = few.values(screening.spread_out(few.mask))
    constants = given.constants if given else np.zeros((0, len(points)))
    if not given and not settings.as_published:
        constants = screening.constants(few.bands, few.mask, points, 2 if k == "auto" else k)
    usable, strays = usable_pixels(few, constants)
    training = Training.of(scene, few, settings.rng) if scene.seeds is not None else None

    apart: list[np.ndarray] = []
    if given:
        start = Start(Gaussians(given.means, given.covariances))
    elif training:
        start = starts.from_seeds(
            training, few.values(screening.spread_out(usable)), int(k), settings
        )
    elif scene.priors:
        start = starts.from_priors(few, usable, settings)
    elif k != "auto" and _distinct(points) < k:
        start, settings = (
            starts.from_rare_values(scene, k, settings),
            replace(settings, refit=False),
        )
    else:
        groups = [value[:, None] for value in constants]
        groups += [few.values(np.flatnonzero(strays))] if strays.any() else []
        start, apart = _found(few, usable, groups, k, settings)

    model = given or Model(*start.classes, constants=constants)
    fit = Fit(model, training, notes=_notes(few, constants, strays, apart))
    if settings.bias_field:
        fit.gain = Gain(scene.mask.shape)
    if fit.gain or not settings.as_published:
        learning = Learning(usable, training, (fit.gain, sample.places) if fit.gain else None)
        mean_field = replace(settings, method="meanfield", as_published=False)
        if settings.method != "meanfield":
            mean_field = replace(mean_field, beta=None, connectivity=1)
        done = run_pass(few, model, mean_field, learning, start.labels)
        fit.model, fit.converged, fit.whiteness = done.model, done.converged, done.whiteness
    return fit


def _distinct(points: np.ndarray) -> int:
    return len(np.unique(np.random.default_rng(0).random(len(points)) @ points))


def _found(
    sample: Scene, usable: np.ndarray, groups: list[np.ndarray], k: ClassCount, settings: Settings
) -> tuple[Start, list[np.ndarray]]:
    """Unsupervised classes. What was set aside becomes a class if the rest holds too few."""
    centres, apart = None, []
    if k == "auto" or (groups and k > 1):
        centres = starts.class_centres(sample, usable)
        if k == "auto":  # Padding is not a class, unless there would be just one without it.
            missing = max(2 - len(centres), 0)
        else:
            missing = k - len(centres)
        if missing > 0:
            apart = starts.standing_apart(sample, usable, centres, groups)[:missing]
        if k == "auto":
            k = len(centres) + len(apart)
    start = starts.unsupervised(sample, usable, int(k) - len(apart), settings, centres)
    means, covariances = start.classes
    for group in apart:
        # Padding gets a narrow class, so that it takes no other pixels.
        narrow = covariances.mean(axis=0) * (1e-4 if group.shape[1] == 1 else 1)
        means = np.r_[means, group.mean(axis=1)[None]]
        covariances = np.r_[covariances, (narrow + np.diag(group.var(axis=1)))[None]]
    return Start(Gaussians(means, covariances), start.labels), apart


def _notes(
    sample: Scene, constants: np.ndarray, strays: np.ndarray, apart: list[np.ndarray]
) -> list[str]:
    notes = []
    for value in constants:
        share = (screening.equal_to(sample.bands, value) & sample.mask).sum() / sample.mask.sum()
        own = any(np.array_equal(group[:, 0], value) for group in apart)
        shown = ", ".join(f"{level:g}" for level in value[:4]) + (", ..." if len(value) > 4 else "")
        notes.append(
            f"The constant value {shown} ({share:.1%} of pixels) was left out of the fit, and "
            + ("is a class of its own." if own else "takes the nearest class.")
        )
    if strays.any():
        share = strays.sum() / sample.mask.sum()
        notes.append(f"Extreme values ({share:.2%} of pixels) had no pull on the other classes.")
    return notes
