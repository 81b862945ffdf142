"""`segment` in memory, as its stages. Tiles and batches run the same on their samples."""

import warnings
from dataclasses import replace
from functools import partial
from pkgutil import resolve_name

import numpy as np

from mrfseg.errors import InputError, SegmentationWarning
from mrfseg.features.layers import relative
from mrfseg.grid import neighbour_offsets
from mrfseg.jobs.inputs import NOTHING_LEFT, Scene
from mrfseg.jobs.segment import classify, default, published
from mrfseg.jobs.segment.classify import View
from mrfseg.jobs.segment.costs import without_padding
from mrfseg.jobs.segment.guidance import Bands, Guide
from mrfseg.jobs.segment.label import Labelled
from mrfseg.jobs.segment.refit import Fit
from mrfseg.jobs.segment.result import Segmentation
from mrfseg.jobs.segment.sample import Sample, sample_of
from mrfseg.jobs.segment.settings import Settings
from mrfseg.jobs.segment.shading import corrected, gain_field, offset_field
from mrfseg.jobs.segment.strokes import Course, canvas_of, for_exposure, marks_of
from mrfseg.learning.canvas import ArrayCanvas
from mrfseg.models.mismatch import check_described
from mrfseg.resources import check_memory

_RERUN_PIXELS = 1 << 15
_MOST_KEPT_PIXELS = 1 << 22
"""A larger image's features stay with its result only once it has been run again."""


def segment(
    scene: Scene,
    settings: Settings,
    sample: Sample | None = None,
    last: Segmentation | None = None,
    course: Course | None = None,
) -> Segmentation:
    """Fit a model to the scene, or to this `sample` and `course` of it, and label the scene.

    `last` is an earlier result for the same scene, from which a rerun can start.
    """
    if not scene.mask.any():
        raise InputError(NOTHING_LEFT)
    guide = Guide.of(sample.seeded if sample else scene, settings)
    check_method(settings, grid := scene.mask.shape, guide.planes)
    seeded = scene.seeds is not None
    each = settings.pixel_bytes(len(grid), len(scene.bands), seeded, guide.planes)
    check_memory(scene.mask.size * each, f"segmenting {grid} pixels into {guide.planes} classes")

    checked, canvas, local_costs, notes = settings.model is not None, None, None, list[str]()
    if settings.learns(seeded):
        if course is None:
            canvas = canvas_of(scene, last._canvas if last else None)
            course = Course(settings.features, settings.backbone)
            course.add(canvas, marks_of(scene))
        if learnt := course.learnt(guide, settings, scene):
            settings = replace(settings.applying(learnt.model), progress=settings.progress)
            local_costs, notes = learnt.local_costs, [learnt.note]
    elif settings.classifier and not sample:
        used = Bands.of(scene, settings.model).picked(scene)
        settings, notes = for_exposure(settings, ArrayCanvas(used.bands, used.mask, used.spacing))
    view, start = View.of(scene, canvas, local_costs), last._labelled if last else None
    result = _segmented(scene, settings, guide, view, checked, sample, start)
    result.notes += notes
    result._local_costs = local_costs
    result._canvas = canvas if last or scene.mask.size <= _MOST_KEPT_PIXELS else None
    return result


def segment_tile(scene: Scene, settings: Settings, view: View) -> Segmentation:
    """Label a tile under the model that was fitted to its image."""
    return _segmented(scene, settings, Guide.of(scene, settings), view, checked=False)


def _segmented(
    scene: Scene,
    settings: Settings,
    guide: Guide,
    view: View,
    checked: bool,
    sample: Sample | None = None,
    last: Labelled | None = None,
) -> Segmentation:
    """If `checked`, a scene that the given model plainly does not describe is refused."""
    # Work on the box around the mask and the bands that tell something, with classes from 1 up.
    bands = Bands.of(scene, settings.model)
    given = settings.model and bands.narrowed(settings.model)
    if given and settings.classifier:
        box, fit = relative(view.window, view.corner), Fit(given)
        working, label = bands.picked(guide.indexed(scene)), partial(classify.label, view=view)
    else:
        box, recipe = scene.box(), published if settings.as_published else default
        working = bands.picked(guide.indexed(scene.cropped(box)))
        if given and settings.estimates_nothing:
            fit = Fit(given)
        else:
            sample = sample and sample.each(lambda part: bands.picked(guide.indexed(part)))
            sample = sample or sample_of(working, settings.rng, _RERUN_PIXELS if last else None)
            fit = recipe.fit(sample, guide.n_classes, given, settings)
        working = without_padding(corrected(working, fit), fit.model)
        label = partial(recipe.label, last=last)
    if given and checked:
        check_described(working.bands, working.mask, given)
    labelled = label(working, fit, settings)

    order = guide.order(labelled.model)
    model = guide.named(bands.widened(labelled.model.reordered(order), settings))
    labels = np.zeros(scene.mask.shape, np.min_scalar_type(model.classes.max()))
    labels[box] = labelled.coded(model.classes[np.argsort(order)], settings.min_size)
    result = Segmentation(
        labels=labels,
        classes=model.classes,
        scene=scene,
        class_names=model.class_names or {},
        notes=[*guide.notes, *bands.notes(scene), *fit.notes],
        model=model,
        energies=np.array(labelled.energies),
        converged=labelled.converged and fit.converged,
        variance=_variance_in_words(settings, fit),
        bias_field=gain_field(fit, box, scene.mask.shape),
        _offsets=offset_field(fit, box, scene.mask.shape, bands),
        _labelled=labelled,
        _box=box,
        _order=order,
    )
    if guide.codes is None:
        _warn_of_needless_classes(result)
    return result


def check_method(settings: Settings, grid: tuple[int, ...], n_classes: int) -> None:
    """Refuse a grid or a number of classes that the method cannot work on."""
    neighbour_offsets(len(grid), settings.connectivity)
    if settings.solver.check:
        resolve_name(settings.solver.check)(grid, n_classes)


def _variance_in_words(settings: Settings, fit: Fit) -> str:
    if settings.classifier:
        return "not used, as the classes are learnt from texture"
    if settings.model and not settings.refit:
        return "from the model"
    if settings.variance != "auto":
        return {"class": "per class", "shared": "shared"}.get(str(settings.variance), "fixed")
    return fit.variance


def _warn_of_needless_classes(result: Segmentation) -> None:
    codes, classes = result.classes, result.model.densities()
    problems = [f"class {code} has no pixels" for code in codes if int(code) not in result.labels]
    problems += [
        f"classes {codes[k]} and {codes[k + 1]} are nearly alike"
        for k in range(len(codes) - 1)
        if classes.alike(k, k + 1)
    ]
    if problems:
        message = f"{problems[0]}: the image may hold fewer than {len(codes)} classes"
        warnings.warn(message, SegmentationWarning, stacklevel=4)
