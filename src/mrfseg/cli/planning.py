"""Which file each result goes to, settled and checked before any pixel is read."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mrfseg import io
from mrfseg.cli.console import FAILURES, WrongCall, explain, tell
from mrfseg.cli.options import Files
from mrfseg.cli.report import Report
from mrfseg.errors import InputError
from mrfseg.io import formats
from mrfseg.io.atomic import Snapshot, check_target, identities, is_zarr, snapshot
from mrfseg.io.reading import shared_start

if TYPE_CHECKING:
    from mrfseg.cli.large import Tiled

_USUAL_BYTES_PER_VALUE = 200


@dataclass
class Job:
    """One input. It has a header until it fails, and an error from then on."""

    name: str
    header: io.Header | None = None
    error: str | None = None
    outputs: dict[str, Path] = field(default_factory=dict)
    bytes_needed: int = 0
    share_done: float = 0.0
    phase: str = "Working"
    tiled: "Tiled | None" = None
    stage: Callable[..., Path] = Path
    """Where to write a file so that it appears with this job's others, or not at all."""

    def progress(self, done: int, most: int) -> None:
        self.share_done = done / max(most, 1)

    def fail(self, error: Exception) -> None:
        self.header, self.error = None, explain(error)
        tell(f"error: {self.error}")

    def write(self, kind: str, array: np.ndarray, like: io.Scan, **names: Any) -> None:
        path, within = self.outputs[kind], None
        if self.tiled and self.tiled.folder.parent == path.absolute().parent:
            within = self.tiled.folder  # A resumed run clears what a killed one had half written.
        io.write(self.stage(path, within), array, like, **names)


@dataclass
class Plan:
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
        for folder in reversed(self.new_folders):
            with suppress(OSError):
                folder.rmdir()


def plan(
    inputs: list[Path],
    images: Mapping[str, str | None],
    files: Files,
    *,
    floats: Collection[str] = (),
    pngs: Collection[str] = (),
    also_read: Iterable[Path | None] = (),
    also_written: Iterable[Path | None] = (),
    page: Path | None = None,
    by_window: bool = False,
) -> Plan:
    """Inspect every input and name its outputs; raise `WrongCall` if one cannot be written.

    `images` are the kinds that each input yields, and where the user wants them, if anywhere.
    The kinds in `floats` need a format that holds fractions, and those in `pngs` transparency.
    An input that cannot be inspected is reported here, and its job keeps the error.
    """
    is_batch, groups = files.is_batch(inputs), files.images(inputs)
    report = Report(page, len(groups) if is_batch else 0)
    places = {kind: Path(place) for kind, place in images.items() if place is not None}
    folders = {k: at for k, at in places.items() if is_batch or _names_folder(str(images[k]))}
    new_folders = [folder for folder in dict.fromkeys(folders.values()) if not folder.is_dir()]
    shared = [path for path in (*also_written, page) if path]
    read = [*inputs, *filter(None, also_read)]
    try:
        for folder in new_folders:
            _check_new_folder(folder)
        named = [place for kind, place in places.items() if kind not in folders]
        _check_files(named + shared, read, new_folders, files.overwrite)
        for path in (places[kind] for kind in pngs if kind in places and kind not in folders):
            if path.suffix.lower() != ".png":
                raise InputError(f"{path}: only .png keeps the transparency")
        for path in named + [Path(f"--format {files.suffix}")] * bool(files.suffix):
            formats.for_output(path, io.Geometry())

        jobs = [_inspected(group, files, by_window) for group in groups]
        for job, stem in zip(jobs, _distinct_stems([group[0] for group in groups]), strict=True):
            if job.header is None:
                continue
            read += job.header.sources
            for kind, path in places.items():
                if kind in folders:
                    suffix = files.suffix or job.header.stored.label_suffix
                    suffix = ".png" if kind in pngs else suffix
                    path = _able_to_hold(path / f"{stem}_{kind}{suffix}", kind in floats)
                formats.for_output(path, job.header.geometry, kind in floats).load()
                job.outputs[kind] = path
        written = [path for job in jobs for path in job.outputs.values()]
        found = snapshot(written + shared)
        _check_files(written + shared, read, new_folders, files.overwrite)
    except (InputError, OSError) as error:
        raise WrongCall(error) from error
    return Plan(jobs, is_batch, new_folders, shared, report, found)


def _able_to_hold(path: Path, floats: bool) -> Path:
    able = not floats or "floats" in formats.for_output(path, io.Geometry()).holds
    return path if able else path.with_suffix(".tif")


def _names_folder(place: str) -> bool:
    if Path(place).suffix.lower() == ".zarr" or is_zarr(Path(place)):
        return False
    return Path(place).is_dir() or place.endswith(("/", os.sep))


def _inspected(paths: list[Path], files: Files, by_window: bool) -> Job:
    job = Job(str(paths[0]))
    try:
        job.header = header = io.inspect(paths, **files.reading)
        header.check_size(by_window)
        job.bytes_needed = _USUAL_BYTES_PER_VALUE * prod(header.geometry.shape) * header.channels
    except FAILURES as error:
        job.fail(error)
    return job


def _check_new_folder(folder: Path) -> None:
    if folder.exists() or formats.by_suffix(folder):
        raise InputError(
            f"{folder}: several inputs need a folder for their outputs, not a file; "
            "if they are the channels of one image, add --stack"
        )
    nearest = next(parent for parent in folder.absolute().parents if parent.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"{folder}: it cannot be made, as {nearest} is not a writable folder")


def _check_files(
    written: list[Path], read: list[Path], new_folders: list[Path], overwrite: bool
) -> None:
    # A mask may be a folder of slices.
    sources = identities([*read, *(f for path in read if path.is_dir() for f in path.iterdir())])
    coming = {os.path.realpath(folder) for folder in new_folders}
    seen = {folder.casefold() for folder in coming}
    for path in written:
        if os.path.realpath(path.parent) not in coming:
            check_target(path, sources)
        if path.exists() and not overwrite:
            raise InputError(f"{path}: it exists; add --overwrite to replace it")
        if (key := os.path.realpath(path).casefold()) in seen:
            raise InputError(f"{path}: two outputs have this name")
        seen.add(key)


def _distinct_stems(paths: list[Path]) -> list[str]:
    """Each input's name, with as much of its suffix and folders as tells it from the others."""
    stems = [formats.stem(path) for path in paths]
    namesakes = defaultdict(list)
    for number, stem in enumerate(stems):
        namesakes[stem.casefold()].append(number)
    for numbers in namesakes.values():
        folders = [Path(os.path.realpath(paths[number].parent)).parts for number in numbers]
        start = shared_start(folders)
        for number, parts in zip(numbers, folders, strict=True):
            suffix = formats.suffix(paths[number]).split(".")[1:] * (folders.count(parts) > 1)
            stems[number] = "_".join([*parts[start:], stems[number], *suffix])
    counts = Counter(stem.casefold() for stem in stems)
    return [
        stem if counts[stem.casefold()] == 1 else f"{stem}_{number}"
        for number, stem in enumerate(stems, 1)
    ]
