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
from mrfseg.models.model import Model

ClassCount = int | Literal["auto"]

_GAIN_ITERATIONS = 12
_FORCED_OVERLAP = 0.22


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
    mean_field = settings.for_fitting()

    gain = None
    if settings.bias_field:
        gain = Gain(scene.mask.shape)
        first = given or Model.of(
            settings.class_model,
            starts.even_split(few, usable, 3 if k == "auto" else k, settings).classes,
        )
        learning = Learning(usable, gain=(gain, sample.places), weights=False)
        rough = replace(mean_field, refit=not given, max_iter=_GAIN_ITERATIONS)
        run_pass(replace(few, seeds=None, priors=None), first, rough, learning)
        few = corrected(few, gain.at(sample.places), constants)
        scene = corrected(scene, gain.field(), constants) if scene.seeds is not None else scene

    training = Training.of(scene, few, settings.rng) if scene.seeds is not None else None
    apart: list[np.ndarray] = []
    if given:
        start = Start(given.densities())
    elif training:
        start = starts.from_seeds(training, few, usable, int(k), settings)
    elif scene.priors:
        start = starts.from_priors(few, usable, settings)
    elif k != "auto" and (distinct := _distinct(points)) <= k:
        start, mean_field = (
            starts.from_values(scene if distinct < k else few, k, settings),
            replace(mean_field, refit=False),
        )
    else:
        start, apart = _found(few, usable, _apart(few, usable, constants, strays), k, settings)

    model = given or replace(Model.of(settings.class_model, start.classes), constants=constants)
    fit = Fit(model, training, gain, notes=_notes(few, constants, strays, apart))
    if not settings.as_published:
        learning = Learning(usable, training, (gain, sample.places) if gain else None)
        done = run_pass(sample.scene, model, mean_field, learning, start.labels)
        fit.model, fit.converged, fit.whiteness = done.model, done.converged, done.whiteness
    return fit


def corrected(scene: Scene, gain: np.ndarray, constants: np.ndarray) -> Scene:
    """The bands divided by the gain. Padding keeps its value, so that it is still recognised."""
    gain = gain.astype(float)
    for value in constants:
        gain[screening.equal_to(scene.bands, value)] = 1
    return replace(scene, bands=[band / gain for band in scene.bands])


def _distinct(points: np.ndarray) -> int:
    return len(np.unique(np.random.default_rng(0).random(len(points)) @ points))


def _apart(
    sample: Scene, usable: np.ndarray, constants: np.ndarray, strays: np.ndarray
) -> list[np.ndarray]:
    """The groups of values `(C, n)` that were set aside, and could be classes of their own."""
    points, groups = sample.values(screening.spread_out(usable)), []
    for value in constants:
        count = np.count_nonzero(screening.equal_to(sample.bands, value) & sample.mask)
        if screening.stands_apart(value, count / np.count_nonzero(usable), points):
            groups.append(value[:, None])
    return [*groups, sample.values(np.flatnonzero(strays))] if strays.any() else groups


def _found(
    sample: Scene, usable: np.ndarray, groups: list[np.ndarray], k: ClassCount, settings: Settings
) -> tuple[Start, list[np.ndarray]]:
    """Unsupervised classes, and the groups that became classes because the rest holds too few."""
    centres, apart = None, []
    if k == "auto":
        centres = starts.class_centres(sample, usable)
        apart = groups[: len(centres) == 1]
        start = starts.unsupervised(sample, usable, len(centres), settings, centres)
    else:
        start = starts.unsupervised(sample, usable, k, settings)
        if groups and start.overlap > _FORCED_OVERLAP:
            # Two classes are most likely an object and its background, whatever the object holds.
            centres = starts.class_centres(sample, usable) if k > 2 else None
            if apart := groups[: max(k - (1 if centres is None else len(centres)), 0)]:
                start = starts.unsupervised(sample, usable, k - len(apart), settings, centres)
    means, covariances = start.classes.means, start.classes.covariances
    for group in apart:
        # Padding gets a narrow class, so that it takes no other pixels.
        narrow = covariances.mean(axis=0) * (1e-4 if group.shape[1] == 1 else 1)
        means = np.r_[means, group.mean(axis=1)[None]]
        covariances = np.r_[covariances, (narrow + np.diag(group.var(axis=1)))[None]]
    return Start(replace(start.classes, means=means, covariances=covariances), start.labels), apart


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
