"""Labelling a scene under a model, with nothing estimated."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Protocol

import numpy as np

from mrfseg.jobs.inputs import Scene
from mrfseg.jobs.segment.costs import pixel_costs
from mrfseg.jobs.segment.settings import Settings
from mrfseg.labelling import cheapest
from mrfseg.loop import KnownCosts, Outcome, Prior, alternate
from mrfseg.models.model import Model
from mrfseg.potts.prior import PottsPrior, Schedule, couplings

_RESUMED_MOVE = 0.4  # Of the way from a class to the next.
_STARTING_PULL = 3.0


class Solver(Prior, Protocol):
    """A prior that `segment` offers as a method."""

    def probabilities(self, costs: Callable[[], np.ndarray], labels: np.ndarray) -> np.ndarray:
        """Shape `(K, *grid)`, for the labels that it last gave. It calls `costs` if it needs to."""
        ...

    def release(self) -> None:
        """Drop the working arrays that `probabilities` does not need."""
        ...


@dataclass(frozen=True, eq=False)
class Labelled:
    """A working scene, its labels, and the model and solver that gave them."""

    scene: Scene
    model: Model
    solver: Solver
    labels: np.ndarray
    """The index of each pixel's class in the model, or -1 where masked."""
    energies: list[float]
    converged: bool

    @classmethod
    def of(
        cls, scene: Scene, model: Model, settings: Settings, solver: Solver, outcome: Outcome
    ) -> "Labelled":
        """From the end of the loop. The model takes on the solver's parameters."""
        solver.release()
        model = replace(model, method=settings.method, connectivity=None, beta=None)
        if isinstance(solver, PottsPrior):
            model.connectivity, model.beta = settings.connectivity, float(solver.beta)
            model.weights = solver.weights
        labels = outcome.labelling.labels
        return cls(scene, model, solver, labels, outcome.energies, outcome.converged)

    def probabilities(self) -> np.ndarray:
        """Shape `(K, *grid)`, float32, and 0 where masked."""
        return self.solver.probabilities(lambda: pixel_costs(self.scene, self.model), self.labels)

    def coded(self, codes: np.ndarray, min_size: int) -> np.ndarray:
        """The labels as these codes, 0 where masked, with regions under `min_size` absorbed."""
        labels, seeds = self.labels, self.scene.seeds
        if min_size > 1:
            from mrfseg.components import absorb_small

            labels = absorb_small(labels.astype(np.int32, copy=False), min_size)
            if seeds is not None:
                labels = np.where((seeds > 0) & self.scene.mask, seeds - 1, labels)
        # Masked pixels index the last.
        return np.r_[codes, 0].astype(np.min_scalar_type(codes.max()))[labels]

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
        return self.labels if near else None


def label(
    scene: Scene, model: Model, settings: Settings, start: np.ndarray | None = None
) -> Labelled:
    """Label with the model's classes and weights and the settings' beta, from any `start`."""
    costs = pixel_costs(scene, model)
    solver = new_solver(scene, model, settings, "cold" if start is None else "resumed")
    outcome = alternate(
        costs,
        KnownCosts(),
        solver,
        first_labels(costs, scene.mask) if start is None else start,
        max_iter=settings.max_iter,
        tolerance=settings.tolerance,
        refit=False,
        progress=settings.progress,
    )
    return Labelled.of(scene, model, settings, solver, outcome)


def first_labels(costs: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Each pixel's cheapest class, or -1 where masked."""
    return np.where(mask, cheapest(costs), np.int32(-1))


def new_solver(scene: Scene, model: Model, settings: Settings, schedule: Schedule) -> Solver:
    """The method's solver for this scene. Where beta is to be estimated, it has a first guess."""
    solver = resolve_name(settings.solver.prior)
    if not settings.solver.potts:
        return solver(**{name: getattr(settings, name) for name in settings.solver.takes})
    shares = couplings(scene.mask.ndim, settings.connectivity, scene.spacing)
    beta = settings.beta
    if beta is None:
        beta = _STARTING_PULL / (2 * sum(shares.values()))
    return solver(shares, scene.mask.shape, beta, model.weights, model.grain, schedule)
