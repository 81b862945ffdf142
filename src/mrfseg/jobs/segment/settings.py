"""The options of `segment`, checked."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mrfseg import checks
from mrfseg.errors import InputError
from mrfseg.jobs.segment.methods import DEFAULT_METHOD, METHODS, Method
from mrfseg.loop import Progress
from mrfseg.models import DEFAULT_CLASS_MODEL
from mrfseg.models.densities import Densities
from mrfseg.models.mixture import STARTS
from mrfseg.models.model import Model, class_model_named
from mrfseg.models.variances import RULES

MOST_CLASSES = 4096


@dataclass(frozen=True)
class Settings:
    method: str
    class_model: str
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
        class_model_named(self.class_model)
        checks.one_of("start", self.start, ("auto", *STARTS))
        for name, lowest in (("max_iter", 1), ("n_paths", 1), ("min_size", 0)):
            checks.whole_number(name, getattr(self, name), lowest)
        checks.strength("beta", self.beta)
        if not checks.is_positive(self.variance):
            checks.one_of("variance, unless a positive number,", self.variance, RULES)

    @property
    def solver(self) -> Method:
        return METHODS[self.method]

    @property
    def kind(self) -> type[Densities]:
        return class_model_named(self.class_model)

    def for_fitting(self) -> "Settings":
        """Those of the default method, which fits the classes for all the others."""
        if self.method == DEFAULT_METHOD:
            return replace(self, as_published=False)
        return replace(self, method=DEFAULT_METHOD, beta=None, connectivity=1, as_published=False)


def settings_for(
    model: Model | None,
    method: str | None,
    class_model: str | None,
    beta: float | None,
    refit: bool | None,
    connectivity: int | None,
    rng: int | np.random.Generator | None,
    **others: Any,
) -> Settings:
    """What the caller left open comes from the model, or else from the method."""
    if model is not None and not isinstance(model, Model):
        raise InputError(f"model must be a Model, such as Model.load(path) gives; not {model!r}")
    if method is None:
        method = (model and model.method) or DEFAULT_METHOD
    checks.one_of("method", method, METHODS)
    if class_model is None:
        class_model = model.class_model if model else DEFAULT_CLASS_MODEL
    if model and model.class_model != class_model:
        raise InputError(f"the model has {model.class_model} classes, not {class_model!r}")
    if model and model.method == method:
        connectivity = model.connectivity if connectivity is None else connectivity
        if beta is None and connectivity == model.connectivity and not refit:
            beta = model.beta
    solver = METHODS[method]
    settings = Settings(
        method=method,
        class_model=class_model,
        beta=beta,
        refit=model is None if refit is None else bool(refit),
        connectivity=solver.connectivity if connectivity is None else connectivity,
        as_published=solver.plain or (refit is not None and not refit),
        rng=np.random.default_rng(rng),
        **others,
    )
    return settings if solver.smooths else replace(settings, beta=0.0, refit=False)
