"""Cutting objects out of a picture."""

import numpy as np

from mrfseg.features.colour import stretch, to_lab, value_range
from mrfseg.features.contrast import over_mean, squared_steps
from mrfseg.features.filters import blur
from mrfseg.features.pretrained import Backbone
from mrfseg.features.resample import enlarged, inpainted, resized, shape_with_pixels, shrunk_seeds
from mrfseg.features.snapping import snap_to
from mrfseg.features.texture import local_deviation
from mrfseg.grid import neighbour_offsets
from mrfseg.io.windows import Window
from mrfseg.jobs.cutout import starts
from mrfseg.jobs.cutout.cropping import closer_look, enclosed
from mrfseg.jobs.cutout.cutting import EnergyWeights, find, trace
from mrfseg.jobs.cutout.placement import WorkingCopy, label_at_frame, outline_weakness
from mrfseg.jobs.cutout.scores import patch_scores
from mrfseg.jobs.cutout.subject import Subject
from mrfseg.loop import Progress
from mrfseg.windows import whole

_FINDING_PIXELS = 16_000
_TRACING_PIXELS = 500_000
_TEXTURE = 4.0
_CLEAR_LEAD = 0.005
_RIM, _CORE = 2.0, 0.9
_TRACING = EnergyWeights(colour_cap=8.0)


class _Pyramid:
    """A picture at three sizes: small for finding objects, medium for tracing them, and its own."""

    def __init__(self, subject: Subject, seeds: np.ndarray) -> None:
        planes, mask, _ = self._subject = subject
        medium = inpainted(*resized(planes, shape_with_pixels(seeds.shape, _TRACING_PIXELS), mask))
        small, _ = resized(medium, shape_with_pixels(seeds.shape, _FINDING_PIXELS))
        # A small object may be all that the range would clip.
        marked = small[:, shrunk_seeds(seeds, small.shape[1:]) >= 0]
        low, high = value_range(medium[:, ::2, ::2])
        self._range = float(marked.min(initial=low)), float(marked.max(initial=high))
        self._seeds, self._medium = seeds, stretch(medium, *self._range)
        plain = self._copy(stretch(small, *self._range))
        texture = _TEXTURE * np.sqrt(local_deviation(plain.features[:1], 1.5))
        self.small = plain._replace(features=np.concatenate([plain.features, texture]))

    def traced(self, rough: np.ndarray, count: int, boxed: bool) -> np.ndarray:
        """Carry labels from the small copy to the picture's own pixels."""
        labels = trace(self._copy(self._medium), rough, count, boxed, _TRACING)
        if labels.shape == self._seeds.shape:
            return labels
        return snap_to(stretch(self._subject.planes, *self._range), labels, self._medium)

    def _copy(self, rgb: np.ndarray) -> WorkingCopy:
        lab = to_lab(rgb)
        steps = over_mean(squared_steps(lab, neighbour_offsets(2, 2)))
        return WorkingCopy(
            lab, steps, shrunk_seeds(self._seeds, lab.shape[1:]), self._subject.spacing
        )


def background_of(subject: Subject, seeds: np.ndarray, count: int) -> int:
    """Which label of the seeds is the background's."""
    return label_at_frame(_Pyramid(subject, seeds).small, count)


def cut(
    subject: Subject,
    seeds: np.ndarray,
    count: int,
    box: Window | None,
    backbone: Backbone | None,
    progress: Progress | None,
) -> tuple[Window, np.ndarray]:
    """The labels in a window, outside which all is background."""
    boxed = box is not None

    def found(
        window: Window, seeds: np.ndarray, told: Progress | None
    ) -> tuple[_Pyramid, np.ndarray]:
        pyramid = _Pyramid(subject.within(window), seeds[window])
        copy, scores = pyramid.small, None
        if backbone:
            stand_in = boxed and not (copy.seeds > 0).any()
            teachers = _with_stand_in(copy, seeds, window) if stand_in else seeds
            scores = patch_scores(subject, backbone, teachers, count, window, copy.shape)
        return pyramid, _rough_labels(copy, count, boxed, scores, told)

    window, seeds = enclosed(seeds, box) if box else (whole(subject.shape), seeds)
    pyramid, rough = found(window, seeds, progress)
    if not boxed and (surroundings := closer_look(rough, subject.shape)):
        window, seeds = enclosed(seeds, surroundings)
        pyramid, rough = found(window, seeds, None)
    return window, np.where(seeds[window] < 0, pyramid.traced(rough, count, boxed), seeds[window])


def _rough_labels(
    copy: WorkingCopy, count: int, boxed: bool, scores: np.ndarray | None, progress: Progress | None
) -> np.ndarray:
    if scores is not None:
        start = starts.from_scores(copy, scores, boxed)
    else:
        start = (starts.in_box if boxed else starts.near_strokes)(copy, count)
    rough = find(copy, start, boxed, progress)
    if boxed and scores is None and (copy.seeds > 0).any():
        rival = find(copy, starts.whole_box(copy, start), boxed, None)
        if outline_weakness(copy, rival) < outline_weakness(copy, rough) - _CLEAR_LEAD:
            return rival
    return rough


def _with_stand_in(copy: WorkingCopy, seeds: np.ndarray, window: Window) -> np.ndarray:
    """Seeds in which the core of what colours alone find in the box takes a stroke's place."""
    core = blur(find(copy, starts.in_box(copy, 2), True, None), _RIM)
    seeds = seeds.copy()
    seeds[window][enlarged(core, seeds[window].shape) > _CORE * core.max()] = 1
    return seeds
