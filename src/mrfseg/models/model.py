"""Fitted classes in the image's own units, with the prior that goes with them."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Protocol, Self

import numpy as np

from mrfseg import checks
from mrfseg.errors import InputError
from mrfseg.models import CLASS_MODELS, DEFAULT_CLASS_MODEL, file
from mrfseg.models.densities import Densities
from mrfseg.models.standardizer import Standardizer


class Likelihood(Protocol):
    """Classes that means and covariances cannot describe, such as mixtures or a classifier."""

    @property
    def reach(self) -> int:
        """How many pixels away lie the furthest values on which a pixel's costs depend."""
        ...

    def costs(
        self, bands: list[np.ndarray], inside: np.ndarray, spacing: tuple[float, ...] | None
    ) -> np.ndarray:
        """Costs in nats, as a new float32 array `(K, *grid)`, from the bands that the model uses.

        The bands are in the image's own units and type, and may be NaN where not `inside`.
        """
        ...

    def reordered(self, order: np.ndarray) -> Self:
        """With class `order[k]` in place `k`."""
        ...


@dataclass(eq=False)
class Model:
    """Classes, and the prior that goes with them.

    For one band, `means` and `covariances` may each be one number a class; the latter are then
    variances. One covariance, of shape `(C, C)`, serves all classes.

    >>> Model([60, 100], [15**2, 20**2]).covariances.shape
    (2, 1, 1)
    """

    means: np.ndarray
    """Shape `(K, C)`."""
    covariances: np.ndarray
    """Shape `(K, C, C)`."""
    _: KW_ONLY
    class_model: str = DEFAULT_CLASS_MODEL
    parameters: dict[str, float] = None  # type: ignore[assignment]
    """The class model's own, such as the `degrees` of `"student"`."""
    weights: np.ndarray = None  # type: ignore[assignment]
    """The prior weight of each class; equal unless given."""
    classes: np.ndarray = None  # type: ignore[assignment]
    """The label of each class; from 1 up unless given."""
    class_names: dict[int, str] | None = None
    band_names: tuple[str, ...] | None = None
    bands: np.ndarray = None  # type: ignore[assignment]
    """Indices of the bands that are used. The others were constant, or followed from these."""
    constants: np.ndarray = None  # type: ignore[assignment]
    """Shape `(n, len(bands))`: values, such as saturation, that take the nearest class."""
    padding: np.ndarray = None  # type: ignore[assignment]
    """Likewise the values that stand for no data, which get label 0."""
    likelihood: Likelihood | None = None
    """If there is one, it gives the costs, and the means and covariances only sum it up."""
    method: str | None = None
    connectivity: int | None = None
    beta: float | None = None
    """For that method and connectivity."""
    grain: float = 1.0
    """How many pixels wide the noise is, where the structure is wider still."""
    temperature: float | None = None
    """If there is one, a pixel's log odds are divided by it, so that its doubt is honest."""
    rim_width: int = 0
    """A class this thin or thinner, between two that it is a blend of, is shared between them."""

    def __post_init__(self) -> None:
        means = _numbers("means", self.means)
        if means.ndim not in (1, 2) or not means.size:
            raise InputError(f"means must have shape (classes, bands), not {means.shape}")
        self.means = means.reshape(len(means), -1)
        k, c = self.means.shape
        covariances = _numbers("covariances", self.covariances)
        if c == 1 and covariances.size in (1, k):
            covariances = covariances.reshape(-1, 1, 1)
        if covariances.shape not in ((c, c), (1, c, c), (k, c, c)):
            raise InputError(f"covariances must have shape {(k, c, c)}, not {covariances.shape}")
        self.covariances = np.broadcast_to(covariances, (k, c, c)).copy()

        self.weights = _numbers(
            "weights", np.full(k, 1 / k) if self.weights is None else self.weights
        )
        if self.weights.shape != (k,) or self.weights.min() <= 0:
            raise InputError(f"weights must be {k} positive numbers, not {self.weights.tolist()}")
        self.classes = _distinct("classes", self.classes, range(1, k + 1), 1, 2**32)
        if len(self.classes) != k:
            raise InputError(f"there are {k} means, but {len(self.classes)} classes")
        self.bands = _distinct("bands", self.bands, range(c), 0, c)
        self.constants, self.padding = (
            _numbers(name, [] if values is None else values).reshape(-1, len(self.bands))
            for name, values in (("constants", self.constants), ("padding", self.padding))
        )
        names = (self.class_names or {}).items()
        self.class_names = {int(code): str(name) for code, name in names if name is not None}
        self.band_names = tuple(map(str, self.band_names)) if self.band_names else None
        if self.band_names and len(self.band_names) != c:
            raise InputError(f"there are {c} bands, but {len(self.band_names)} band names")
        checks.strength("beta", self.beta)
        if not 1 <= self.grain < np.inf:
            raise InputError(f"grain must be 1 or more, not {self.grain}")
        if self.temperature is not None and not checks.is_positive(self.temperature):
            raise InputError(f"temperature must be positive, not {self.temperature}")
        checks.whole_number("rim_width", self.rim_width, 0)
        if self.rim_width and k > 127:
            raise InputError(f"rim_width must be 0 with as many as {k} classes")
        if (bad := self.classes[~_positive_definite(self.used_covariances)]).size:
            raise InputError(f"the covariance of class {bad[0]} is not positive definite")
        defaults = _parameters(class_model_named(self.class_model).around(self.means))
        given = {name: float(value) for name, value in (self.parameters or {}).items()}
        if unknown := given.keys() - defaults.keys():
            raise InputError(f"{self.class_model} classes have no parameter {min(unknown)!r}")
        _numbers("parameters", list(given.values()))
        self.parameters = defaults | given
        self.densities()  # The class model checks their ranges.

    @classmethod
    def of(cls, class_model: str, classes: Densities, **others: Any) -> "Model":
        others |= {"class_model": class_model, "parameters": _parameters(classes)}
        return cls(classes.means, classes.covariances, **others)

    def fitted(self, classes: Densities) -> "Model":
        """The same model, with the numbers of these classes."""
        means, covariances = classes.means, classes.covariances
        return replace(self, means=means, covariances=covariances, parameters=_parameters(classes))

    def densities(self, bands: Sequence[int] | None = None) -> Densities:
        """The classes over the bands in use, or over these."""
        used = self.bands if bands is None else np.array(bands)
        covariances = self.covariances[:, used[:, None], used]
        kind = class_model_named(self.class_model)
        return kind(self.means[:, used], covariances, **self.parameters)

    @property
    def reach(self) -> int:
        """How many pixels away lie the furthest values on which a pixel's costs depend."""
        return self.likelihood.reach if self.likelihood else 0

    def costs(
        self, bands: list[np.ndarray], inside: np.ndarray, spacing: tuple[float, ...] | None = None
    ) -> np.ndarray:
        """What each class costs at each pixel, as float32 `(K, *grid)`, from the bands in use."""
        if self.likelihood:
            return self.likelihood.costs(bands, inside, spacing)
        classes = self.densities()
        units = Standardizer.of_classes(classes)
        return units.inward(classes).costs(units.features(bands, inside))

    @property
    def used_covariances(self) -> np.ndarray:
        return self.covariances[:, self.bands[:, None], self.bands]

    def reordered(self, order: np.ndarray) -> "Model":
        """The same labels, given to the classes in another order."""
        return replace(
            self,
            means=self.means[order],
            covariances=self.covariances[order],
            weights=self.weights[order],
            likelihood=self.likelihood and self.likelihood.reordered(order),
        )

    def band_order(self, names: Sequence[str] | None, count: int) -> list[int]:
        """Where each of the model's bands lies among an image's."""
        return band_order(self.band_names, self.means.shape[1], names, count)

    def to_json(self) -> str:
        return file.encode(vars(self))

    @classmethod
    def from_json(cls, text: str | bytes) -> "Model":
        stored = file.decode(text)
        if odd := stored.keys() ^ {field.name for field in fields(cls)}:
            raise InputError(f"the model is damaged: {min(odd)!r} is missing or unknown")
        try:
            return cls(**stored)
        except (TypeError, ValueError, AttributeError) as error:
            raise InputError(f"the model is damaged: {error}") from error

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write JSON, whole or not at all."""
        from mrfseg.io import atomic

        atomic.check_target(Path(path), set())
        with atomic.staging() as stage:
            stage(Path(path)).write_text(self.to_json(), encoding="utf-8")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Model":
        from mrfseg.io.scan import naming

        with naming(Path(path)):
            return cls.from_json(Path(path).read_bytes())


def band_order(
    wanted_names: Sequence[str] | None, wanted: int, names: Sequence[str] | None, count: int
) -> list[int]:
    """Where each of a model's bands lies among an image's: by name if both have names."""
    if wanted_names and names and [*names] != [*wanted_names]:
        for name in wanted_names:
            if [*names].count(name) != 1 or [*wanted_names].count(name) > 1:
                raise InputError(
                    f"the model needs exactly one band named {name!r}, "
                    f"but the image has {', '.join(names)}"
                )
        return [[*names].index(name) for name in wanted_names]
    if count != wanted:
        raise InputError(f"the model has {wanted} bands, but the image has {count}")
    return list(range(count))


def class_model_named(name: str) -> type[Densities]:
    checks.one_of("class_model", name, CLASS_MODELS)
    return resolve_name(CLASS_MODELS[name])


def _parameters(classes: Densities) -> dict[str, float]:
    shared = {field.name for field in fields(Densities)}
    return {f.name: getattr(classes, f.name) for f in fields(classes) if f.name not in shared}


def _positive_definite(covariances: np.ndarray) -> np.ndarray:
    """Judged by their correlations, so that the bands' units do not matter."""
    scales = np.sqrt(np.abs(covariances.diagonal(axis1=1, axis2=2))) + 1e-300
    unit = covariances / scales[:, None] / scales[:, :, None]
    symmetric = np.abs(unit - unit.transpose(0, 2, 1)).max(axis=(1, 2)) < 1e-5
    return symmetric & (np.linalg.eigvalsh(unit)[:, 0] > 1e-13)


def _numbers(name: str, values: Any) -> np.ndarray:
    array = np.array(values, float)
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite")
    return array


def _distinct(name: str, values: Any, default: range, lowest: int, end: int) -> np.ndarray:
    array = np.array(default if values is None else values)
    whole = array.ndim == 1 and array.dtype.kind in "iu" and 0 < len(set(array)) == len(array)
    if not whole or array.min() < lowest or array.max() >= end:
        raise InputError(
            f"{name} must be distinct integers from {lowest} to {end - 1}, not {array.tolist()}"
        )
    return array.astype(np.int64)
