"""Which file each result goes to, settled and checked before any pixel is read."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mrfseg import io
from mrfseg.cli.console import Record, WrongCall, explain, tell
from mrfseg.cli.guides import Guides
from mrfseg.cli.naming import Entry, output_stems
from mrfseg.cli.options import Files
from mrfseg.cli.report import Report
from mrfseg.errors import FAILURES, InputError
from mrfseg.io import formats, patterns
from mrfseg.io.atomic import Snapshot, Stage, check_target, identities, is_zarr, snapshot

if TYPE_CHECKING:
    from mrfseg.cli.large import Tiled

_USUAL_BYTES_PER_VALUE = 200


@dataclass
class Job:
    """One input. It has a header until it fails, and an error from then on."""

    name: str
    header: io.Header | None = None
    series: list[io.Header] = field(default_factory=list)
    """The first frame of each series that is to be labelled, of which `header` is the first."""
    is_film: bool = False
    guides: Guides = field(default_factory=Guides)
    error: str | None = None
    earlier: Record | None = None
    """What an earlier run found, if that still holds."""
    outputs: dict[str, Path] = field(default_factory=dict)
    written: dict[str, list[Path]] = field(default_factory=dict)
    """The files of each output whose name has a placeholder."""
    bytes_needed: int = 0
    share_done: float = 0.0
    phase: str = "Working"
    tiled: "Tiled | None" = None
    stage: Stage = Path
    """Where to write a file so that it appears with this job's others, or not at all."""

    def progress(self, done: int, most: int) -> None:
        self.share_done = done / max(most, 1)

    def fail(self, error: Exception) -> None:
        self.header, self.error = None, explain(error, self.name)
        tell(f"error: {self.error}")

    def write(self, kind: str, array: np.ndarray, like: io.Scan, **names: Any) -> None:
        path, within = self.outputs[kind], None
        if self.tiled and self.tiled.folder.parent == path.absolute().parent:
            within = self.tiled.folder  # A resumed run clears what a killed one had half written.
        io.write(self.stage(path, within), array, like, film=self.is_film, **names)
        if patterns.is_pattern(path) and array.ndim > len(like.geometry.shape) + self.is_film:
            numbers = [str(band + 1) for band in range(array.shape[-1])]
            self.written[kind] = patterns.expanded(path, names.get("band_names") or numbers)


@dataclass
class Plan:
    """All the jobs of one call, and the files and folders that they will make."""

    jobs: list[Job]
    is_batch: bool = False
    new_folders: list[Path] = field(default_factory=list)
    shared: list[Path] = field(default_factory=list)
    """The outputs that cover all inputs."""
    report: Report = field(default_factory=Report)
    found: Snapshot = field(default_factory=dict)
    """What lay at the outputs' paths when they were checked."""

    @property
    def has_work(self) -> bool:
        return any(job.header for job in self.jobs)

    def remove_empty_folders(self) -> None:
        for folder in sorted(self.new_folders, reverse=True):
            with suppress(OSError):
                folder.rmdir()


def plan(
    inputs: Sequence[Path],
    images: Mapping[str, str | None],
    files: Files,
    *,
    rows: Sequence[Entry] = (),
    floats: Collection[str] = (),
    pngs: Collection[str] = (),
    also_read: Iterable[Path | None] = (),
    also_written: Iterable[Path | None] = (),
    page: Path | None = None,
    by_window: bool = False,
) -> Plan:
    """Inspect every input and name its outputs; raise `WrongCall` if one cannot be written.

    The `rows` of a manifest stand in for `inputs`. `images` are the kinds that each input yields,
    and where the user wants them, if anywhere. The kinds in `floats` need a format that holds
    fractions, and those in `pngs` transparency. An input that cannot be inspected is reported
    here, and its job keeps the error.
    """
    entries = rows or [Entry(paths, str(paths[0])) for paths in files.images(inputs)]
    is_batch = bool(rows) or files.is_batch(inputs)
    report = Report(page, len(entries) if is_batch else 0)
    places = {kind: Path(place) for kind, place in images.items() if place is not None}
    folders = {k: at for k, at in places.items() if is_batch or _names_folder(str(images[k]))}
    named = {kind: place for kind, place in places.items() if kind not in folders}
    new_folders = [folder for folder in dict.fromkeys(folders.values()) if not folder.is_dir()]
    shared = [path for path in (*also_written, page) if path]
    read = [*(path for entry in entries for path in entry.paths), *filter(None, also_read)]
    read += [path for entry in entries if entry.guides for path in entry.guides.paths]
    remedy = "--overwrite to replace it" + (", or --resume to skip what is done" if rows else "")
    try:
        for folder in new_folders:
            _check_new_folder(folder)
        _check_files([*named.values(), *shared], read, new_folders, files.overwrite, remedy)
        for path in named.values():
            formats.for_output(path, io.Geometry())
        if files.suffix:
            formats.for_output(Path(f"--format {files.suffix}"), io.Geometry())
        for path in (named[kind] for kind in pngs if kind in named):
            if path.suffix.lower() != ".png":
                raise InputError(f"{path}: only .png keeps the transparency")

        jobs = [_inspected(entry, files, by_window) for entry in entries]
        for job, stems in zip(jobs, output_stems(entries, places), strict=True):
            if job.header is None:
                continue
            read += job.header.sources
            for kind, path in places.items():
                if kind in folders:
                    suffix = ".png" if kind in pngs else _suffix(job, files, kind, kind in floats)
                    path = path / f"{stems[kind]}{suffix}"
                    inner = path.parents[: len(Path(stems[kind]).parts) - 1]
                    new_folders += [folder for folder in inner if not folder.is_dir()]
                _check_format(job, path, kind in floats)
                job.outputs[kind] = path
        written = [*(path for job in jobs for path in job.outputs.values()), *shared]
        written += [old for p in written if patterns.is_pattern(p) for old in patterns.existing(p)]
        found = snapshot(written)
        _check_files(written, read, new_folders, files.overwrite, remedy)
    except (InputError, OSError) as error:
        raise WrongCall(error) from error
    return Plan(jobs, is_batch, new_folders, shared, report, found)


