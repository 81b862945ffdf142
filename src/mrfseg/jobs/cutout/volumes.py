"""Cutting objects out of a volume, one at a time, from strokes on a slice or two."""

import numpy as np

from mrfseg.distance import distance_to_outside
from mrfseg.features.pretrained import Backbone
from mrfseg.features.resample import enlarged
from mrfseg.io.windows import Window, extent
from mrfseg.jobs.cutout.cropping import closer_look, enclosed
from mrfseg.jobs.cutout.cutting import EnergyWeights, find, trace
from mrfseg.jobs.cutout.placement import WorkingCopy, anchored_parts, label_at_frame
from mrfseg.jobs.cutout.scores import patch_scores
from mrfseg.jobs.cutout.starts import from_odds
from mrfseg.jobs.cutout.subject import Subject
from mrfseg.jobs.cutout.voxels import Preprocessing, core_of_box, object_odds, working_copy
from mrfseg.loop import Progress
from mrfseg.windows import bounding, corner_of, grown, relative, whole, widened

_FINDING_COPY = Preprocessing(voxels=80_000, knee=0.67, blur_share=1, texture_gain=5)
_TRACING_COPY = Preprocessing(voxels=1_000_000, knee=2.7, blur_share=0.6, texture_gain=0)
_FINDING = EnergyWeights(smoothness=7, softness=1.65, colour_weight=0.5, frame_cost=0, rounds=1)
_TRACING = EnergyWeights(smoothness=5.5, softness=1.65, colour_cap=4.5)
_MOST_WIDENINGS = 2
_STROKE_SAMPLE = 500
_USUAL_GAP = 32  # In voxels: background strokes further off than this say little of a small object.
_REMOTE_ODDS = -6  # Voxels with lower odds are too far off to teach the background's values.
_NECK = 0.7  # Of the object's thickness at its strokes.
_LEAK_COST = 3.0
_SCORE_WEIGHT = 2.0


