"""The one gate for every output: files appear whole and together, or not at all."""

import errno
import os
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from secrets import token_hex

from mrfseg.errors import InputError, warn
from mrfseg.io import sidecars

Stage = Callable[..., Path]
"""Takes the path of an output, and gives the hidden path at which to write its draft."""
Snapshot = Mapping[Path, tuple[int, int, int] | None]
"""What tells the file at each path from a later one, or None where there is no file."""

_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
_LOCK_TRIES, _SECONDS_BETWEEN_TRIES = 200, 0.01
_lock = threading.Lock()
_unfinished: set[Path] = set()


def identities(paths: Iterable[Path]) -> set[tuple[int, int]]:
    """Return what tells these files apart, whatever links or letter case name them.

    What lies in a Zarr folder stands for that folder too.
    """
    found = [path for path in paths if path.exists()]
    folders = {folder for path in found for folder in path.absolute().parents}
    return {(s.st_dev, s.st_ino) for s in map(Path.stat, [*found, *filter(is_zarr, folders)])}


def is_zarr(path: Path) -> bool:
    return path.is_dir() and any((path / n).is_file() for n in ("zarr.json", ".zgroup", ".zarray"))


def check_target(path: Path, inputs: set[tuple[int, int]]) -> None:
    """Refuse a path that cannot be written, or that holds one of the `identities` in `inputs`."""
    try:
        if ((found := path.stat()).st_dev, found.st_ino) in inputs:
            raise InputError(f"{path}: this is an input, and inputs are never overwritten")
    except OSError as error:
        if error.errno in (errno.ELOOP, errno.ENAMETOOLONG):
            raise InputError(f"{path}: {os.strerror(error.errno).lower()}") from error
    if path.exists() and not (path.is_file() or (path.suffix.lower() == ".zarr" and is_zarr(path))):
        raise InputError(f"{path}: this is a folder or device, where a file name is needed")
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist")
    if not os.access(path.parent, os.W_OK | os.X_OK):
        raise InputError(f"{path}: the folder {path.parent} is not writable")


def snapshot(paths: Iterable[Path]) -> Snapshot:
    """Note what lies at these paths now, so that `staging` replaces nothing newer."""
    return {path: _version(path) for path in paths}


def _version(path: Path) -> tuple[int, int, int] | None:
    with suppress(OSError):
        found = path.lstat()
        return found.st_ino, found.st_mtime_ns, found.st_size
    return None


@contextmanager
def staging(expected: Snapshot | None = None) -> Iterator[Stage]:
    """Give `stage(path)`, a place to write. All files move to their paths if the block succeeds.

    Nothing moves, and OSError is raised, if a file ran out of room, or if a path that is in
    `expected` has been written since. `stage(path, within)` puts the draft in another folder.
    """
    folders: dict[Path, Path] = {}

    def stage(path: Path, within: Path | None = None) -> Path:
        # Not by mkdtemp: on Windows, files keep its owner-only rights when they are moved out.
        folder = (within or path.parent) / f".mrfseg-{token_hex(6)}"
        with _lock:
            folder.mkdir()
            _unfinished.add(folder)
            folders[folder] = path
        return folder / path.name

    try:
        yield stage
        drafts = [(path.with_name(d.name), d) for f, path in folders.items() for d in f.iterdir()]
        taken = set()
        for target, draft in drafts:
            # Names with placeholders can be seen to clash only once they are filled in.
            if (place := (os.path.realpath(target.parent), target.name.casefold())) in taken:
                raise OSError(f"{target}: two outputs have this name")
            taken.add(place)
            _finish(draft, target)
        _publish(dict(drafts), expected or {})
    except OSError as error:
        if not folders or not (error.filename or error.errno in _NO_ROOM):
            raise
        # Python's own errors name the hidden draft, or no file at all.
        folder = Path(str(error.filename)).parent if error.filename else [*folders][-1]
        if folder not in folders:
            raise
        raise OSError(f"{folders[folder].name}: could not be written ({error.strerror})") from error
    finally:
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)
            _unfinished.discard(folder)


def _finish(draft: Path, target: Path) -> None:
    """Make sure that a draft did not run out of room, and that it is safe to rely on."""
    if not draft.is_file():
        return
    # Many libraries keep quiet when a write falls short. Such a file has no room for another byte.
    try:
        with draft.open("ab", buffering=0) as file:
            size = file.tell()
            file.write(b"\0")
            file.truncate(size)
            if target.is_file():
                os.fsync(file.fileno())
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(draft)) from error
    with suppress(OSError):
        if target.is_file():
            shutil.copymode(target, draft)


def _publish(drafts: dict[Path, Path], expected: Snapshot) -> None:
    """Move each draft to its target. If one cannot be moved, put everything back."""
    with _lock, ExitStack() as locks, ExitStack() as undo:
        for folder in sorted({os.path.realpath(t.parent) for t in drafts if t in expected}):
            locks.enter_context(_taking_turns(folder))
        for target in drafts:
            if target in expected and _version(target) != expected[target]:
                raise OSError(
                    f"{target}: another run or program wrote this file meanwhile, and it was kept; "
                    "give each run its own output"
                )
        notes = []
        for target, draft in drafts.items():
            for stale in sidecars.beside(target):
                ours = sidecars.is_ours(stale)
                aside = draft.with_name(token_hex(6)) if ours else sidecars.spare_name(stale)
                stale.rename(aside)
                undo.callback(aside.replace, stale)
                if not ours:
                    notes.append(f"{stale} described an older {target.name}, and is now {aside}")
        for target, draft in drafts.items():
            _replace(draft, target, undo)
        undo.pop_all()
    for note in notes:
        warn(note)


def _replace(draft: Path, target: Path, undo: ExitStack) -> None:
    if target.is_file() or is_zarr(target):
        old = draft.with_name(token_hex(6))
        try:
            old.hardlink_to(target)  # The path is then never without a whole file.
        except OSError:
            target.rename(old)
        undo.callback(old.replace, target)
        if draft.is_dir():
            target.unlink(missing_ok=True)
    draft.replace(target)
    undo.callback(target.rename, draft)


def try_lock(descriptor: int) -> bool:
    """Lock an open file until it is closed. Return False if another process has locked it."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        # Any other error means that this file system has no locks.
        return error.errno not in (errno.EAGAIN, errno.EACCES)
    return True


@contextmanager
def _taking_turns(folder: str) -> Iterator[None]:
    """Keep another run from publishing in this folder between our look and our move."""
    with ExitStack() as stack:
        with suppress(OSError):  # Windows cannot open a folder.
            stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
            for _ in range(_LOCK_TRIES):
                if try_lock(descriptor):
                    break
                time.sleep(_SECONDS_BETWEEN_TRIES)
        yield


def abandon() -> None:
    """Remove every thread's unfinished files and let no more appear, just before exiting."""
    _lock.acquire()
    for folder in list(_unfinished):
        with suppress(OSError):  # Under another name, a thread that is still writing adds nothing.
            folder = folder.rename(folder.with_name(f"{folder.name}-abandoned"))
        shutil.rmtree(folder, ignore_errors=True)
