"""One run of the loop over a scene, from a model to labels and a better model."""

from dataclasses import dataclass, replace
from functools import partial
from pkgutil import resolve_name
from typing import Any, NamedTuple, Self

import numpy as np

from mrfseg.jobs.inputs import Scene
from mrfseg.jobs.sampling import Sample
from mrfseg.jobs.segment.methods import METHODS
from mrfseg.jobs.segment.settings import Settings
from mrfseg.jobs.segment.starts import Training
from mrfseg.labelling import Labelling, cheapest
from mrfseg.loop import ClassModel, alternate
from mrfseg.models import screening
from mrfseg.models.densities import Densities
from mrfseg.models.fitting import FittedClasses
from mrfseg.models.frame import Frame
from mrfseg.models.gain import Corrected, Gain
from mrfseg.models.grain import Grain
from mrfseg.models.model import Model
from mrfseg.models.sites import Sites
from mrfseg.potts.prior import couplings
from mrfseg.potts.tuning import Tuning

_SETTLED_SHARE = 2e-4  # Of the labels, changed by an iteration.
_RESUMED_MOVE = 0.4  # Of the way from a class to the next.
_STARTING_PULL = 3.0
_CONSTANT_PENALTY = 30.0  # Nats.
_FLOOR_SITES = 8192


class Learning(NamedTuple):
    """What a pass may change, and what it learns from."""

    usable: np.ndarray
    training: Training | None = None
    gain: Gain | None = None
    sample: Sample | None = None
    """It says where in the gain's box each pixel lies."""
    weights: bool = True
    whiteness: float = 1.0
    """Until the first refit measures it."""
    grain: Grain = Grain()


@dataclass(eq=False)
class Steered:
    """Classes whose costs are overruled by padding, an atlas and seeds, in that order."""

    classes: ClassModel
    scene: Scene
    constants: list[tuple[np.ndarray, int]]
    """The value of each kind of padding, and the class that it takes."""

    def costs(self, features: np.ndarray) -> np.ndarray:
        costs, scene = self.classes.costs(features), self.scene
        for value, nearest in self.constants:
            padding = screening.equal_to(scene.bands, value)
            for k, plane in enumerate(costs):
                np.copyto(plane, 0 if k == nearest else _CONSTANT_PENALTY, where=padding)
        if scene.priors:
            shares = np.fmax(np.array(scene.priors, np.float32), 0)
            shares += ~shares.any(axis=0)  # Where the atlas is blank, it says nothing.
            with np.errstate(divide="ignore"):
                costs -= np.log(shares / shares.sum(axis=0))
        if scene.seeds is not None:
            marked = np.flatnonzero(scene.seeds)
            by_pixel = costs.reshape(len(costs), -1)
            by_pixel[:, marked] = np.inf
            by_pixel[scene.seeds.ravel()[marked] - 1, marked] = 0
        return costs

    def refit(self, features: np.ndarray, labelling: Labelling) -> Self:
        self.classes = self.classes.refit(features, labelling)
        return self


@dataclass(eq=False)
class Pass:
    scene: Scene
    model: Model
    labelling: Labelling
    energies: list[float]
    converged: bool
    whiteness: float
    prior: Any

    def evidence(self) -> tuple[np.ndarray, Densities]:
        """The features and the classes, in working units."""
        frame = Frame.of_classes(self.model.densities())
        features = frame.features(self.scene.bands, self.scene.mask)
        return features, frame.inward(self.model.densities())

    def start_for(self, scene: Scene, model: Model) -> np.ndarray | None:
        """These labels, unless the classes have moved so far that they would hold them back."""
        old, new = self.model.means, model.means
        if old.shape != new.shape or not np.array_equal(self.scene.mask, scene.mask):
            return None
        before, now = self.scene.seeds, scene.seeds
        if before is not None and (now is None or np.any((before != now) & (before > 0))):
            return None  # An erased stroke would leave its mark.
        whiten = np.linalg.inv(np.linalg.cholesky(model.covariances.mean(axis=0)))
        gaps = np.linalg.norm((new[:, None] - old) @ whiten.T, axis=-1)
        moves = np.diag(gaps).copy()
        np.fill_diagonal(gaps, np.inf)
        near = np.all(moves <= _RESUMED_MOVE * gaps.min(axis=1))
        return self.labelling.labels if near else None

    def probabilities(self) -> np.ndarray:
        if METHODS[str(self.model.method)].posteriors:
            return self.prior.posteriors()
        features, classes = self.evidence()
        costs = _steered(classes, self.scene, self.model).costs(features)
        return self.prior.probabilities(costs, self.labelling.labels)


