"""`refine` in memory: survey the probabilities, make a plan, and apply it."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from mrfseg.errors import InputError
from mrfseg.jobs.refine.inputs import NOTHING_LEFT, Arrays, Request, pixel_bytes
from mrfseg.jobs.refine.plan import Outcome, Plan, surveyed
from mrfseg.jobs.refine.smoothing import Smoothing
from mrfseg.jobs.result import Result
from mrfseg.resources import check_memory, serial_blas


@dataclass(eq=False, repr=False, kw_only=True)
class Refinement(Result):
    """Clean labels, as int32, with their probabilities and the settings that were used."""

    changed: int
    """How many pixels no longer have their likeliest class."""
    plan: Plan
    _outcome: Outcome | None = field(default=None)

    @cached_property
    def probabilities(self) -> np.ndarray:
        """Shape `(*grid, K)`, float32. Each pixel's label is its likeliest; no data gives zeros."""
        assert self._outcome
        return self.plan.probabilities(self._outcome)

    @cached_property
    def uncertainty(self) -> np.ndarray:
        """The probability that a pixel's label is wrong, and 0 where there is no data."""
        return uncertainty_of(self.probabilities, self.labels)

    @property
    def smoothing(self) -> Smoothing:
        return self.plan.smoothing

    @property
    def beta(self) -> float:
        """The penalty for an unlike pair of nearest neighbours, away from edges, in nats."""
        return self.smoothing.beta

    @property
    def stride(self) -> float:
        """How many times coarser than the image the probabilities were taken to be."""
        return max(self.plan.sharpening.coarseness.strides) if self.plan.sharpening else 1.0

    def summary(self) -> dict[str, Any]:
        found = super().summary()
        return found | {
            "beta": self.beta,
            "stride": self.stride,
            "changed_pixels": int(self.changed),
        }

    def __repr__(self) -> str:
        shape, classes = self.labels.shape, self.classes.tolist()
        return f"Refinement({shape=}, {classes=}, beta={self.beta:.3g})"


def uncertainty_of(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return (1 - probabilities.max(-1)) * (labels > 0)


@serial_blas
def refine(request: Request, arrays: Arrays) -> Refinement:
    whole = {name: np.asanyarray(array[()]) for name, array in arrays.items()}
    pixels, origin = request.read(whole.get), (0,) * len(request.grid)
    if not (survey := surveyed(pixels, request, origin)):
        raise InputError(NOTHING_LEFT)
    plan = Plan.of(survey, request)
    count, grid = len(plan.classes), request.grid
    if plan.encoding.codes:
        needed = math.prod(grid) * pixel_bytes(0, count)
        check_memory(needed, f"refining {count} classes on a grid of shape {grid}")
    scene = pixels.scene.copied()
    outcome = plan.applied(pixels._replace(scene=scene), origin)
    return Refinement(
        labels=plan.labels(outcome),
        classes=plan.classes,
        scene=replace(scene, mask=outcome.evidence.inside),
        class_names=request.class_names,
        notes=plan.notes,
        changed=int(np.count_nonzero(outcome.changed)),
        plan=plan,
        _outcome=outcome,
    )
