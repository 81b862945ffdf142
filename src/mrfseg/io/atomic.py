"""Files that appear whole and together, or not at all."""

import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mrfseg.errors import InputError

# GDAL would show an older file's overviews, names and statistics on top of its replacement.
_SIDECARS = (".aux.xml", ".ovr", ".msk")
_lock = threading.Lock()
_unfinished: set[Path] = set()


def identities(paths: Iterable[Path]) -> set[tuple[int, int]]:
    """What tells files apart, whatever links or letter case name them.

    What lies in a Zarr folder stands for that folder too.
    """
    found = [path for path in paths if path.exists()]
    folders = {folder for path in found for folder in path.absolute().parents}
    return {(s.st_dev, s.st_ino) for s in map(Path.stat, [*found, *filter(is_zarr, folders)])}


def is_zarr(path: Path) -> bool:
    return path.is_dir() and any((path / n).is_file() for n in ("zarr.json", ".zgroup", ".zarray"))


def check_target(path: Path, inputs: set[tuple[int, int]]) -> None:
    if path.exists() and (path.stat().st_dev, path.stat().st_ino) in inputs:
        raise InputError(f"{path}: this is an input, and inputs are never overwritten")
    if path.exists() and not (path.is_file() or (path.suffix.lower() == ".zarr" and is_zarr(path))):
        raise InputError(f"{path}: this is a folder or device, where a file name is needed")
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist")
    if not os.access(path.parent, os.W_OK | os.X_OK):
        raise InputError(f"{path}: the folder {path.parent} is not writable")


@contextmanager
def staging() -> Iterator[Callable[..., Path]]:
    """Give `stage(path)`, a place to write. All move to their paths if the block succeeds."""
    folders: dict[Path, Path] = {}

    def stage(path: Path, within: Path | None = None) -> Path:
        with _lock:
            folder = Path(tempfile.mkdtemp(prefix=".mrfseg-", dir=within or path.parent))
            _unfinished.add(folder)
        folders[folder] = path
        return folder / path.name

    try:
        yield stage
        with _lock:
            for folder, path in folders.items():
                if path.exists():
                    for suffix in _SIDECARS:
                        path.with_name(path.name + suffix).unlink(missing_ok=True)
                for written in list(folder.iterdir()):
                    target = path.with_name(written.name)
                    if written.is_dir() and (target.is_file() or is_zarr(target)):
                        target.rename(folder / ".replaced")
                    written.replace(target)
    finally:
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)
            _unfinished.discard(folder)


def abandon() -> None:
    """Remove every thread's unfinished files and let no more appear, just before exiting."""
    _lock.acquire()
    for folder in list(_unfinished):
        shutil.rmtree(folder, ignore_errors=True)
