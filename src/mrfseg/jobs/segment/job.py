"""`segment` in memory, as its stages. Tiles and batches run the same on their samples."""

import warnings
from pkgutil import resolve_name

import numpy as np

from mrfseg.errors import InputError, SegmentationWarning
from mrfseg.grid import neighbour_offsets
from mrfseg.jobs.inputs import NOTHING_LEFT, Scene
from mrfseg.jobs.segment import default, published
from mrfseg.jobs.segment.costs import without_padding
from mrfseg.jobs.segment.guidance import Bands, Guide
from mrfseg.jobs.segment.label import Labelled
from mrfseg.jobs.segment.methods import pixel_bytes
from mrfseg.jobs.segment.refit import Fit
from mrfseg.jobs.segment.result import Segmentation
from mrfseg.jobs.segment.sample import Sample, sample_of
from mrfseg.jobs.segment.settings import Settings
from mrfseg.jobs.segment.shading import corrected, gain_field
from mrfseg.models.mismatch import check_described
from mrfseg.resources import check_memory

_RERUN_PIXELS = 1 << 15


def segment(
    scene: Scene,
    settings: Settings,
    sample: Sample | None = None,
    last: Labelled | None = None,
    is_tile: bool = False,
) -> Segmentation:
    """Fit a model to the scene, or to this `sample` of it, and label the scene under that model.

    `last` is an earlier labelling of the same scene, from which a rerun can start. One tile
    of an image is not judged on whether the model describes it, since the whole image has been.
    """
    if not scene.mask.any():
        raise InputError(NOTHING_LEFT)
    guide = Guide.of(sample.seeded if sample else scene, settings)
    check_method(settings, scene.mask.shape, guide.planes)
    grid, method = scene.mask.shape, (settings.method, settings.connectivity)
    each = pixel_bytes(len(grid), len(scene.bands), guide.planes, *method, soft=False)
    check_memory(scene.mask.size * each, f"segmenting {grid} pixels into {guide.planes} classes")

    # Work on the box around the mask and the bands that tell something, with classes from 1 up.
    box, bands = scene.box(), Bands.of(scene, settings.model)
    working = bands.picked(guide.indexed(scene.cropped(box)))
    given = settings.model and bands.narrowed(settings.model)
    if sample:
        sample = sample.each(lambda part: bands.picked(guide.indexed(part)))

    recipe = published if settings.as_published else default
    if given and settings.estimates_nothing:
        fit = Fit(given)
    else:
        sample = sample or sample_of(working, settings.rng, _RERUN_PIXELS if last else None)
        fit = recipe.fit(sample, guide.n_classes, given, settings)
    working = without_padding(corrected(working, fit), fit.model)
    if given and not is_tile:
        check_described(working.bands, working.mask, given)
    labelled = recipe.label(working, fit, settings, last)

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
