"""`refine` by tiles: the smoothing from the very blocks that it reads in memory, then each tile."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from mrfseg import checks
from mrfseg.errors import InputError
from mrfseg.io.scan import Scan
from mrfseg.jobs import inputs
from mrfseg.jobs.inputs import channels_last, real_array, with_last_axis
from mrfseg.jobs.refine import inputs as refine_inputs
from mrfseg.jobs.refine import job
from mrfseg.jobs.refine.probabilities import checked_scale, class_planes, finite_planes
from mrfseg.jobs.refine.smoothing import Smoothing, telling_axes
from mrfseg.jobs.refine.speckle import sample_blocks
from mrfseg.resources import check_memory
from mrfseg.tiled.source import Parts, Source
from mrfseg.tiled.tiling import Tiling
from mrfseg.tiled.work import Tally, Work, class_counts

_PROBE_SIDES = {2: 128, 3: 128, 4: 48}


@dataclass(frozen=True, eq=False)
class TiledRefinement(job.Refinement):
    """`labels` and `changed` are Dask arrays."""

    work: Work


class _Found(NamedTuple):
    """The pixels of the sampled blocks that lie in some tiles, and those tiles' range."""

    places: np.ndarray
    planes: np.ndarray
    bands: np.ndarray
    extremes: np.ndarray


def refine(
    refusal: str | None,
    probabilities: Any,
    image: Any,
    *,
    beta: float | None = None,
    mask: Any = None,
    spacing: Any = None,
    channel_axis: inputs.ChannelAxis = ...,
    classes: Any = None,
) -> job.Refinement:
    """`refusal` says why an array in memory could not be refined whole. It gets plain labels."""
    checks.strength("beta", beta)
    values = _classes_last(probabilities, image if mask is None else mask)
    grid, count = values.shape[:-1], max(values.shape[-1], 2)
    codes = refine_inputs.checked_classes(classes, count)
    if refusal:
        check_memory(8 * prod(grid), f"holding the labels of a grid of shape {grid}")
    source = Source(grid, {"probabilities": values})
    source.add("mask", mask)
    if image is not None:
        pixels, axis = channels_last(image, refine_inputs.image_axis(image, channel_axis, grid))
        refine_inputs.check_grid(pixels.shape[:-1], axis, grid)
        source.arrays["image"] = pixels
    for name, scan in (("image valid", image), ("valid", probabilities)):
        if isinstance(scan, Scan):
            source.add(name, scan.mask)
            spacing = scan.spacing if spacing is None else spacing
    spacing = inputs.checked_spacing(spacing, len(grid))

    smoothing, certainty = _estimated(source, spacing, beta)
    pixel_bytes = job.pixel_bytes(source.planes("image"), count) + source.pixel_bytes
    work = Work(
        source,
        Tiling.for_labels(grid, pixel_bytes),
        partial(_label, smoothing, certainty, codes),
        codes,
        {"labels": np.zeros((), np.int32), "changed": np.zeros((), bool)},
        [repr(smoothing), certainty, codes.tolist()],
    )
    labels = work.gathered(["labels"])[0]["labels"] if refusal else work.lazy("labels")
    return TiledRefinement(labels, codes, work.lazy("changed").sum(), smoothing, work)


