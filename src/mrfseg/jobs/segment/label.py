"""Labelling a scene under a model, with nothing estimated."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Protocol

import numpy as np

from mrfseg.jobs.inputs import Scene
from mrfseg.jobs.segment.costs import pixel_costs
from mrfseg.jobs.segment.settings import Settings
from mrfseg.labelling import cheapest, likeliest, softmax
from mrfseg.loop import KnownCosts, Outcome, Prior, alternate
from mrfseg.models.model import Model
from mrfseg.potts.meanfield import MeanField, Rows
from mrfseg.potts.prior import PottsPrior, Schedule, couplings
from mrfseg.resources import in_parallel

_RESUMED_MOVE = 0.4  # Of the way from a class to the next.
_STARTING_PULL = 3.0
_PIXELS_PER_TASK = 1 << 18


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
        solver, temperature = self.solver, self.model.temperature
        if temperature is None or not isinstance(solver, PottsPrior):
            return solver.probabilities(lambda: pixel_costs(self.scene, self.model), self.labels)
        scene, labels, costs = self.scene, self.labels, _costs_by_rows(self.scene, self.model)

        def tempered(rows: slice) -> tuple[np.ndarray, np.ndarray | None]:
            table, columns = costs(rows)
            return table / np.float32(temperature), columns

        # Each pixel's probabilities, given the labels of its neighbours.
        shares = couplings(labels.ndim, self.model.connectivity or 1, scene.spacing)
        beta, weights = solver.beta / temperature, solver.weights ** (1 / temperature)
        field = MeanField(shares, labels.shape, beta, weights, schedule="resumed")
        field.set_costs(tempered, scene.mask, labels)
        planes = np.ascontiguousarray(field.posteriors())
        # A pixel near a tie, or on a rim, may lean away from its label. The two then change places.
        by_pixel, own = planes.reshape(len(planes), -1), labels.ravel()
        first = likeliest(by_pixel)
        at = np.flatnonzero((first != own) & (own >= 0))
        ends = np.array([own[at], first[at]])
        by_pixel[ends, at] = by_pixel[ends[::-1], at]
        by_pixel[own[at], at] = np.nextafter(by_pixel[own[at], at], np.float32(1))  # Exact ties.
        return planes

    def probabilities_at(self, sites: np.ndarray) -> np.ndarray | None:
        """Those at these flat indices, in any order of classes; None if that is no quicker."""
        solver, temperature = self.solver, self.model.temperature
        if temperature is None or not isinstance(solver, PottsPrior) or self.model.reach:
            return None
        at = np.unravel_index(sites[None], self.labels.shape)
        costs = pixel_costs(self.scene.each(lambda plane: plane[at]), self.model)[:, 0]
        return softmax(solver.energies_at(costs, self.labels, sites) / np.float32(-temperature))

    def write_codes(self, codes: np.ndarray, min_size: int, out: np.ndarray) -> None:
        """The labels as these codes, 0 where masked, with regions under `min_size` absorbed."""
        labels, seeds = self.labels, self.scene.seeds
        if min_size > 1:
            from mrfseg.components import absorb_small

            labels = absorb_small(labels.astype(np.int32, copy=False), min_size)
            if seeds is not None:
                labels = np.where((seeds > 0) & self.scene.mask, seeds - 1, labels)
        table = np.r_[codes, 0].astype(out.dtype)  # Masked pixels are -1.
        are_in_order = np.array_equal(codes, range(1, len(codes) + 1))
        layers = _PIXELS_PER_TASK // labels[0].size + 1

        def fill(first: int) -> None:
            rows = slice(first, first + layers)
            if are_in_order:  # Several times faster.
                np.add(labels[rows], 1, out=out[rows], dtype=out.dtype, casting="unsafe")
            else:
                out[rows] = table[labels[rows]]

        in_parallel(fill, range(0, len(labels), layers))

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
    solver = new_solver(scene, model, settings, "cold" if start is None else "resumed")
    if isinstance(solver, MeanField):
        solver.set_costs(_costs_by_rows(scene, model), scene.mask, start)
        outcome = _until_settled(solver, settings)
        if model.temperature is not None:  # Its probabilities will come from the labels.
            solver.forget()
        return Labelled.of(scene, model, settings, solver, outcome)
    costs = pixel_costs(scene, model)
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


def _costs_by_rows(scene: Scene, model: Model) -> Rows:
    """The costs of a few rows at a time: from a table where the image has few possible values."""
    if model.reach:
        costs = pixel_costs(scene, model)
        return lambda rows: (costs[:, rows], None)
    band, steered = scene.bands[0], scene.priors or scene.seeds is not None
    if steered or len(scene.bands) > 1 or band.dtype.kind not in "iu" or band.itemsize > 2:
        return lambda rows: (pixel_costs(scene.cropped((rows,)), model), None)
    lowest, highest = (int(band.min()), int(band.max())) if band.dtype != np.uint8 else (0, 255)
    levels = np.arange(lowest, highest + 1, dtype=band.dtype)[None]
    table = pixel_costs(Scene([levels], np.ones(levels.shape, bool)), model)

    def by_table(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        columns = band[rows].astype(np.int32)
        if lowest:
            columns -= lowest
        return table, columns.view(np.uint32)

    return by_table


def _until_settled(solver: MeanField, settings: Settings) -> Outcome:
    energies = []
    for done in range(1, settings.max_iter + 1):
        labelling = solver.improve()
        energies.append(labelling.energy)
        if settings.progress:
            settings.progress(done, settings.max_iter)
        if solver.settled:
            break
    return Outcome(KnownCosts(), labelling, energies, solver.settled)


def first_labels(costs: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Each pixel's cheapest class, or -1 where masked."""
    return np.where(mask, cheapest(costs), np.int32(-1))


def new_solver(scene: Scene, model: Model, settings: Settings, schedule: Schedule) -> Solver:
    """The method's solver for this scene. Where beta is to be estimated, it has a first guess."""
    solver = resolve_name(settings.traits.prior)
    if not settings.traits.potts:
        return solver(**{name: getattr(settings, name) for name in settings.traits.takes})
    shares = couplings(scene.mask.ndim, settings.connectivity, scene.spacing)
    beta = settings.beta
    if beta is None:
        beta = _STARTING_PULL / (2 * sum(shares.values()))
    return solver(shares, scene.mask.shape, beta, model.weights, model.grain, schedule)
