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
    """What tells files apart, whatever links or letter case name them."""
    return {(s.st_dev, s.st_ino) for s in (path.stat() for path in paths if path.exists())}


def check_target(path: Path, inputs: set[tuple[int, int]]) -> None:
    if identities([path]) & inputs:
        raise InputError(f"{path}: this is an input, and inputs are never overwritten")
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: this is a folder or device, where a file name is needed")
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist")
    if not os.access(path.parent, os.W_OK | os.X_OK):
        raise InputError(f"{path}: the folder {path.parent} is not writable")


@contextmanager
def staging() -> Iterator[Callable[[Path], Path]]:
    """Give `stage(path)`, a place to write. All move to their paths if the block succeeds."""
    folders: dict[Path, Path] = {}

    def stage(path: Path) -> Path:
        with _lock:
            folder = Path(tempfile.mkdtemp(prefix=".mrfseg-", dir=path.parent))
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
                for written in folder.iterdir():
                    written.replace(path.with_name(written.name))
    finally:
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)
            _unfinished.discard(folder)


def abandon() -> None:
    """Remove every thread's unfinished files and let no more appear, just before exiting."""
    _lock.acquire()
    for folder in list(_unfinished):
        shutil.rmtree(folder, ignore_errors=True)
