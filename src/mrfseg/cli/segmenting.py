"""The work of `mrfseg segment` on each input, once the call has been checked and planned."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from mrfseg import api, io
from mrfseg.cli import startup
from mrfseg.cli.console import Record
from mrfseg.cli.frames import Footage, Spool, are_positions, scene_of
from mrfseg.cli.planning import Job, Plan
from mrfseg.cli.summary import frame_title
from mrfseg.errors import FAILURES, InputError, warn
from mrfseg.jobs.segment.film import segment_film
from mrfseg.jobs.segment.pooling import Pool
from mrfseg.jobs.segment.result import Segmentation
from mrfseg.jobs.segment.settings import Settings
from mrfseg.models.model import Model

_ONLY_FOR_FITTING = ("n_classes", "start", "variance", "refit", "features")


@dataclass
class Segmenter:
    """Segments each job as one `image` or as `frames`, after any `share_model`."""

    plan: Plan
    options: Record
    """Keywords for `mrfseg.segment`."""
    profile_axis: int | str | None = None
    """The axis, by number or by letter, along which each record is to have a profile."""
    model: Model | None = None
    """The one that the run has fitted, where there is only one."""
    colours: dict[int, str] = field(default_factory=dict)
    """Those of the seeds that taught a shared model."""

    def share_model(self) -> None:
        """Fit one model to all inputs. An input that cannot join in fails, and the rest go on."""
        startup.load_numba()
        pool = Pool(self.options.get("features"), self.options.get("backbone"))
        names: dict[int, str] = {}
        for job in self.plan.jobs:
            try:
                if job.header:
                    scan = job.header.read()
                    pool.add(scene_of(scan, laid := job.guides.on(scan)))
                    if seeds := laid.get("seeds"):
                        names |= seeds.class_names
                        self.colours |= seeds.class_colours
            except FAILURES as error:
                job.fail(error)
        try:
            self.model = pool.model(Settings.of(**_named(self.options, names)))
        except InputError as error:
            for job in (job for job in self.plan.jobs if job.header):
                job.fail(InputError(f"no shared model could be fitted: {error}"))
            return
        self.options = _applying(self.options, self.model)

    def image(self, job: Job, scan: io.Scan) -> Record:
        laid = job.guides.on(scan)
        if seeds := laid.get("seeds"):
            laid["seeds"] = seeds.data
        if job.tiled:
            laid = {k: v if isinstance(v, str) else job.tiled.unpacked(v) for k, v in laid.items()}
        options = _named(self.options, seeds.class_names if seeds else {})
        found = api.segment(scan, **options, **laid, progress=job.progress)
        if job.tiled:
            job.tiled.finish(found, for_page=bool(self.plan.report.path))
        record = self._record(found)
        if not record["converged"]:
            warn(f"not converged after {record['iterations']} iterations; see --max-iter")
        colours = self.colours | (seeds.class_colours if seeds else {})
        for kind in job.outputs:
            job.write(kind, getattr(found, kind), scan, **_names(kind, found, colours))
        self.plan.report.add(job, scan, found, strokes=seeds, colours=colours)
        if not self.plan.is_batch:
            self.model = found.model
        return record

    def frames(self, job: Job, _: io.Scan) -> Record:
        """Label every frame of every series. Any seeds mark the first series."""
        assert job.header
        first = Footage(job.header, job.guides, job.is_film)
        colours = self.colours | (first.seeds.class_colours if first.seeds else {})
        folder = job.stage(job.outputs["labels"].with_name("frames"))
        folder.mkdir()
        spools = [Spool(job, kind, folder) for kind in job.outputs]
        counts = [header.frames if job.is_film else 1 for header in job.series]
        records: dict[int, Record] = {}
        for series, frame, found in self._results(job, first):
            place, number = _place(job, series, frame), sum(counts[:series]) + frame
            title = frame_title(place)
            if isinstance(found, InputError):
                warn(f"{title} has no labels: {found}")
                records[number] = place | {"error": str(found)}
                continue
            if not records and not self.plan.is_batch:
                self.model = found.model
            records[number] = place | self._record(found)
            for spool in spools:
                array = _channels_last(spool.kind, found)
                spool.put(series, frame, array, _names(spool.kind, found, colours))
            self.plan.report.add_frame(job, found, colours, title, number, sum(counts))
            job.progress(len(records), sum(counts) + 1)
        for spool in spools:
            spool.write()
        shutil.rmtree(folder)  # All that is left in a staging folder would be published.
        frames = [records[number] for number in sorted(records)]
        if unsettled := sum(not each.get("converged", True) for each in frames):
            warn(f"{unsettled} of {len(frames)} frames have not converged; see --max-iter")
        return {"frames": frames}

    def _results(
        self, job: Job, first: Footage
    ) -> Iterator[tuple[int, int, Segmentation | InputError]]:
        """Each frame's series, number and result."""
        options = _named(self.options, first.seeds.class_names if first.seeds else {})
        unseeded, refit = replace(job.guides, seeds=None), options.get("refit", True)
        if not (first.seeds or "model" in options) and are_positions(job.series):
            pool = Pool()
            for header in job.series:
                pool.add(Footage(header, unseeded, job.is_film).scene(0))
            options = _applying(options, pool.model(Settings.of(**options)))
        for series, header in enumerate(job.series):
            film = Footage(header, unseeded, job.is_film) if series else first
            settings = Settings.of(**options)
            for frame, found in segment_film(
                film.scene, film.count, settings, refit, film.seeded_frame
            ):
                if film.seeds and "model" not in options and isinstance(found, Segmentation):
                    options = _applying(options, found.model)
                yield series, frame, found

    def _record(self, found: Segmentation) -> Record:
        record, axis = found.summary(), self.profile_axis
        if axis is not None:
            axis = max(found.scene.geometry.axes.find(axis), 0) if isinstance(axis, str) else axis
            record["profile"] = {name: each.tolist() for name, each in found.profile(axis).items()}
        return record


def _named(options: Record, names: dict[int, str]) -> Record:
    """Add the class names from the seeds to the options. Any that the user typed win."""
    names = names | options.get("class_names", {})
    return options | {"class_names": names} if names else options


def _applying(options: Record, model: Model) -> Record:
    return {k: v for k, v in options.items() if k not in _ONLY_FOR_FITTING} | {"model": model}


def _channels_last(kind: str, found: Segmentation) -> np.ndarray:
    axis = found.scene.channel_axis if kind == "corrected" else None
    return getattr(found, kind) if axis is None else np.moveaxis(getattr(found, kind), axis, -1)


def _names(kind: str, found: Segmentation, colours: dict[int, str]) -> Record:
    """What `io.write` is to know of an output's classes or bands."""
    if kind == "labels":
        return {"class_names": found.class_names, "class_colours": colours}
    planes = [found.class_names.get(code) or f"class {code}" for code in found.classes.tolist()]
    return {
        "band_names": {"bias_field": None, "corrected": found.scene.band_names}.get(kind, planes)
    }


def _place(job: Job, series: int, frame: int) -> Record:
    """The columns that say which frame a row of the table describes."""
    place: Record = {"series": series} if len(job.series) > 1 else {}
    if job.is_film or not place:
        place["frame"] = frame
    if job.is_film and (interval := job.series[series].geometry.interval):
        place |= {"time": frame * interval[0], "time_unit": interval[1]}
    return place
