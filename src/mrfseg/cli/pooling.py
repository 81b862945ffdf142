"""One sample of a whole batch, so that one model can be fitted to all of it."""

from dataclasses import replace
from functools import partial

import numpy as np

from mrfseg import io
from mrfseg.cli.console import FAILURES
from mrfseg.cli.guides import Guides
from mrfseg.cli.planning import Job
from mrfseg.errors import InputError
from mrfseg.io.geometry import arrange
from mrfseg.jobs.inputs import Scene, checked_scene
from mrfseg.jobs.sampling import window_shape
from mrfseg.tiled.survey import Survey


def pooled(jobs: list[Job], guides: Guides) -> io.Scan:
    """Windows from the inputs, chosen as if they lay end to end as the tiles of one image.

    An input that cannot join is reported, and its job is marked as failed.
    """
    first = next(job.header for job in jobs if job.header)
    grid, sides = first.geometry, window_shape(first.geometry.shape)
    found, start = None, 0
    for job in jobs:
        if job.header is None:
            continue
        try:
            scan = job.header.read()
            scene = checked_scene(scan, mask=guides.on(scan).get("mask"))
            like = found.sample if found else scene
            if scene.mask.ndim != len(sides) or not (scene := _with_bands_of(like, scene)).bands:
                raise InputError(
                    f"{job.name}: its dimensions or bands differ from those of {first.path}, "
                    "so they cannot share a model"
                )
        except FAILURES as error:
            job.fail(error)
            continue
        scene = scene.each(partial(arrange, have=scan.geometry.axes, want=grid.axes))
        origin = (start, *[0] * (len(sides) - 1))
        found = Survey.merged(sides, [found, Survey.of(scene, origin, sides, shift=0)])
        start += -(-len(scene.mask) // sides[0]) * sides[0]
    if found is None or found.is_empty:
        raise InputError("no input has pixels to fit the shared model to")
    sample = found.stacked()
    geometry = io.Geometry(sample.mask.shape, grid.axes, steps=grid.steps, unit=grid.unit)
    return io.Scan(np.stack(sample.bands), 0, sample.mask, sample.band_names, geometry)


def _with_bands_of(like: Scene, scene: Scene) -> Scene:
    """In the same order, by name where both have names. It has none if they cannot be paired."""
    names, wanted, bands = scene.band_names, like.band_names, scene.bands
    if names and wanted:
        bands = [bands[names.index(name)] for name in wanted] if {*names} == {*wanted} else []
    return replace(scene, bands=bands if len(bands) == len(like.bands) else [])
