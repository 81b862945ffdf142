"""All that `refine` decides from a survey, after which each pixel needs only its surroundings."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from mrfseg.errors import InputError
from mrfseg.jobs.refine.coarseness import Coarseness, blur_of, estimated_coarseness
from mrfseg.jobs.refine.inputs import Pixels, Request
from mrfseg.jobs.refine.lines import like_neighbours
from mrfseg.jobs.refine.probabilities import Encoding
from mrfseg.jobs.refine.sample import Sample
from mrfseg.jobs.refine.sharpening import Sharpening
from mrfseg.jobs.refine.smoothing import Evidence, Smoothing
from mrfseg.jobs.refine.strength import strength_for
from mrfseg.jobs.refine.survey import Survey, window_sides
from mrfseg.labelling import likeliest
from mrfseg.sampling import SAMPLE_PIXELS

_FEWEST_SPECKS = 5


class Outcome(NamedTuple):
    indices: np.ndarray
    """Each pixel's plane, or -1 where there is no data."""
    changed: np.ndarray
    """Where that is not the input's likeliest."""
    evidence: Evidence
    """What the indices were chosen by."""


@dataclass(frozen=True, eq=False)
class Plan:
    encoding: Encoding
    classes: np.ndarray
    """The label of each plane."""
    sharpening: Sharpening | None
    smoothing: Smoothing

    @classmethod
    def of(cls, survey: Survey, request: Request) -> Self:
        encoding, classes = _encoding_and_classes(survey, request)
        sample, neighbourhood = sample_of(survey, encoding), request.neighbourhood
        if coarseness := coarseness_of(sample, request):
            sharpening = Sharpening.of(sample, coarseness, neighbourhood.fine_axes)
            stride = max(coarseness.strides)
            smoothing = Smoothing.after_sharpening(sample, neighbourhood, stride, request.beta)
            return cls(encoding, classes, sharpening, smoothing)
        if request.beta is not None:
            return cls(
                encoding, classes, None, Smoothing.with_beta(sample, neighbourhood, request.beta)
            )
        strength = strength_for(sample)
        return cls(
            encoding, classes, None, Smoothing.with_strength(sample, neighbourhood, strength)
        )

    @property
    def notes(self) -> list[str]:
        note = "Code 0 was refined as a class, and keeps its label. Give a mask if it is no data."
        return [note] * (0 in self.encoding.codes)

    @property
    def reach(self) -> int:
        """How far beyond a tile its costs depend on the pixels."""
        return self.sharpening.reach if self.sharpening else self.smoothing.shortest_line

    def applied(self, pixels: Pixels, origin: tuple[int, ...]) -> Outcome:
        """Label the part of the image that begins at `origin`. It overwrites the pixels' values."""
        scene, seeds = pixels.scene, None
        planes, inside = self.encoding.planes(pixels.values, scene.mask)
        if scene.seeds is not None:
            seeds = np.full(inside.shape, -1, np.int32)
            for index, code in enumerate(self.classes.tolist()):
                seeds[(scene.seeds == code) & inside] = index
        evidence = given = Evidence(planes, inside, scene.bands, seeds)
        if self.sharpening:
            evidence = given._replace(planes=self.sharpening.applied(given, origin))
        indices = self.smoothing.labels(evidence)
        return Outcome(indices, (indices != likeliest(planes)) & inside, evidence)

    def labels(self, outcome: Outcome) -> np.ndarray:
        return np.append(self.classes, np.int32(0))[outcome.indices]

    def probabilities(self, outcome: Outcome) -> np.ndarray:
        """The refined probabilities, shape `(*grid, K)`."""
        planes = self.smoothing.probabilities(outcome.evidence, outcome.indices)
        return np.moveaxis(planes[: len(self.classes)], 0, -1)


