"""`segment` by tiles: one model from a sample of the whole image, then each tile under it."""

from collections.abc import Collection
from dataclasses import fields, replace
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mrfseg.errors import InputError
from mrfseg.io.scan import Scan
from mrfseg.jobs.inputs import (
    NOTHING_LEFT,
    Scene,
    channels_last,
    holds_data,
    stays_unread,
)
from mrfseg.jobs.measure import measure
from mrfseg.jobs.segment import job
from mrfseg.jobs.segment.classify import View
from mrfseg.jobs.segment.guidance import Bands, Guide
from mrfseg.jobs.segment.result import Segmentation
from mrfseg.jobs.segment.settings import Settings
from mrfseg.jobs.segment.strokes import Trainer, filled_bands, for_exposure
from mrfseg.jobs.segment.survey import Survey
from mrfseg.resources import check_memory, serial_blas
from mrfseg.sampling import MOST_SAMPLE_PIXELS, window_shape
from mrfseg.tiled.canvas import Reader, TiledCanvas, filter_tiling
from mrfseg.tiled.source import Parts, Source
from mrfseg.tiled.tiling import Tiling
from mrfseg.tiled.work import TALLY, TiledResult, Work
from mrfseg.windows import corner_of, grown

_UNSETTLED_SHARE = 0.01
_CUT_REACH = {2: 48, 3: 6}
"""Added to the usual halo, as a classifier's cut can be smoothed much more strongly."""


class TiledSegmentation(TiledResult, Segmentation):
    """Its arrays are Dask's. `energies` and `scene` are those of the sample that was fitted."""

    def __init__(self, fitted: Segmentation, work: Work) -> None:
        super().__init__(**{field.name: getattr(fitted, field.name) for field in fields(fitted)})
        self.work, self.labels = work, work.lazy("labels")

    @cached_property
    def fractions(self) -> Any:
        return self.work.lazy("fractions")

    def summary(self) -> dict[str, Any]:
        found, labelled = super().summary(), [tally for tally in self.tallies if tally]
        unsettled = sum(tally["unsettled"] for tally in labelled)
        return found | {
            "iterations": max(tally["iterations"] for tally in labelled),
            "converged": bool(self.converged and unsettled <= _UNSETTLED_SHARE * self.counts.sum()),
            "tiles": len(self.tallies),
        }


@serial_blas
def segment(
    scan: Scan,
    settings: Settings,
    mask: ArrayLike | None,
    seeds: ArrayLike | Scan | None,
    priors: ArrayLike | Scan | None,
) -> Segmentation:
    """Segment what `as_scan` gave. A lazy image gets lazy labels, and any other plain ones."""
    pixels, grid = channels_last(scan)[0], scan.geometry.shape
    if not stays_unread(scan.data):
        check_memory(2 * prod(grid), f"holding the labels of an image of shape {grid}")
    source = Source(grid, {"image": pixels})
    for name, given in {"valid": scan.mask, "mask": mask, "seeds": seeds}.items():
        source.add(name, given)
    source.add("priors", priors, planes=True)
    reader = Reader(replace(scan, data=np.zeros(0), mask=None))
    _check_before_reading(source, reader, settings)

    fitted = _fitted(source, reader, settings)
    if fitted is None and (empty := _empty_bands(source)):
        reader = replace(reader, empty_bands=empty)
        fitted = _fitted(source, reader, settings)
    if fitted is None:
        raise InputError(NOTHING_LEFT)
    fitted.scene = replace(fitted.scene, geometry=scan.geometry)

    model, fixed = fitted.model, settings.applying(fitted.model)
    shares = np.zeros(len(model.classes), np.float32)
    each = source.pixel_bytes + fixed.pixel_bytes(
        len(grid), pixels.shape[-1], False, soft=True, atlas=priors is not None
    )
    view = View((), (), fitted._local_costs)
    if fixed.classifier:
        classifier = fixed.classifier.suited_to(len(grid), scan.spacing)
        tiling = filter_tiling(
            source, classifier.bank, each, _CUT_REACH[len(grid)], 3 * shares.nbytes
        )
        bands = Bands.of(fitted.scene, model).in_image
        canvas = TiledCanvas(source, reader, bands, settings.progress)
        if settings.model:
            fixed, notes = for_exposure(fixed, canvas)
            fitted.notes += notes
        view = view._replace(embedded=classifier.embedded(canvas, fixed.backbone))
    else:
        tiling = Tiling.for_labels(grid, each, model.reach)
    work = Work(
        source,
        tiling,
        partial(_label, reader, fixed, tiling.halo, view),
        model.classes,
        {
            "labels": np.zeros((), fitted.labels.dtype),
            "probabilities": shares,
            "fractions": shares,
            "uncertainty": np.zeros((), np.float32),
        },
        [model.to_json(), scan.spacing, fixed.max_iter, fixed.tolerance],
    )
    result = TiledSegmentation(fitted, work)
    if stays_unread(scan.data):
        return result
    return result.finished(*work.gathered(["labels"], settings.progress))