def background_of(subject: Subject, seeds: np.ndarray, count: int) -> int:
    """Which label of the seeds is the background's."""
    marks = bounding(seeds >= 0)
    window = _grown(marks, subject, _lengths(marks, subject).max() / 4)
    preprocessing = _FINDING_COPY._replace(voxels=_FINDING_COPY.voxels // 4)
    return label_at_frame(working_copy(subject.within(window), seeds[window], preprocessing), count)


def cut(
    subject: Subject,
    seeds: np.ndarray,
    count: int,
    box: Window | None,
    backbone: Backbone | None,
    progress: Progress | None,
) -> tuple[Window, np.ndarray]:
    """The labels in a window, outside which all is background."""
    objects = []
    for label in range(1, count):
        own = np.minimum(seeds, 0) + (seeds == label)
        objects.append((label, *_one_object(subject, own, box, backbone)))
        if progress:
            progress(label, count - 1)
    labels = np.zeros(seeds.shape, np.int8)
    # Where objects overlap the smaller one wins, as a lesion does in an organ.
    for label, window, inside in sorted(objects, key=lambda found: -np.count_nonzero(found[2])):
        labels[window][inside] = label
    window = bounding(labels > 0) if labels.any() else whole(seeds.shape)
    return window, labels[window]


def _one_object(
    subject: Subject, seeds: np.ndarray, box: Window | None, backbone: Backbone | None
) -> tuple[Window, np.ndarray]:
    def found(window: Window, seeds: np.ndarray, backbone: Backbone | None = None) -> np.ndarray:
        copy = working_copy(subject.within(window), seeds[window], _FINDING_COPY)
        odds = object_odds(copy)
        if backbone:
            odds += _SCORE_WEIGHT * patch_scores(subject, backbone, seeds, 2, window, copy.shape)[0]
        return _without_leaks(copy, odds)

    if box:
        window, seeds = enclosed(seeds, box)
        if not (seeds[window] > 0).any():
            seeds[window][_stand_in_stroke(subject, seeds, box, window)] = 1
        if not (seeds[window] > 0).any():
            return window, np.zeros(extent(window), bool)
        rough = found(window, seeds, backbone)
    else:
        window = _around_strokes(subject, seeds)
        rough = found(window, seeds)
        for _ in range(_MOST_WIDENINGS):
            if (wider := _grown_where_reached(window, rough, seeds.shape)) != window:
                window, rough = wider, found(wider, seeds)
        if closer := closer_look(rough, extent(window)):
            window, seeds = enclosed(seeds, relative(closer, [-span.start for span in window]))
        if closer or backbone:
            rough = found(window, seeds, backbone)
    copy = working_copy(subject.within(window), seeds[window], _TRACING_COPY)
    inside = trace(copy, rough, 2, False, _TRACING).astype(np.float32)
    return window, enlarged(inside, extent(window)) > 0.5


def _without_leaks(copy: WorkingCopy, odds: np.ndarray) -> np.ndarray:
    """Cut, and cut again with a price on whatever hung on the object by a narrow neck."""

    def found(odds: np.ndarray, guess: np.ndarray) -> np.ndarray:
        start = from_odds(copy, odds[None], guess, odds > _REMOTE_ODDS, _FINDING)
        return find(copy, start, False, None)

    own, first = copy.seeds > 0, found(odds, odds > 0)
    if first.all():
        return first
    depth = distance_to_outside(first > 0, copy.spacing)
    neck = _NECK * float(np.percentile(depth[own], 75))
    body = anchored_parts(((depth > neck) | own).astype(np.int32), own)
    beyond = distance_to_outside(body == 0, copy.spacing) - neck
    return found(odds - (beyond - 1).clip(0, _LEAK_COST), first * (beyond < 1.5))


def _stand_in_stroke(
    subject: Subject, seeds: np.ndarray, box: Window, window: Window
) -> np.ndarray:
    """A mask of the `window`, to take the place of strokes in a box that has none."""
    guess = seeds[window].copy()
    middle = grown(box, [-(2 * size // 5) for size in extent(box)], box)
    guess[relative(middle, corner_of(window))] = 1
    preprocessing = _FINDING_COPY._replace(texture_gain=0)
    core = core_of_box(working_copy(subject.within(window), guess, preprocessing))
    return (enlarged(core.astype(np.int32), guess.shape) > 0) & (seeds[window] < 0)


def _around_strokes(subject: Subject, seeds: np.ndarray) -> Window:
    """Room for an object that is about as large across its strokes' slices as within them."""

    def sampled(label: int) -> np.ndarray:
        places = np.flatnonzero(seeds == label)
        sample = np.unravel_index(places[:: len(places) // _STROKE_SAMPLE + 1], seeds.shape)
        return np.transpose(sample) * subject.spacing

    strokes = bounding(seeds > 0)
    lengths = _lengths(strokes, subject)
    gap = np.median(np.linalg.norm(sampled(1)[:, None] - sampled(0), axis=2).min(1))
    gap = min(gap, max(2 * lengths.max(), _USUAL_GAP))
    return _grown(
        strokes, subject, np.maximum(2.3 * gap, (lengths.max() - lengths) / 2 + 1.7 * gap)
    )


def _grown_where_reached(window: Window, rough: np.ndarray, shape: tuple[int, ...]) -> Window:
    """The window, grown on each side that the object reaches."""
    sides = zip(
        window, widened(window, shape, 0.5, 1), bounding(rough > 0), rough.shape, strict=True
    )
    return tuple(
        slice((room if at.start == 0 else span).start, (room if at.stop == size else span).stop)
        for span, room, at, size in sides
    )


def _lengths(window: Window, subject: Subject) -> np.ndarray:
    return np.multiply(extent(window), subject.spacing)


def _grown(window: Window, subject: Subject, lengths: np.ndarray) -> Window:
    margins = np.ceil(lengths / np.array(subject.spacing)).astype(int)
    return grown(window, margins.tolist(), whole(subject.shape))