def surveyed(pixels: Pixels, request: Request, origin: tuple[int, ...]) -> Survey | None:
    """Survey the part of the image that begins at `origin`; None if it holds no data."""
    values, scene = pixels
    if not scene.mask.any():
        return None
    sides = window_sides(request.grid, request.neighbourhood.fine_axes)
    is_sampled = math.prod(request.grid) > SAMPLE_PIXELS
    return Survey.of(values, scene.mask, scene.bands, scene.seeds, sides, origin, is_sampled)


def sample_of(survey: Survey, encoding: Encoding) -> Sample:
    """The survey's windows as probabilities."""
    shape = _sample_shape(survey)
    values, bands = (each.reshape(len(each), *shape) for each in (survey.values, survey.bands))
    return Sample(*encoding.planes(values.copy(), survey.inside.reshape(shape)), bands)


def _sample_shape(survey: Survey) -> tuple[int, ...]:
    """The windows' shape, without the axes along which they are single pixels, unless all are."""
    count, *sides = survey.inside.shape
    return (count, *([side for side in sides if side > 1] or [1]))


def coarseness_of(sample: Sample, request: Request) -> Coarseness | None:
    """How coarse the probabilities are, or None if they are to be taken as they are."""
    if request.beta == 0 or not sample.edge_scales:
        return None
    if not (strides := request.strides):
        return estimated_coarseness(sample, request.neighbourhood)
    if max(strides) == 1:
        return None
    return Coarseness(strides, request.is_enlarged or blur_of(sample) < max(strides) / 3)


def _encoding_and_classes(survey: Survey, request: Request) -> tuple[Encoding, np.ndarray]:
    encoding, seeded = Encoding.of(survey, request.is_fractional), survey.seed_codes
    if encoding.codes:
        # Seeds may bring a class that the map lacks.
        listed = np.ravel(seeded if request.classes is None else request.classes)
        others = _checked_classes(listed[listed != 0], None)
        codes = _checked_classes(np.unique([*encoding.codes, *seeded, *others]), None)
        background = [0] * (0 in listed or _zero_is_a_class(survey, request))
        return Encoding(codes=(*codes.tolist(), *background)), codes
    count = max(len(survey.values), 2)
    given = np.arange(1, count + 1) if request.classes is None else request.classes
    codes = _checked_classes(given, count)
    if len(unknown := np.setdiff1d(seeded, codes)):
        if request.classes is None and len(seeded) == count:
            return encoding, _checked_classes(seeded, count)
        raise InputError(
            f"the seeds hold {unknown[0]}, but the planes' classes are {codes.tolist()}: "
            "give each plane's label with classes= (--classes)"
        )
    return encoding, codes


def _zero_is_a_class(survey: Survey, request: Request) -> bool:
    """Whether the 0 in a map of labels is a classifier's background, rather than no data.

    It is if the map is coarser than its image, as a network's is. It also is if 0 errs as classes
    do, with specks of it among the others and specks of them in it.
    """
    if survey.extremes[0] > 0:
        return False
    if request.strides and max(request.strides) > 1:
        return True
    labelled = np.where(survey.inside, survey.values[0] > 0, np.int32(-1))
    labelled = labelled.reshape(_sample_shape(survey))
    specks = labelled[like_neighbours(labelled, labelled.ndim - 1)[0] == 0]
    return all(np.count_nonzero(specks == kind) >= _FEWEST_SPECKS for kind in (0, 1))


def _checked_classes(classes: ArrayLike, count: int | None) -> np.ndarray:
    codes = np.asarray(classes)
    count = count or codes.size
    whole = codes.dtype.kind in "uif" and np.all((codes % 1 == 0) & (codes > 0) & (codes < 2**31))
    if not whole or codes.shape != (count,) or len(np.unique(codes)) < count:
        raise InputError(
            f"classes must be {count} different whole numbers from 1, one for each plane, as 0 "
            f"means no data; not {codes.tolist()}"
        )
    return codes.astype(np.int32)