def _check_before_reading(source: Source, reader: Reader, settings: Settings) -> None:
    """Refuse what can be refused without the pixels, with one pixel standing for all."""
    one = np.zeros((1,) * len(source.grid))
    scene = Scene(
        [one] * source.planes("image"),
        one == 0,
        band_names=reader.pattern.band_names,
        priors=[one] * source.planes("priors") or None,
    )
    job.check_method(settings, source.grid, 1)
    settings.learns(seeded="seeds" in source.arrays)
    if settings.model or "seeds" not in source.arrays:
        Guide.of(scene, settings)
        Bands.of(scene, settings.model)
    masks = (source.arrays.get(name) for name in ("mask", "valid"))
    if any(isinstance(mask, np.ndarray) and not mask.any() for mask in masks):
        raise InputError(NOTHING_LEFT)


def _fitted(source: Source, reader: Reader, settings: Settings) -> Segmentation | None:
    """The segmentation of a sample, or None if no pixel holds data."""
    quiet = replace(settings, progress=None)
    if prod(source.grid) <= MOST_SAMPLE_PIXELS:
        whole = Tiling(tuple((length,) for length in source.grid), 0, source.pixel_bytes)
        (scene,) = source.each(reader.scene, whole, whole.tiles())
        return job.segment(scene, quiet) if scene and scene.mask.any() else None
    sides = window_shape(source.grid)
    look = partial(_surveyed, reader, sides, settings.rng.random())
    found = source.survey(look, partial(Survey.merged, sides), sides, settings.progress)
    if not (found and len(found.windows.ranks)):
        return None
    trainer = Trainer(settings.features, settings.backbone)
    if settings.learns(seeded="seeds" in source.arrays):
        canvas = TiledCanvas(source, reader, filled_bands(found.sample), settings.progress)
        trainer.add(canvas, canvas.marks())
    return found.segmented(quiet, trainer)


def _surveyed(reader: Reader, sides: tuple[int, ...], shift: float, parts: Parts) -> Survey | None:
    scene, origin = reader.scene(parts), corner_of(parts.tile.core)
    return Survey.of(scene, origin, sides, shift) if scene else None


def _empty_bands(source: Source) -> tuple[int, ...]:
    held = source.survey(_bands_with_data, partial(np.any, axis=0), (1,) * len(source.grid), None)
    return tuple(np.flatnonzero(np.logical_not(held)).tolist())


def _bands_with_data(parts: Parts) -> list[bool]:
    return [bool(holds_data(band).any()) for band in np.moveaxis(parts["image"], -1, 0)]


def _label(
    reader: Reader,
    settings: Settings,
    halo: int,
    view: View,
    kinds: Collection[str],
    parts: Parts,
) -> dict[str, Any]:
    scene, inner = reader.scene(parts), parts.tile.inner
    if scene is None or not scene.mask[inner].any():
        return {}
    window = grown(parts.tile.core, [halo] * len(inner), parts.tile.window)
    done = job.segment_tile(
        scene, settings, view._replace(corner=corner_of(parts.tile.window), window=window)
    )
    outputs = {kind: getattr(done, kind)[inner] for kind in kinds if kind != TALLY}
    if TALLY in kinds:
        core, first_row = scene.cropped(inner), parts.tile.core[0].start
        measured = measure(done.labels[inner], done.classes, core.bands, core.geometry, first_row)
        outputs[TALLY] = {
            "measurements": measured.to_lists(),
            "iterations": len(done.energies),
            "unsettled": 0 if done.converged else int(measured.counts.sum()),
        }
    return outputs
