"""`refine` by tiles: one pass to choose the settings as in memory, and one to label."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any, Self

import numpy as np

from mrfseg.errors import InputError
from mrfseg.jobs.inputs import Scene
from mrfseg.jobs.measure import measure
from mrfseg.jobs.refine.inputs import NOTHING_LEFT, Arrays, Request, pixel_bytes
from mrfseg.jobs.refine.job import Refinement, uncertainty_of
from mrfseg.jobs.refine.plan import Plan, surveyed
from mrfseg.jobs.refine.survey import Survey, window_sides
from mrfseg.resources import check_memory, serial_blas
from mrfseg.tiled.source import Parts, Source
from mrfseg.tiled.tiling import Tiling
from mrfseg.tiled.work import TALLY, Tally, TiledResult, Work
from mrfseg.windows import corner_of


@dataclass(eq=False, repr=False, kw_only=True)
class TiledRefinement(TiledResult, Refinement):
    """Its arrays, and `changed`, are Dask's, and `scene` holds no pixels."""

    work: Work

    def finished(self, arrays: dict[str, Any], tallies: list[Tally]) -> Self:
        self.changed = sum(tally["changed"] for tally in tallies if tally)
        return super().finished(arrays, tallies)


@serial_blas
def refine(request: Request, arrays: Arrays, lazily: bool) -> Refinement:
    """Refine by tiles. Unless `lazily`, the labels are worked out now."""
    grid, source = request.grid, Source(request.grid, arrays)
    if not lazily:
        check_memory(8 * prod(grid), f"holding the labels of a grid of shape {grid}")
    sides = window_sides(grid, request.neighbourhood.fine_axes)
    if not (survey := source.survey(partial(_surveyed, request), Survey.merged, sides, None)):
        raise InputError(NOTHING_LEFT)
    plan = Plan.of(survey, request)
    each = pixel_bytes(source.planes("image"), len(plan.classes)) + source.pixel_bytes
    work = Work(
        source,
        Tiling.for_labels(grid, each, plan.reach),
        partial(_label, request, plan),
        plan.classes,
        {
            "labels": np.zeros((), np.int32),
            "probabilities": np.zeros(len(plan.classes), np.float32),
            "uncertainty": np.zeros((), np.float32),
            "changed": np.zeros((), bool),
        },
        repr(plan),
    )
    pattern = request.pattern
    result = TiledRefinement(
        labels=work.lazy("labels"),
        classes=plan.classes,
        scene=Scene([], np.zeros(0, bool), pattern.geometry, pattern.band_names),
        class_names=request.class_names,
        notes=plan.notes,
        changed=work.lazy("changed").sum(),
        plan=plan,
        work=work,
    )
    return result if lazily else result.finished(*work.gathered(["labels"]))


def _surveyed(request: Request, parts: Parts) -> Survey | None:
    if parts.masked_out():
        return None
    return surveyed(request.read(parts.__getitem__, ()), request, corner_of(parts.tile.window))


def _label(request: Request, plan: Plan, kinds: Collection[str], parts: Parts) -> dict[str, Any]:
    if parts.masked_out():
        return {}
    pixels, tile = request.read(parts.__getitem__, ()), parts.tile
    if not pixels.scene.mask[tile.inner].any():
        return {}
    outcome = plan.applied(pixels, corner_of(tile.window))
    arrays: dict[str, Any] = {
        "labels": plan.labels(outcome)[tile.inner],
        "changed": outcome.changed[tile.inner],
    }
    if {"probabilities", "uncertainty"} & {*kinds}:
        arrays["probabilities"] = plan.probabilities(outcome)[tile.inner]
        arrays["uncertainty"] = uncertainty_of(arrays["probabilities"], arrays["labels"])
    if TALLY in kinds:
        core, first_row = pixels.scene.cropped(tile.inner), tile.core[0].start
        found = measure(arrays["labels"], plan.classes, core.bands, core.geometry, first_row)
        arrays[TALLY] = {"measurements": found.to_lists(), "changed": int(arrays["changed"].sum())}
    return {kind: arrays[kind] for kind in kinds}
