"""`segment` in memory, as its stages. Tiles and batches run the same on their samples."""

from functools import partial
from pkgutil import resolve_name

from mrfseg.errors import InputError
from mrfseg.grid import neighbour_offsets
from mrfseg.jobs.inputs import NOTHING_LEFT, Scene
from mrfseg.jobs.segment import classify, default, published
from mrfseg.jobs.segment.assembly import Fitted, result_of
from mrfseg.jobs.segment.classify import View
from mrfseg.jobs.segment.costs import without_padding
from mrfseg.jobs.segment.guidance import Bands, Guide
from mrfseg.jobs.segment.refit import Fit
from mrfseg.jobs.segment.result import Segmentation
from mrfseg.jobs.segment.sample import Sample, sample_of
from mrfseg.jobs.segment.settings import Settings
from mrfseg.jobs.segment.shading import corrected
from mrfseg.jobs.segment.strokes import Approach, Trainer, approach_to
from mrfseg.models.mismatch import check_described
from mrfseg.resources import check_memory, serial_blas
from mrfseg.windows import relative

_RERUN_PIXELS = 1 << 15


@serial_blas
def segment(
    scene: Scene,
    settings: Settings,
    sample: Sample | None = None,
    last: Segmentation | None = None,
    trainer: Trainer | None = None,
) -> Segmentation:
    """Fit a model to the scene, or to this `sample` and `trainer` of it, and label the scene.

    `last` is an earlier result for the same scene, from which a rerun can start.
    """
    guide = _checked_guide(scene, settings, sample)
    approach = approach_to(scene, settings, guide, trainer, last)
    fitted = _fitted(scene, guide, approach, sample, last)
    if settings.model:
        check_described(
            fitted.scene.bands, fitted.scene.mask, fitted.bands.narrowed(settings.model)
        )
    return result_of(scene, guide, approach, fitted, fitted.labelled(approach.settings))


@serial_blas
def segment_tile(scene: Scene, settings: Settings, view: View) -> Segmentation:
    """Label a tile under the model that was fitted to its image."""
    guide, approach = Guide.of(scene, settings), Approach(settings, view, [])
    fitted = _fitted(scene, guide, approach, None, None)
    return result_of(scene, guide, approach, fitted, fitted.labelled(settings))


def check_method(settings: Settings, grid: tuple[int, ...], n_classes: int) -> None:
    """Refuse a grid or a number of classes that the method cannot work on."""
    neighbour_offsets(len(grid), settings.connectivity)
    if settings.traits.check:
        resolve_name(settings.traits.check)(grid, n_classes)


def _checked_guide(scene: Scene, settings: Settings, sample: Sample | None) -> Guide:
    """The classes, once the job is known to be possible and to fit in memory."""
    if not scene.mask.any():
        raise InputError(NOTHING_LEFT)
    guide, grid = Guide.of(sample.seeded if sample else scene, settings), scene.mask.shape
    check_method(settings, grid, guide.planes)
    each = settings.pixel_bytes(len(grid), len(scene.bands), scene.seeds is not None, guide.planes)
    check_memory(scene.mask.size * each, f"segmenting {grid} pixels into {guide.planes} classes")
    return guide


def _fitted(
    scene: Scene, guide: Guide, approach: Approach, sample: Sample | None, last: Segmentation | None
) -> Fitted:
    """The model on the bands that tell something, with classes from 1 up."""
    settings, view, _ = approach
    bands = Bands.of(scene, settings.model)
    given = settings.model and bands.narrowed(settings.model)
    if given and settings.classifier:
        working, box = bands.picked(guide.indexed(scene)), relative(view.window, view.corner)
        return Fitted(working, box, bands, Fit(given), partial(classify.label, view=view))

    box, recipe = scene.box(), published if settings.as_published else default
    working = bands.picked(guide.indexed(scene.cropped(box)))
    if given and settings.estimates_nothing:
        fit = Fit(given)
    else:
        sample = sample and sample.each(lambda part: bands.picked(guide.indexed(part)))
        sample = sample or sample_of(working, settings.rng, _RERUN_PIXELS if last else None)
        fit = recipe.fit(sample, guide.n_classes, given, settings)
    label = partial(recipe.label, last=last._labelled if last else None)
    return Fitted(without_padding(corrected(working, fit), fit.model), box, bands, fit, label)
