"""One run of the loop over a scene, from a model to labels and a better model."""

from dataclasses import dataclass, replace
from functools import partial
from pkgutil import resolve_name
from typing import Any, NamedTuple, Self

import numpy as np

from mrfseg.jobs.inputs import Scene
from mrfseg.jobs.loop import ClassModel, alternate
from mrfseg.jobs.methods import METHODS
from mrfseg.jobs.settings import Settings
from mrfseg.jobs.starts import Training
from mrfseg.labelling import Labelling, cheapest
from mrfseg.models import screening
from mrfseg.models.densities import Densities
from mrfseg.models.fitting import FittedClasses, Sites
from mrfseg.models.frame import Frame
from mrfseg.models.gain import Corrected, Gain
from mrfseg.models.model import Model
from mrfseg.potts.prior import Tuning, couplings

_SETTLED_SHARE = 2e-4
_RESUMED_MOVE = 0.4  # Of the way from a class to the next.
_STARTING_PULL = 3.0
_CONSTANT_PENALTY = 30.0


class Learning(NamedTuple):
    """What a pass may change, and what it learns from."""

    usable: np.ndarray
    training: Training | None = None
    gain: tuple[Gain, np.ndarray] | None = None
    """A gain to fit, and the places of the pixels in its box."""
    weights: bool = True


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

    def start_for(self, scene: Scene, model: Model) -> Labelling | None:
        """This labelling, unless the classes have moved so far that it would hold them back."""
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
        return self.labelling if near else None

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
    whiteness: float | None = None,
    resume: Labelling | None = None,
) -> Pass:
    """Without `learning`, nothing is estimated: the model's beta and weights stand."""
    frame = Frame.of_classes(model.densities())
    if learning and learning.gain:
        frame = frame._replace(origin=np.zeros_like(frame.origin))
    features = frame.features(scene.bands, scene.mask)
    classes: ClassModel = frame.inward(model.densities())
    fit, tuning = None, None
    if learning:
        classes = fit = _fitted(features, frame, model, settings, learning)
        fit.whiteness = fit.whiteness if whiteness is None else whiteness
        tuning = _tuning(fit, scene, settings, learning)
        if learning.gain:
            classes = Corrected(fit, *learning.gain)
    prior = _prior(scene, model, settings, tuning)
    if resume:
        prior.resumes, labels = True, resume.labels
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
    if is_potts := settings.solver.potts:
        prior.release()
    model = replace(
        model,
        method=settings.method,
        connectivity=settings.connectivity if is_potts else None,
        beta=float(prior.beta) if is_potts else None,
        weights=prior.weights if is_potts else model.weights,
    )
    return Pass(scene, model, *outcome[1:], fit.whiteness if fit else 1.0, prior)


def _steered(classes: ClassModel, scene: Scene, model: Model) -> Steered:
    nearest = model.densities().nearest(model.constants).tolist()
    return Steered(classes, scene, list(zip(model.constants, nearest, strict=True)))


def _fitted(
    features: np.ndarray, frame: Frame, model: Model, settings: Settings, learning: Learning
) -> FittedClasses:
    sites, training = Sites.among(learning.usable, settings.rng), learning.training
    points = features.reshape(len(features), -1)[:, sites.at[:: len(sites.at) // 8192 | 1]]
    return FittedClasses(
        frame.inward(model.densities()),
        sites,
        frame.spread(settings.variance, points, training.noise(frame) if training else None),
        frozen=not settings.refit,
        anchors=training.moments(frame, len(model.means)) if training else None,
        always_white=settings.as_published,
    )


def _tuning(fit: FittedClasses, scene: Scene, settings: Settings, learning: Learning) -> Tuning:
    return Tuning(
        fit.sites.at,
        beta=settings.beta is None,
        weights=settings.refit and learning.weights and not scene.priors and scene.seeds is None,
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
    return prior(shares, scene.mask.shape, beta, model.weights, tuning)
