"""The options of `segment`, checked."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mrfseg import checks
from mrfseg.errors import InputError
from mrfseg.jobs.inputs import ClassCount
from mrfseg.jobs.segment.methods import (
    DEFAULT_METHOD,
    FEATURES,
    METHODS,
    Method,
    learning_bytes,
    mean_field_bytes,
    pixel_bytes,
)
from mrfseg.learning.classifier import Classifier
from mrfseg.loop import Progress
from mrfseg.models import DEFAULT_CLASS_MODEL
from mrfseg.models.densities import Densities
from mrfseg.models.mixture import STARTS
from mrfseg.models.model import Model, class_model_named
from mrfseg.models.variances import RULES

Names = Mapping[int, str] | Sequence[str]
MOST_CLASSES = 4096
USUAL_CLASSES = 3
"""Stands in for "auto" until the classes are counted."""
_SETTLED_SHARE = 2e-4


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The keywords of `mrfseg.segment` other than arrays. None leaves the choice to the fit."""

    n_classes: ClassCount | None
    class_names: Names | None
    model: Model | None
    features: str | None
    """None leaves the choice to the seeds."""
    backbone: str | os.PathLike[str] | None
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
    rng: np.random.Generator
    progress: Progress | None
    as_published: bool
    """The first paper's recipe is wanted in place of the default."""

    @classmethod
    def of(
        cls,
        *,
        n_classes: ClassCount | None = None,
        class_names: Names | None = None,
        model: Model | None = None,
        features: str | None = None,
        backbone: str | os.PathLike[str] | None = None,
        method: str | None = None,
        class_model: str | None = None,
        beta: float | None = None,
        refit: bool | None = None,
        max_iter: int = 100,
        connectivity: int | None = None,
        start: str = "auto",
        variance: str | float = "auto",
        n_paths: int = 250,
        bias_field: bool = False,
        min_size: int = 0,
        rng: int | np.random.Generator | None = 0,
        progress: Progress | None = None,
    ) -> Self:
        """What the caller left open comes from the model, or else from the method."""
        if model is not None and not isinstance(model, Model):
            raise InputError(
                f"model must be a Model, such as Model.load(path) gives; not {model!r}"
            )
        for_values = {
            "method": method is not None,
            "class_model": class_model is not None,
            "refit": refit is not None,
            "connectivity": connectivity is not None,
            "start": start != "auto",
            "variance": variance != "auto",
            "bias_field": bias_field,
        }
        learnt = _classifier(model)
        if learnt or features not in (None, "values"):
            # These only say what a classifier does anyway.
            for_values["method"] &= method != "graphcut"
            for_values["refit"] &= bool(refit)
            for_values["connectivity"] &= connectivity != 1
            method, refit = "graphcut", False
        features = _features(features, model, [name for name in for_values if for_values[name]])
        if method is None:
            method = (model and model.method) or DEFAULT_METHOD
        checks.one_of("method", method, METHODS)
        checks.strength("beta", beta)
        if class_model is None:
            class_model = model.class_model if model else DEFAULT_CLASS_MODEL
        if model and model.class_model != class_model:
            raise InputError(f"the model has {model.class_model} classes, not {class_model!r}")
        if model and model.method == method:
            connectivity = model.connectivity if connectivity is None else connectivity
            if beta is None and connectivity == model.connectivity and not refit:
                beta = model.beta
        traits, refit = METHODS[method], model is None if refit is None else bool(refit)
        return cls(
            n_classes=n_classes,
            class_names=class_names,
            model=model,
            features=features,
            backbone=backbone,
            method=method,
            class_model=class_model,
            beta=beta if traits.smooths else 0.0,
            refit=refit and traits.smooths,
            max_iter=max_iter,
            connectivity=traits.connectivity if connectivity is None else connectivity,
            start=start,
            variance=variance,
            n_paths=n_paths,
            bias_field=bias_field,
            min_size=min_size,
            rng=np.random.default_rng(rng),
            progress=progress,
            as_published=traits.plain or not (refit or model),
        )

    def __post_init__(self) -> None:
        class_model_named(self.class_model)
        features = self.classifier.features if self.classifier else self.features
        if self.backbone is not None and features != "pretrained":
            raise InputError('a backbone is used only with features="pretrained"')
        checks.one_of("start", self.start, ("auto", *STARTS))
        for name, lowest in (("max_iter", 1), ("n_paths", 1), ("min_size", 0)):
            checks.whole_number(name, getattr(self, name), lowest)
        if not checks.is_positive(self.variance):
            checks.one_of("variance, unless a positive number,", self.variance, RULES)

    @property
    def traits(self) -> Method:
        """The method's row in the table of methods."""
        return METHODS[self.method]

    @property
    def kind(self) -> type[Densities]:
        return class_model_named(self.class_model)

    @property
    def expected_classes(self) -> int:
        """How many to allow for before the pixels and seeds have been looked at."""
        if self.model:
            return len(self.model.classes)
        counted = isinstance(self.n_classes, int | np.integer)
        return min(int(self.n_classes), MOST_CLASSES) if counted else USUAL_CLASSES  # type: ignore[arg-type]

    @property
    def classifier(self) -> Classifier | None:
        """The model's, if it has learnt texture."""
        return _classifier(self.model)

    def learns(self, seeded: bool) -> bool:
        """Whether to learn texture from the seeds, or at least to try it."""
        if self.model is None and not seeded and self.features not in (None, "values"):
            raise InputError(f"{self.features} features are learnt from seeds, but there are none")
        return seeded and self.model is None and self.features != "values"

    def pixel_bytes(
        self,
        ndim: int,
        bands: int,
        seeded: bool,
        classes: int = 0,
        soft: bool = False,
        atlas: bool = False,
    ) -> int:
        """What the job needs for each pixel at its peak; if `soft`, with all its outputs."""
        classes = classes or self.expected_classes
        if self.classifier or self.learns(seeded):
            return learning_bytes(ndim, bands, classes, soft)
        holds_costs = self.as_published or (self.model and self.model.reach)
        if self.method == DEFAULT_METHOD and not (soft or atlas or holds_costs):
            return mean_field_bytes(bands, classes)
        return pixel_bytes(ndim, bands, classes, self.method, self.connectivity, soft)

    @property
    def tolerance(self) -> float:
        """The loop stops when an iteration changes at most this share of the labels."""
        return 0.0 if self.as_published else _SETTLED_SHARE

    @property
    def estimates_nothing(self) -> bool:
        """Whether a model and its beta are given, and are to be applied as they are."""
        return bool(self.model and self.beta is not None and not (self.refit or self.bias_field))

    def for_fitting(self) -> Self:
        """Those of the default method, which fits the classes for all the others."""
        if self.method == DEFAULT_METHOD:
            return replace(self, as_published=False)
        return replace(self, method=DEFAULT_METHOD, beta=None, connectivity=1, as_published=False)

    def applying(self, model: Model) -> Self:
        """Those that label a part of the image under the model that was fitted to all of it."""
        fixed = replace(self, model=model, beta=model.beta, refit=False, progress=None)
        fixed = replace(fixed, n_classes=None, class_names=None)
        return replace(fixed, method="graphcut") if fixed.classifier else fixed


def _classifier(model: Model | None) -> Classifier | None:
    return model.likelihood if model and isinstance(model.likelihood, Classifier) else None


def _features(asked: str | None, model: Model | None, for_values: list[str]) -> str | None:
    """The features that go with the model, and with the given options of Gaussian classes."""
    if asked is not None:
        checks.one_of("features", asked, FEATURES)
    learnt = _classifier(model)
    held = learnt.features if learnt else "values"
    if model and asked not in (None, held):
        raise InputError(f"the model has learnt from {held} features: leave out features")
    if for_values and (learnt or asked not in (None, "values")):
        raise InputError(
            f'{for_values[0]} applies only to features="values"; classes that are learnt from '
            "texture are labelled by one graph cut, and are not refitted"
        )
    return "values" if for_values else asked