def _classes_last(probabilities: Any, on_grid: Any) -> Any:
    """Whether the last axis holds classes is judged as in memory, on the middle of the array."""
    if isinstance(probabilities, Scan) and probabilities.channel_axis is not None:
        return channels_last(probabilities)[0]
    array = real_array(probabilities, "each input")
    side = _PROBE_SIDES.get(array.ndim, 1)
    middle = tuple(slice(max(n - side, 0) // 2, (n + side) // 2) for n in array.shape)
    probe = np.asanyarray(array[middle])
    other = None if on_grid is None else real_array(on_grid, "each input").shape
    like = None if other is None else np.broadcast_to(0, probe.shape if other == array.shape else 1)
    judged = refine_inputs.values_of(
        Scan(probe) if isinstance(probabilities, Scan) else probe, like
    )
    return with_last_axis(array) if judged.ndim > array.ndim else array


def _estimated(source: Source, spacing: Any, beta: float | None) -> tuple[Smoothing, float]:
    grid, axes = source.grid, tuple(telling_axes(source.grid, spacing))
    found = source.survey(partial(_surveyed, grid, axes), _merged, (1,) * len(grid), None)
    if found is None:
        raise InputError(job.NOTHING_LEFT)
    shape = _coordinates(grid, axes).shape[1:]

    def blocks(pixels: np.ndarray) -> np.ndarray:
        laid = np.zeros((len(pixels), prod(shape)), pixels.dtype)
        laid[:, found.places] = pixels
        return laid.reshape(len(pixels), *shape)

    planes, inside = blocks(found.planes), blocks(np.ones((1, len(found.places)), bool))[0]
    fractional = source.arrays["probabilities"].dtype.kind == "f"
    lowest, peak = float(found.extremes.min()), float(found.extremes.max())
    certainty = checked_scale(planes, lowest, peak, fractional)
    planes, inside = class_planes(np.moveaxis(planes, 0, -1), inside, certainty)
    smoothing = Smoothing.from_blocks(planes, inside, blocks(found.bands), grid, spacing, beta)
    return smoothing, certainty


@lru_cache(1)
def _coordinates(grid: tuple[int, ...], axes: tuple[int, ...]) -> np.ndarray:
    """Shape `(ndim, *sides, count)`: where the blocks' pixels lie, or -1 beyond the image."""
    lines = np.indices(grid, np.int32, sparse=True)
    return np.stack([sample_blocks(np.broadcast_to(at, grid), list(axes), -1) for at in lines])


def _read(parts: Parts) -> tuple[np.ndarray, np.ndarray | None, list[np.ndarray] | None]:
    values, scene = parts["probabilities"], None
    if parts["image"] is not None:
        scene = inputs.checked_scene(parts["image"], -1, parts["image valid"])
    mask = refine_inputs.joined_mask(values, scene, [parts["mask"], parts["valid"]])
    return np.asarray(values), mask, scene.bands if scene else None


def _surveyed(grid: tuple[int, ...], axes: tuple[int, ...], parts: Parts) -> _Found | None:
    if parts.masked_out():
        return None
    values, mask, bands = _read(parts)
    planes, inside = finite_planes(values, mask)
    if not (inside.any() and (len(planes) == 1 or planes.any())):
        return None
    coordinates, core = _coordinates(grid, axes).reshape(len(grid), -1), parts.tile.core
    pairs = list(zip(coordinates, core, strict=True))
    places = np.flatnonzero(np.all([(c >= at.start) & (c < at.stop) for c, at in pairs], axis=0))
    places = places[inside[tuple(c[places] - at.start for c, at in pairs)]]
    within = tuple(c[places] - at.start for c, at in pairs)
    return _Found(
        places,
        planes[(slice(None), *within)],
        np.reshape([band[within] for band in bands or ()], (len(bands or ()), len(places))),
        np.array([planes.min(), planes.max()]),
    )


def _merged(found: Sequence[_Found | None]) -> _Found | None:
    columns = [np.concatenate(column, -1) for column in zip(*filter(None, found), strict=True)]
    return _Found(*columns) if columns else None


def _label(
    smoothing: Smoothing, certainty: float, codes: np.ndarray, kinds: Collection[str], parts: Parts
) -> tuple[dict[str, np.ndarray], Tally]:
    if parts.masked_out():
        return {}, {}
    values, mask, bands = _read(parts)
    planes, inside = class_planes(values, mask, certainty)
    if not inside[inner := parts.tile.inner].any():
        return {}, {}
    labels, changed = (
        each[inner] for each in job.smoothed(smoothing, planes, inside, bands, codes)
    )
    arrays = {"labels": labels, "changed": changed}
    tally = {"counts": class_counts(labels, codes), "changed": int(np.count_nonzero(changed))}
    return {kind: arrays[kind] for kind in kinds}, tally
