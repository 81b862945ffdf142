"""`segment` by tiles: one model from a sample of the whole image, then each tile under it."""

from collections.abc import Collection
from dataclasses import fields, replace
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np

from mrfseg.errors import InputError, TooLargeError
from mrfseg.grid import neighbour_offsets
from mrfseg.io.scan import Scan
from mrfseg.jobs import inputs
from mrfseg.jobs.inputs import Scene
from mrfseg.jobs.sampling import MOST_SAMPLE_PIXELS, window_shape
from mrfseg.jobs.segment import guidance, job
from mrfseg.jobs.segment.result import Segmentation
from mrfseg.jobs.segment.settings import Settings, settings_for
from mrfseg.models.model import Model
from mrfseg.resources import check_memory
from mrfseg.tiled import needs
from mrfseg.tiled.choice import at_any_size
from mrfseg.tiled.source import Parts, Source, channels_last
from mrfseg.tiled.survey import Survey
from mrfseg.tiled.tiling import Tiling
from mrfseg.tiled.work import Tally, Work, class_counts, total

_UNSETTLED_SHARE = 0.01


class TiledSegmentation(Segmentation):
    """Its arrays are Dask's. `energies` are those of the sample that the model was fitted on."""

    def __init__(self, fitted: Segmentation, work: Work) -> None:
        super().__init__(**{field.name: getattr(fitted, field.name) for field in fields(fitted)})
        self.work, self.labels = work, work.lazy("labels")

    def finished(self, arrays: dict[str, Any], tallies: list[Tally]) -> "TiledSegmentation":
        """With outputs that have been worked out, in place of their graphs."""
        vars(self).update(arrays, tallies=tallies)
        return self

    @cached_property
    def probabilities(self) -> Any:
        return self.work.lazy("probabilities")

    @cached_property
    def uncertainty(self) -> Any:
        return self.work.lazy("uncertainty")

    @cached_property
    def fractions(self) -> Any:
        return self.work.lazy("fractions")

    @cached_property
    def tallies(self) -> list[Tally]:
        """It labels every tile to find them."""
        return self.work.tallies()

    @cached_property
    def counts(self) -> np.ndarray:
        if not any(self.tallies):
            raise InputError(job.NOTHING_LEFT)
        return total(self.tallies, "counts")

    def summary(self) -> dict[str, Any]:
        found, labelled = super().summary(), [tally for tally in self.tallies if tally]
        unsettled = sum(sum(tally["counts"]) for tally in labelled if not tally["converged"])
        return found | {
            "iterations": max(tally["iterations"] for tally in labelled),
            "converged": bool(self.converged and unsettled <= _UNSETTLED_SHARE * self.counts.sum()),
            "tiles": len(self.tallies),
        }


def _by_tiles(
    refusal: str | None,
    image: Any,
    n_classes: Any,
    mask: Any,
    channel_axis: inputs.ChannelAxis,
    spacing: Any,
    seeds: Any,
    class_names: Any,
    priors: Any,
    init: Any,  # It only speeds a rerun up, and tiles keep nothing to start from.
    **options: Any,
) -> Segmentation:
    """`refusal` says why an array in memory could not be segmented whole. It gets plain labels."""
    given, settings = options["model"], settings_for(**options)
    if problem := needs.untileable(settings.method, settings.bias_field, settings.min_size):
        if refusal:
            raise TooLargeError(f"{refusal}; it cannot be tiled, as {problem}")
        raise InputError(f"a lazy array is labelled tile by tile, and {problem}")
    pixels, axis = channels_last(image, channel_axis)
    grid, bands = pixels.shape[:-1], pixels.shape[-1]
    neighbour_offsets(len(grid), settings.connectivity)
    if refusal:
        check_memory(2 * prod(grid), f"holding the labels of an image of shape {grid}")
    source = Source(grid, {"image": pixels})
    source.add("mask", mask)
    source.add("seeds", seeds)
    source.add("priors", priors, planes=True)
    names = None
    if isinstance(image, Scan):
        source.add("valid", image.mask)
        spacing = image.spacing if spacing is None else spacing
        names = image.band_names if len(image.band_names or ()) == bands else None
    if class_names is None and isinstance(seeds, Scan):
        class_names = seeds.class_names
    # One pixel that stands for the whole, in checks and as the pattern of each tile's scene.
    one = np.zeros((1,) * len(grid))
    blank = Scene([one] * bands, one == 0, inputs.checked_spacing(spacing, len(grid)), names, axis)
    blank = replace(blank, priors=[one] * source.planes("priors") or None)

    fitted = _fitted(source, blank, n_classes, given, class_names, settings)
    model, k = fitted.model, len(fitted.classes)
    fixed = replace(settings, beta=model.beta, refit=False, progress=None)
    pixel_bytes = needs.segment_bytes(len(grid), bands, k, fixed.method, fixed.connectivity)
    shares = np.zeros(k, np.float32)
    work = Work(
        source,
        Tiling.for_labels(grid, pixel_bytes + source.pixel_bytes),
        partial(_label, blank, model, fixed),
        model.classes,
        {
            "labels": np.zeros((), fitted.labels.dtype),
            "probabilities": shares,
            "fractions": shares,
            "uncertainty": np.zeros((), np.float32),
        },
        [model.to_json(), blank.spacing, fixed.max_iter, fixed.as_published],
    )
    result = TiledSegmentation(fitted, work)
    if refusal:
        result.labels = work.gathered("labels", settings.progress)
        result.counts = np.array(class_counts(result.labels, model.classes))
    return result


