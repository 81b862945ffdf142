"""The loop of `segment`: label, refit the classes and the prior, and go on until labels settle."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mrfseg.jobs.inputs import Scene
from mrfseg.jobs.segment.costs import Steered
from mrfseg.jobs.segment.label import Labelled, first_labels, new_solver
from mrfseg.jobs.segment.settings import Settings
from mrfseg.jobs.segment.starts import SeededPixels
from mrfseg.loop import alternate
from mrfseg.models.fitting import FittedClasses
from mrfseg.models.model import Model
from mrfseg.models.shading import Shading
from mrfseg.models.standardizer import Standardizer
from mrfseg.noise import Grain
from mrfseg.potts.prior import PottsPrior
from mrfseg.sampling import Sites

Tuning = Callable[[PottsPrior, FittedClasses, np.ndarray, np.ndarray], None]
"""Sets a prior's beta and class weights from the classes, their costs and the last labels."""

_FLOOR_SITES = 8192


@dataclass(frozen=True, eq=False)
class Fit:
    """A model, and what else was learnt from this image that its labelling needs."""

    model: Model
    seeded: SeededPixels | None = None
    shading: Shading | None = None
    grain: Grain | None = None
    """None where the noise is taken to be white, and is not measured."""
    whiteness: float = 1.0
    """From 0 for correlated noise to 1 for white noise."""
    variance: str = "per class"
    """The rule for the classes' variances, in words."""
    notes: tuple[str, ...] = ()
    converged: bool = True


def refit(
    scene: Scene,
    usable: np.ndarray,
    fit: Fit,
    settings: Settings,
    tuning: Tuning,
    labels: np.ndarray | None = None,
) -> tuple[Fit, Labelled]:
    """Run the loop from a fit and any first `labels`, learning from the `usable` pixels."""
    model = replace(fit.model, grain=fit.grain.width if fit.grain else 1.0)
    units = Standardizer.of_classes(model.densities())
    features = units.features(scene.bands, scene.mask)
    sites, seeded = Sites(usable, settings.rng), fit.seeded
    points = features.reshape(len(features), -1)[:, sites.at[:: len(sites.at) // _FLOOR_SITES | 1]]
    classes = FittedClasses(
        units.inward(model.densities()),
        sites,
        units.covariance_rule(settings.variance, points, seeded.noise(units) if seeded else None),
        frozen=not settings.refit,
        anchors=seeded.moments(units, len(model.means)) if seeded else None,
        lag=fit.grain.lag if fit.grain else None,
        whiteness=fit.whiteness,
    )
    steered, solver = Steered(classes, scene, model), new_solver(scene, model, settings, "stepwise")

    def retune(now: Steered[FittedClasses], costs: np.ndarray, labels: np.ndarray) -> None:
        if isinstance(solver, PottsPrior):
            tuning(solver, now.classes, costs, labels)

    outcome = alternate(
        features,
        steered,
        solver,
        first_labels(steered.costs(features), scene.mask) if labels is None else labels,
        max_iter=settings.max_iter,
        tolerance=settings.tolerance,
        # Frozen classes still measure the noise, on which beta's limit rests.
        refit=bool(settings.refit or fit.grain),
        retune=retune,
        progress=settings.progress,
    )
    classes = outcome.classes.classes
    if settings.refit:
        model = model.fitted(units.outward(classes.densities))
    labelled = Labelled.of(scene, model, settings, solver, outcome)
    fit = replace(fit, model=labelled.model, whiteness=classes.whiteness)
    return replace(fit, converged=outcome.converged), labelled
