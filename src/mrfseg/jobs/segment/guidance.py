"""How the user's classes and bands map to the working ones, and back."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mrfseg import checks
from mrfseg.errors import InputError
from mrfseg.io.scan import Scan
from mrfseg.jobs import inputs
from mrfseg.jobs.inputs import ClassCount, Scene
from mrfseg.jobs.segment.settings import MOST_CLASSES
from mrfseg.models import screening
from mrfseg.models.frame import Frame
from mrfseg.models.model import Model
from mrfseg.models.sites import spread_out

Names = Mapping[int, str] | Sequence[str]


class Guide(NamedTuple):
    n_classes: ClassCount
    codes: np.ndarray | None
    """The label of each class; None where classes are to be numbered by rising mean."""
    names: Names
    notes: list[str]

    def named(self, model: Model) -> Model:
        codes = np.arange(1, len(model.means) + 1) if self.codes is None else self.codes
        names = self.names
        if not isinstance(names, Mapping):
            names = dict(zip(codes.tolist(), names, strict=False))
        known = {code: name for code, name in names.items() if int(code) in codes}
        return replace(model, classes=codes, class_names=(model.class_names or {}) | known)


def guided(
    scene: Scene,
    n_classes: ClassCount | None,
    seeds: ArrayLike | Scan | None,
    priors: ArrayLike | Scan | None,
    model: Model | None,
    names: Names | None,
) -> tuple[Scene, Guide]:
    """The scene with its seeds and priors, and the classes on which all that was given agrees."""
    counts, notes = {}, []
    if n_classes is not None and not (isinstance(n_classes, str) and n_classes == "auto"):
        checks.whole_number('n_classes, unless "auto",', n_classes, 1)
        counts["n_classes is {}"] = int(n_classes)
    codes = model.classes if model else None
    if model:
        counts["the model has {} classes"] = len(model.classes)
    if seeds is not None:
        marks = inputs.whole_codes(seeds, scene.mask.shape)
        codes = _seed_classes(marks, scene.mask, codes)
        scene = replace(scene, seeds=seed_indices(marks, codes))
        counts["the seeds mark {} classes"] = len(codes)
        notes = lost_seeds(int(np.count_nonzero(marks[~scene.mask])))
        if names is None and isinstance(seeds, Scan):
            names = seeds.class_names
    if priors is not None:
        planes = inputs.prior_planes(priors, scene.mask.shape)
        scene = replace(scene, priors=planes)
        counts["the priors have {} classes"] = len(planes)
        codes = np.arange(1, len(planes) + 1) if codes is None else codes

    if len(set(counts.values())) > 1:
        raise InputError(", but ".join(text.format(count) for text, count in counts.items()))
    if not counts and n_classes is None:
        raise InputError('give n_classes (a number or "auto"), seeds, priors or a model')
    count: ClassCount = next(iter(counts.values())) if counts else "auto"
    if count != "auto" and count > MOST_CLASSES:
        raise InputError(f"{count} classes are more than the limit of {MOST_CLASSES}")
    if names is not None and not isinstance(names, Mapping) and count not in ("auto", len(names)):
        raise InputError(f"there are {count} classes, but {len(names)} class names")
    return scene, Guide(count, codes, {} if names is None else names, notes)


def lost_seeds(count: int) -> list[str]:
    note = f"{count} seeded pixels lie on no-data or outside the mask, and were not used."
    return [note] if count else []


def _seed_classes(marks: np.ndarray, inside: np.ndarray, known: np.ndarray | None) -> np.ndarray:
    """The codes of the classes."""
    marked = marks > 0
    present = np.unique(marks[marked]).astype(np.int64)
    if known is not None:
        if (unknown := np.setdiff1d(present, known)).size:
            raise InputError(f"the seeds hold code {unknown[0]}, which the model does not have")
    elif len(present) < 2:
        raise InputError(f"seeds must mark at least two classes, but hold codes {present.tolist()}")
    elif (hidden := np.setdiff1d(present, marks[marked & inside])).size:
        raise InputError(f"every seed of class {hidden[0]} lies on no-data or outside the mask")
    return present if known is None else known


def seed_indices(marks: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Seeds with these codes, as `Scene` holds them."""
    marked, order = marks > 0, np.argsort(codes)
    indices = np.zeros(marks.shape, np.min_scalar_type(len(codes)))
    indices[marked] = order[codes[order].searchsorted(marks[marked])] + 1
    return indices


class Bands(NamedTuple):
    """The bands that are worked on, and some pixels of all the model's bands."""

    used: np.ndarray
    in_image: list[int]
    points: np.ndarray
    names: tuple[str, ...] | None

    @classmethod
    def of(cls, scene: Scene, model: Model | None) -> "Bands":
        points = scene.values(spread_out(scene.mask, 1 << 13))
        if model is None:
            used = screening.independent_bands(points)
            return cls(np.array(used), used, points, scene.band_names)
        order = model.band_order(scene.band_names, len(scene.bands))
        return cls(
            model.bands, [order[band] for band in model.bands], points[order], model.band_names
        )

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

    def widened(self, model: Model, given: Model | None, refitted: bool) -> Model:
        """With the unused bands put back, as they follow from the used ones."""
        means, covariances = model.means, model.covariances
        if given and not refitted:
            means, covariances = given.means, given.covariances
        elif len(self.used) < len(self.points):
            frame = Frame.of_points(self.points)
            points = frame.points(self.points)
            slopes = np.linalg.lstsq(points[self.used].T, points.T)[0]
            slopes *= frame.scale / frame.scale[self.used, None]
            slopes[:, self.used] = np.eye(len(self.used))
            means = (means - frame.origin[self.used]) @ slopes + frame.origin
            means[:, self.used] = model.means
            covariances = slopes.T @ covariances @ slopes
        return replace(
            model, means=means, covariances=covariances, bands=self.used, band_names=self.names
        )

    def notes(self) -> list[str]:
        unused = np.setdiff1d(np.arange(len(self.points)), self.used)
        shown = ", ".join(self.names[band] if self.names else str(band + 1) for band in unused)
        return [f"Bands left out as constant or redundant: {shown}."] if shown else []