segment = at_any_size(job.segment, _by_tiles)


def _fitted(
    source: Source, blank: Scene, n_classes: Any, given: Any, names: Any, settings: Settings
) -> Segmentation:
    """The segmentation of a sample."""

    def guided(scene: Scene) -> tuple[Scene, guidance.Guide]:
        priors = scene.priors and np.stack(scene.priors, -1)
        return guidance.guided(scene, n_classes, scene.seeds, priors, given, names)

    quiet, seeded = replace(settings, progress=None), "seeds" in source.arrays
    # What can be refused without the pixels is refused before any is read.
    if given or not seeded:
        guide = guided(blank)[1]
        if given:
            guidance.Bands.of(blank, given)
        if job.nothing_to_fit(given, settings) and not seeded:
            return replace(job.segmented(blank, guide, given, quiet), energies=np.zeros(0))

    if prod(source.grid) <= MOST_SAMPLE_PIXELS:
        whole = Tiling(tuple((length,) for length in source.grid), 0, source.pixel_bytes)
        (sample,) = source.each(partial(_scene, blank), whole, whole.tiles())
        if sample is None or not sample.mask.any():
            raise InputError(job.NOTHING_LEFT)
        (sample, guide), teaching = guided(sample), None
    else:
        sides = window_shape(source.grid)
        look = partial(_surveyed, blank, sides, settings.rng.random())
        found = source.survey(look, partial(Survey.merged, sides), sides, settings.progress)
        if found is None or found.is_empty:
            raise InputError(job.NOTHING_LEFT)
        sample = found.stacked()
        if seeded and not len(found.draws):
            raise InputError("the seeds mark no pixel that is to be segmented")
        teaching, guide = guided(found.seeded.each(lambda line: line[None]) if seeded else sample)
        sample = _with_indices(sample, guide.codes)
        guide = guide._replace(notes=guidance.lost_seeds(found.lost_seeds))
    fitted = job.segmented(sample, guide, given, quiet, teaching)
    job.warn_of_needless_classes(fitted, supervised=guide.codes is not None)
    return fitted


def _scene(blank: Scene, parts: Parts) -> Scene | None:
    """With the seeds' own codes. None if the tile is wholly masked and has no seeds."""
    if parts.masked_out() and (parts["seeds"] is None or not parts["seeds"].any()):
        return None
    image = Scan(parts["image"], -1, parts["valid"])
    scene = inputs.checked_scene(image, mask=parts["mask"])
    shape, seeds, priors = scene.mask.shape, parts["seeds"], parts["priors"]
    return replace(
        blank,
        bands=scene.bands,
        mask=scene.mask,
        seeds=None if seeds is None else inputs.whole_codes(seeds, shape),
        priors=None if priors is None else inputs.prior_planes(priors, shape),
    )


def _with_indices(scene: Scene, codes: np.ndarray | None) -> Scene:
    if scene.seeds is None or codes is None:
        return scene
    return replace(scene, seeds=guidance.seed_indices(scene.seeds, codes))


def _surveyed(blank: Scene, sides: tuple[int, ...], shift: float, parts: Parts) -> Survey | None:
    scene, origin = _scene(blank, parts), tuple(at.start for at in parts.tile.core)
    return Survey.of(scene, origin, sides, shift) if scene else None


def _label(
    blank: Scene, model: Model, settings: Settings, kinds: Collection[str], parts: Parts
) -> tuple[dict[str, np.ndarray], Tally]:
    scene, inner = _scene(blank, parts), parts.tile.inner
    if scene is None or not scene.mask[inner].any():
        return {}, {}
    guide = guidance.Guide(len(model.classes), model.classes, {}, [])
    done = job.segmented(_with_indices(scene, model.classes), guide, model, settings)
    return {kind: getattr(done, kind)[inner] for kind in kinds}, {
        "counts": class_counts(done.labels[inner], model.classes),
        "iterations": len(done.energies),
        "converged": done.converged,
    }
