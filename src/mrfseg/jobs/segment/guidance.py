"""How the user's classes and bands map to the working ones, and back."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mrfseg import checks
from mrfseg.errors import InputError
from mrfseg.jobs.inputs import ClassCount, Scene
from mrfseg.jobs.segment.settings import MOST_CLASSES, USUAL_CLASSES, Names, Settings
from mrfseg.models import screening
from mrfseg.models.model import Model
from mrfseg.models.standardizer import Standardizer
from mrfseg.sampling import spread_out

_BAND_SITES = 1 << 13


class Guide(NamedTuple):
    """The classes on which the count, the seeds, the priors and the model agree."""

    n_classes: ClassCount
    codes: np.ndarray | None
    """The label of each class; None where classes are to be numbered by rising mean."""
    names: Names
    notes: list[str]

    @classmethod
    def of(cls, scene: Scene, settings: Settings) -> "Guide":
        asked, model, names = settings.n_classes, settings.model, settings.class_names
        counts, notes = {}, []
        if asked is not None and not (isinstance(asked, str) and asked == "auto"):
            checks.whole_number('n_classes, unless "auto",', asked, 1)
            counts["n_classes is {}"] = int(asked)
        codes = model.classes if model else None
        if model:
            counts["the model has {} classes"] = len(model.classes)
        if scene.seeds is not None:
            codes = _seed_classes(scene.seeds, scene.mask, codes, names)
            counts["the seeds mark {} classes"] = len(codes)
            notes = lost_seeds(int(np.count_nonzero(scene.seeds[~scene.mask])))
        if scene.priors:
            counts["the priors have {} classes"] = len(scene.priors)
            codes = np.arange(1, len(scene.priors) + 1) if codes is None else codes

        if len(set(counts.values())) > 1:
            raise InputError(", but ".join(text.format(count) for text, count in counts.items()))
        if not counts and asked is None:
            raise InputError('give n_classes (a number or "auto"), seeds, priors or a model')
        count: ClassCount = next(iter(counts.values())) if counts else "auto"
        if count != "auto" and count > MOST_CLASSES:
            raise InputError(f"{count} classes are more than the limit of {MOST_CLASSES}")
        if not (names is None or isinstance(names, Mapping) or count in ("auto", len(names))):
            raise InputError(f"there are {count} classes, but {len(names)} class names")
        return cls(count, codes, {} if names is None else names, notes)

    @property
    def planes(self) -> int:
        """The number of classes to allow for."""
        return USUAL_CLASSES if self.n_classes == "auto" else self.n_classes

    def indexed(self, scene: Scene) -> Scene:
        """The scene with seeds that number the classes from 1, in the order of `codes`."""
        if scene.seeds is None or self.codes is None:
            return scene
        marked, order = scene.seeds > 0, np.argsort(self.codes)
        indices = np.zeros(marked.shape, np.min_scalar_type(len(order)))
        indices[marked] = order[self.codes[order].searchsorted(scene.seeds[marked])] + 1
        return replace(scene, seeds=indices)

    def order(self, model: Model) -> np.ndarray:
        """The model's classes in the order in which users get them."""
        if self.codes is None:
            return np.argsort(model.means.sum(axis=1), kind="stable")
        return np.arange(len(model.means))

    def named(self, model: Model) -> Model:
        codes = np.arange(1, len(model.means) + 1) if self.codes is None else self.codes
        names = _by_code(self.names, codes)
        known = {code: name for code, name in names.items() if int(code) in codes}
        return replace(model, classes=codes, class_names=(model.class_names or {}) | known)


def lost_seeds(count: int) -> list[str]:
    note = f"{count} seeded pixels lie on no-data or outside the mask, and were not used."
    return [note] if count else []


def _by_code(names: Names, codes: np.ndarray) -> Mapping[int, str]:
    return names if isinstance(names, Mapping) else dict(zip(codes.tolist(), names, strict=False))


def _seed_classes(
    marks: np.ndarray, inside: np.ndarray, known: np.ndarray | None, names: Names | None
) -> np.ndarray:
    """The codes of the classes: those that are `known` from a model, or else those marked."""
    marked = marks > 0
    present = np.unique(marks[marked]).astype(np.int64)

    def shown(code: int) -> str:
        name = _by_code(names or {}, present if known is None else known).get(int(code))
        return f"{code} ({name})" if name else str(code)

    if known is not None:
        if (unknown := np.setdiff1d(present, known)).size:
            code = shown(unknown[0])
            raise InputError(f"the seeds hold code {code}, which the model does not have")
    elif len(present) < 2:
        held = f"only class {shown(present[0])}" if len(present) else "none"
        raise InputError(f"seeds must mark at least two classes, but mark {held}")
    elif (hidden := np.setdiff1d(present, marks[marked & inside])).size:
        code = shown(hidden[0])
        raise InputError(f"every seed of class {code} lies on no-data or outside the mask")
    return present if known is None else known


class Bands(NamedTuple):
    """The bands that are worked on, and some pixels of all the model's bands."""

    used: np.ndarray
    in_image: list[int]
    points: np.ndarray
    names: tuple[str, ...] | None

    @classmethod
    def of(cls, scene: Scene, model: Model | None) -> "Bands":
        if model is None:
            points = scene.values(spread_out(scene.mask, _BAND_SITES))
            used = screening.independent_bands(points)
            return cls(np.array(used), used, points, scene.band_names)
        order = model.band_order(scene.band_names, len(scene.bands))
        in_image = [order[band] for band in model.bands]
        if empty := {*in_image} & {*scene.empty_bands}:
            raise InputError(f"the model needs band {scene.band_name(min(empty))}, which is empty")
        points = scene.values(spread_out(scene.mask, _BAND_SITES))[order]
        return cls(model.bands, in_image, points, model.band_names)

    def picked(self, scene: Scene) -> Scene:
        return replace(scene, bands=[scene.bands[index] for index in self.in_image])

    def narrowed(self, model: Model) -> Model:
        return replace(
            model,
            means=model.means[:, self.used],
            covariances=model.used_covariances,
            bands=np.arange(len(self.used)),
            band_names=None,
        )

    def widened(self, model: Model, settings: Settings) -> Model:
        """With the unused bands put back, as they follow from the used ones."""
        means, covariances = model.means, model.covariances
        if (given := settings.model) and not settings.refit:
            means, covariances = given.means, given.covariances
        elif len(self.used) < len(self.points):
            units = Standardizer.of_points(self.points)
            points = units.points(self.points)
            slopes = np.linalg.lstsq(points[self.used].T, points.T)[0]
            slopes *= units.scale / units.scale[self.used, None]
            slopes[:, self.used] = np.eye(len(self.used))
            means = (means - units.origin[self.used]) @ slopes + units.origin
            means[:, self.used] = model.means
            covariances = slopes.T @ covariances @ slopes
        return replace(
            model, means=means, covariances=covariances, bands=self.used, band_names=self.names
        )

    def notes(self, scene: Scene) -> list[str]:
        unused = {*range(len(self.points))} - {*self.used.tolist(), *scene.empty_bands}
        empty = ", ".join(map(scene.band_name, scene.empty_bands))
        redundant = ", ".join(self.names[b] if self.names else str(b + 1) for b in sorted(unused))
        reasons = {"wholly no-data": empty, "constant or redundant": redundant}
        return [f"Bands left out as {why}: {which}." for why, which in reasons.items() if which]
