"""The options of `segment`, checked, and the table of its methods."""

import math
from dataclasses import dataclass
from importlib import import_module
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from mrfseg.errors import InputError
from mrfseg.jobs.inputs import one_of, whole_number
from mrfseg.jobs.loop import Progress
from mrfseg.models.mixture import STARTS
from mrfseg.models.variances import RULES


class Method(NamedTuple):
    prior: str
    """Its class, imported when first used."""
    connectivity: int | None
    """The default; None where the prior is not a Potts model."""
    plain: bool = False
    """It starts from the mixture alone, as the first paper has it, even when it refits."""
    takes: tuple[str, ...] = ()
    """The settings that a prior other than Potts is built from."""

    def load(self) -> Any:
        module, name = self.prior.split(":")
        return getattr(import_module(f"mrfseg.{module}"), name)


METHODS = {
    "meanfield": Method("potts.meanfield:MeanField", 1),
    "graphcut": Method("potts.cuts:Cuts", 1),
    "icm": Method("potts.icm:IteratedModes", 2),
    "ml": Method("potts.prior:PottsPrior", 1, plain=True),
    "pcvt": Method("mesh.pcvt:PathConstrainedViterbi", None, plain=True, takes=("n_paths",)),
    "mesh": Method("mesh.decoder:MeshDecoder", None),
}
DEFAULT_METHOD = "meanfield"
MOST_CLASSES = 4096


@dataclass(frozen=True)
class Settings:
    method: str
    beta: float | None
    refit: bool
    max_iter: int
    connectivity: int
    start: str
    variance: str | float
    n_paths: int
    bias_field: bool
    min_size: int
    as_published: bool
    """Beta is not held down where noise is correlated, and the classes weigh the same."""
    rng: np.random.Generator
    progress: Progress | None

    def __post_init__(self) -> None:
        one_of("start", self.start, ("auto", *STARTS))
        for name, lowest in (("max_iter", 1), ("n_paths", 1), ("min_size", 0)):
            whole_number(name, getattr(self, name), lowest)
        if self.beta is not None and not (
            isinstance(self.beta, Real) and 0 <= self.beta < math.inf
        ):
            raise InputError(f"beta must be a finite number, zero or more; not {self.beta!r}")
        if not (isinstance(self.variance, Real) and 0 < self.variance < math.inf):
            one_of("variance, unless a positive number,", self.variance, RULES)