def run_pass(
    scene: Scene,
    model: Model,
    settings: Settings,
    learning: Learning | None = None,
    labels: np.ndarray | None = None,
    resumes: bool = False,
) -> Pass:
    """Without `learning`, nothing is estimated: the model's beta and weights stand.

    If it `resumes`, the `labels` come from much the same costs.
    """
    frame = Frame.of_classes(model.densities())
    if learning and learning.gain:
        frame = frame._replace(origin=np.zeros_like(frame.origin))
    features = frame.features(scene.bands, scene.mask)
    classes: ClassModel = frame.inward(model.densities())
    fit, tuning = None, None
    if learning:
        model = replace(model, grain=learning.grain.width)
        classes = fit = _fitted(features, frame, model, settings, learning)
        tuning = _tuning(fit, scene, settings, learning)
        if learning.gain and learning.sample:
            classes = Corrected(fit, learning.gain, learning.sample.places)
    prior = _prior(scene, model, settings, tuning)
    prior.resumes = resumes
    steered = _steered(classes, scene, model)
    if labels is None:
        labels = np.where(scene.mask, np.int32(0), np.int32(-1))
        if learning or not settings.solver.posteriors:
            np.copyto(labels, cheapest(steered.costs(features)), where=scene.mask)
    # Frozen classes still measure the noise, on which beta's limit rests.
    refit = bool(learning and (settings.refit or learning.gain or not settings.as_published))
    outcome = alternate(
        features,
        steered,
        prior,
        labels,
        max_iter=settings.max_iter,
        tolerance=0 if settings.as_published else _SETTLED_SHARE,
        refit=refit,
        progress=settings.progress,
    )
    if fit and settings.refit:
        model = model.fitted(frame.outward(fit.densities))
    model = replace(model, method=settings.method, connectivity=None, beta=None)
    if settings.solver.potts:
        prior.release()
        model.connectivity, model.beta = settings.connectivity, float(prior.beta)
        model.weights = prior.weights
    _, labelling, energies, converged = outcome
    return Pass(scene, model, labelling, energies, converged, fit.whiteness if fit else 1.0, prior)


def _steered(classes: ClassModel, scene: Scene, model: Model) -> Steered:
    nearest = model.densities().nearest(model.constants).tolist()
    return Steered(classes, scene, list(zip(model.constants, nearest, strict=True)))


def _fitted(
    features: np.ndarray, frame: Frame, model: Model, settings: Settings, learning: Learning
) -> FittedClasses:
    sites, training = Sites(learning.usable, settings.rng), learning.training
    points = features.reshape(len(features), -1)[:, sites.at[:: len(sites.at) // _FLOOR_SITES | 1]]
    return FittedClasses(
        frame.inward(model.densities()),
        sites,
        frame.spread(settings.variance, points, training.noise(frame) if training else None),
        frozen=not settings.refit,
        anchors=training.moments(frame, len(model.means)) if training else None,
        lag=None if settings.as_published else learning.grain.lag,
        whiteness=learning.whiteness,
    )


def _tuning(fit: FittedClasses, scene: Scene, settings: Settings, learning: Learning) -> Tuning:
    guided = scene.priors or scene.seeds is not None
    return Tuning(
        fit.sites.at,
        beta=settings.beta is None,
        weights=learning.weights and settings.refit and not (guided or settings.as_published),
        whiteness=None if settings.as_published else partial(getattr, fit, "whiteness"),
        once=settings.solver.beta_once and settings.as_published,
    )


def _prior(scene: Scene, model: Model, settings: Settings, tuning: Tuning | None) -> Any:
    prior = resolve_name(settings.solver.prior)
    if not settings.solver.potts:
        return prior(**{name: getattr(settings, name) for name in settings.solver.takes})
    shares = couplings(scene.mask.ndim, settings.connectivity, scene.spacing)
    beta = settings.beta
    if beta is None:
        beta = _STARTING_PULL / (2 * sum(shares.values()))
    return prior(shares, scene.mask.shape, beta, model.weights, tuning, model.grain)