def _suffix(job: Job, files: Files, kind: str, floats: bool) -> str:
    """Choose the suffix of an output in a folder: `--format`'s or the input's, if it will do."""
    assert job.header
    grid, suffix = job.header.geometry, files.suffix or job.header.stored.label_suffix
    if len(job.series) > 1 and not (files.suffix or grid.earth) and grid.affine is None:
        return ".ome.tif"
    form = formats.for_output(Path(f"output{suffix}"), io.Geometry())
    lacks_time = job.is_film and "films" not in form.holds and not files.suffix
    lacks_floats = floats and "floats" not in form.holds
    if lacks_time or lacks_floats or (form.labels_of and kind != "labels"):
        suffix = ".tif" if grid.affine is None else ".nii.gz"
    is_split = len(job.series) > 1 and not formats.holds_series(Path(f"output{suffix}"))
    return "_series{index}" + suffix if is_split else suffix


def _check_format(job: Job, path: Path, floats: bool) -> None:
    for header in job.series:
        formats.for_output(path, header.geometry, floats, job.is_film).load()
    if len(job.series) > 1 and not (formats.holds_series(path) or patterns.is_pattern(path)):
        raise InputError(
            f"{path}: only .ome.tif holds the {len(job.series)} series of {job.name}; for a file "
            "each, put {index} in the name"
        )


def _names_folder(place: str) -> bool:
    if Path(place).suffix.lower() == ".zarr" or is_zarr(Path(place)):
        return False
    return Path(place).is_dir() or place.endswith(("/", os.sep))


def _inspected(entry: Entry, files: Files, by_window: bool) -> Job:
    job = Job(entry.title, guides=entry.guides or Guides())
    if entry.error:
        job.fail(entry.error)
        return job
    try:
        job.header = header = io.inspect(entry.paths, **files.reading)
        others = range(1, header.series_count) if "series" in files.every else ()
        job.series = [header]
        for number in others:
            reading: dict[str, Any] = files.reading | {"series": number}
            job.series.append(io.inspect(entry.paths, **reading))
        job.is_film = "time" in files.every and any(each.frames > 1 for each in job.series)
        for each in job.series:
            each.check_size(by_window)
        job.bytes_needed = _USUAL_BYTES_PER_VALUE * prod(header.geometry.shape) * header.channels
    except FAILURES as error:
        job.fail(error)
    return job


def _check_new_folder(folder: Path) -> None:
    if os.path.lexists(folder) or formats.by_suffix(folder):
        raise InputError(
            f"{folder}: several inputs need a folder for their outputs, not a file; "
            "if they are the channels of one image, add --stack"
        )
    nearest = next(parent for parent in folder.absolute().parents if parent.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"{folder}: it cannot be made, as {nearest} is not a writable folder")


def _check_files(
    written: list[Path], read: list[Path], new_folders: list[Path], overwrite: bool, remedy: str
) -> None:
    # A mask may be a folder of slices.
    sources = identities([*read, *(f for path in read if path.is_dir() for f in path.iterdir())])
    coming = {os.path.realpath(folder) for folder in new_folders}
    seen = {folder.casefold() for folder in coming}
    for path in written:
        if os.path.realpath(path.parent) not in coming:
            check_target(path, sources)
        if path.exists() and not overwrite:
            raise InputError(f"{path}: it exists; add {remedy}")
        if (key := os.path.realpath(path).casefold()) in seen:
            raise InputError(f"{path}: two outputs have this name")
        seen.add(key)
