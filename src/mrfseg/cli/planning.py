"""Which file each result goes to, settled and checked before any pixel is read."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mrfseg import io
from mrfseg.cli.console import FAILURES, WrongCall, explain, tell
from mrfseg.cli.large import Tiled
from mrfseg.cli.options import Files
from mrfseg.errors import InputError
from mrfseg.io import formats
from mrfseg.io.atomic import check_target, identities, is_zarr
from mrfseg.io.reading import shared_start
from mrfseg.io.writing import writer


class Target(NamedTuple):
    """An image that each input yields, and where the user wants it, if anywhere."""

    place: str | None
    floats: bool = False


@dataclass
class Job:
    """One input. `running.run` sets `progress` and `stage` before the work starts."""

    name: str
    header: io.Header | None
    error: str | None = None
    outputs: dict[str, Path] = field(default_factory=dict)
    share_done: float = 0.0
    phase: str = "Working"
    tiled: Tiled | None = None
    stage: Callable[..., Path] = Path
    """Where to write a file so that it appears with this job's others, or not at all."""

    def progress(self, done: int, most: int) -> None:
        self.share_done = done / max(most, 1)

    def write(self, kind: str, array: np.ndarray, like: io.Scan, **names: Any) -> None:
        path = self.outputs[kind]
        # There, a resumed run clears away what a killed one had half written.
        beside = self.tiled and self.tiled.folder.parent == path.absolute().parent
        within = self.tiled.folder if self.tiled and beside else None
        io.write(self.stage(path, within), array, like, **names)


class Plan(NamedTuple):
    jobs: list[Job]
    new_folders: list[Path]
    is_batch: bool


def plan(
    inputs: list[Path],
    targets: Mapping[str, Target],
    files: Files,
    *,
    also_read: Iterable[Path | None] = (),
    also_written: Iterable[Path | None] = (),
    by_window: bool = False,
) -> Plan:
    """Inspect every input and name its outputs; raise `WrongCall` if one cannot be written.

    An input that cannot be inspected is reported here, and its job keeps the error.
    """
    several = len(inputs) > 1 and not files.stack
    places = {kind: Path(each.place) for kind, each in targets.items() if each.place is not None}
    folders = {
        kind: place
        for kind, place in places.items()
        if several or _names_folder(str(targets[kind].place))
    }
    new_folders = [folder for folder in dict.fromkeys(folders.values()) if not folder.is_dir()]
    groups = [inputs] if files.stack else [[path] for path in dict.fromkeys(inputs)]
    others = [path for path in also_written if path]
    read = [*inputs, *(path for path in also_read if path)]
    try:
        for folder in new_folders:
            _check_new_folder(folder)
        named = [place for kind, place in places.items() if kind not in folders]
        _check_files(named + others, read, new_folders, files.overwrite)
        for path in named + [Path(f"--format {files.suffix}")] * bool(files.suffix):
            formats.for_output(path, io.Geometry())

        jobs = [_inspected(group, files, by_window) for group in groups]
        for job, stem in zip(jobs, _distinct_stems([group[0] for group in groups]), strict=True):
            if job.header is None:
                continue
            read += job.header.sources
            for kind, path in places.items():
                floats, suffix = targets[kind].floats, files.suffix or job.header.label_suffix
                if floats and suffix in (".png", ".bmp"):
                    suffix = ".tif"
                job.outputs[kind] = path / f"{stem}_{kind}{suffix}" if kind in folders else path
                writer(job.outputs[kind], job.header.geometry, floats).load()
        written = [path for job in jobs for path in job.outputs.values()]
        _check_files(written + others, read, new_folders, files.overwrite)
    except (InputError, OSError) as error:
        raise WrongCall(error) from error
    return Plan(jobs, new_folders, several)


def _names_folder(place: str) -> bool:
    if Path(place).suffix.lower() == ".zarr" or is_zarr(Path(place)):
        return False
    return Path(place).is_dir() or place.endswith(("/", os.sep))


def _inspected(paths: list[Path], files: Files, by_window: bool) -> Job:
    try:
        header = io.inspect(paths, **files.reading)
        header.check_size(by_window)
    except FAILURES as error:
        tell(f"error: {explain(error)}")
        return Job(str(paths[0]), None, explain(error))
    return Job(str(paths[0]), header)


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
    coming = {folder.resolve() for folder in new_folders}
    seen = {str(folder).casefold() for folder in coming}
    for path in written:
        if path.parent.resolve() not in coming:
            check_target(path, sources)
        if path.exists() and not overwrite:
            raise InputError(f"{path}: it exists; add --overwrite to replace it")
        if (key := str(path.resolve()).casefold()) in seen:
            raise InputError(f"{path}: two outputs have this name")
        seen.add(key)


def _distinct_stems(paths: list[Path]) -> list[str]:
    """Each input's name, with as much of its suffix and folders as tells it from the others."""
    stems = [formats.stem(path) for path in paths]
    namesakes = defaultdict(list)
    for number, stem in enumerate(stems):
        namesakes[stem.casefold()].append(number)
    for numbers in namesakes.values():
        folders = [paths[number].absolute().parent.resolve().parts for number in numbers]
        start = shared_start(folders)
        for number, parts in zip(numbers, folders, strict=True):
            suffix = formats.suffix(paths[number]).split(".")[1:] * (folders.count(parts) > 1)
            stems[number] = "_".join([*parts[start:], stems[number], *suffix])
    counts = Counter(stem.casefold() for stem in stems)
    return [
        stem if counts[stem.casefold()] == 1 else f"{stem}_{number}"
        for number, stem in enumerate(stems, 1)
    ]
