"""The folder in which a run keeps its finished tiles, so that it can go on after a break.

A tile is a plain file rather than a Zarr chunk: tiles differ in size, so two would share a chunk,
and Zarr neither syncs a chunk nor misses a lost one, so a power cut would resume to silent zeros.
"""

import hashlib
import json
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from math import prod
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from mrfseg import __version__
from mrfseg.errors import InputError
from mrfseg.io.atomic import try_lock
from mrfseg.io.windows import Lazy, Window, extent, flat_file, new_flat_file, slabs, write_flat
from mrfseg.loop import Progress
from mrfseg.resources import available_memory, in_parallel, thread_count, threads
from mrfseg.tiled.source import Parts
from mrfseg.tiled.work import TALLY, Label, Tally, Work
from mrfseg.windows import corner_of, grown, relative

_COPIES_OF_A_SLAB = 8


@dataclass(frozen=True)
class Store:
    """A work folder. Its tiles lie in a subfolder that is named after all that they depend on."""

    folder: Path

    def unpacked(self, array: Any, ndim: int) -> Any:
        """A plain copy of an array in long strips or slices, which many tiles would decode."""
        if not isinstance(array, Lazy) or not array.piece:
            return array
        if array.piece[1:ndim] != array.shape[1:ndim]:
            return array
        with self._writing():
            (folder := self.folder / "inputs").mkdir(parents=True, exist_ok=True)
            values, gaps = folder / uuid4().hex, folder / uuid4().hex
            plain = new_flat_file(values, array.shape, array.dtype)
            hidden = new_flat_file(gaps, array.shape, np.dtype(bool))

            def copy(window: Window) -> bool:
                first = int(np.ravel_multi_index(corner_of(window), array.shape))
                write_flat(values, first, np.ma.getdata(slab := array[window]))
                if np.ma.is_masked(slab):
                    write_flat(gaps, first, np.ma.getmaskarray(slab))
                return np.ma.is_masked(slab)

            windows = list(slabs(array))
            each = _COPIES_OF_A_SLAB * prod(extent(windows[0])) * array.dtype.itemsize
            with threads(min(max(available_memory() // each, 1), thread_count())):
                has_gaps = any(in_parallel(copy, windows))
        if not has_gaps:
            return plain
        return Lazy(array.shape, array.dtype, lambda at: np.ma.masked_array(plain[at], hidden[at]))

    def fill(
        self, work: Work, kinds: Sequence[str], restart: bool, progress: Progress
    ) -> tuple[dict[str, Lazy], list[Tally], int]:
        """Label the tiles that are missing. Gives the outputs, the tallies and the tiles reused."""
        tiles = list(work.tiling.tiles())
        folder = self.folder / f"tiles-{_fingerprint(work, kinds)}"
        for other in set(self.folder.glob("tiles-*")) - {folder}:
            if not restart and any(other.glob("*.json")):
                raise InputError(
                    f"{self.folder} holds an unfinished run, but the input or the settings have "
                    "changed since; restore them to resume, or add --overwrite to begin again"
                )
            shutil.rmtree(other)
        with self._writing():
            folder.mkdir(parents=True, exist_ok=True)
            left = [tile for tile in tiles if not (folder / f"{tile.name}.json").exists()]
            types = {kind: _stored_type(work, kind) for kind in kinds}
            if left:
                work.source.each(
                    partial(_keep, work.label, types, folder), work.tiling, left, progress
                )
        tallies = [json.loads((folder / f"{tile.name}.json").read_bytes()) for tile in tiles]
        arrays = {kind: _assembled(work, kind, folder, progress) for kind in kinds}
        return arrays, tallies, len(tiles) - len(left)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other runs out. Unless the block succeeds, the finished tiles stay behind."""
        lock, finished = self.folder / "lock", False
        with self._writing():
            self.folder.mkdir(exist_ok=True)
            file = lock.open("ab")
        with file:
            # A run that has just ended has removed the file that it had locked.
            if not try_lock(file.fileno()) or not os.fstat(file.fileno()).st_nlink:
                raise OSError(f"{self.folder}: another run is at work on this output")
            try:
                self._tidy(finished)
                yield
                finished = True
            finally:
                self._tidy(finished)
                if sys.platform == "win32":
                    file.close()  # Windows removes no open file.
                with suppress(OSError):
                    lock.unlink()
                    self.folder.rmdir()

    @property
    def can_resume(self) -> bool:
        return any(self.folder.glob("tiles-*/*.json"))

    def _tidy(self, finished: bool) -> None:
        """Remove what no later run needs, and nothing that no run has made."""
        runs = self.folder.glob("tiles-*")
        spent = [run for run in runs if finished or not any(run.glob("*.json"))]
        for folder in (self.folder / "inputs", *self.folder.glob(".mrfseg-*"), *spent):
            shutil.rmtree(folder, ignore_errors=True)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not error.strerror:
                raise
            raise OSError(f"{self.folder}: could not be written ({error.strerror})") from error


def _fingerprint(work: Work, kinds: Sequence[str]) -> str:
    """Digest all that the tiles depend on, so that only an unchanged run resumes."""
    source = work.source
    if source.checksum is None:
        source.survey(partial(_read_all, tuple(source.arrays)), any, (1,) * len(source.grid), None)
    layout = {name: [array.shape, array.dtype.str] for name, array in source.arrays.items()}
    cuts = [work.tiling.chunks, work.tiling.depths]
    made_from = [__version__, source.checksum, layout, work.settings, cuts, kinds]
    return hashlib.sha256(json.dumps(made_from).encode()).hexdigest()[:16]


def _assembled(work: Work, kind: str, folder: Path, progress: Progress) -> Lazy:
    """An output, put together from the finished tiles as it is read."""
    grid, planes, dtype = work.source.grid, work.blanks[kind].shape, _stored_type(work, kind)
    ndim, done = len(grid), 0

    def read(window: Window) -> np.ndarray:
        nonlocal done
        values, spans = np.zeros(extent(window), dtype), window[:ndim]
        for tile in work.tiling.tiles(under=spans):
            # A wholly masked tile has an empty tally, and no other file.
            if (folder / f"{tile.name}.json").read_bytes() != b"{}":
                kept = flat_file(folder / f"{tile.name}.{kind}", extent(tile.core) + planes, dtype)
                shared = grown(tile.core, [0] * ndim, spans)
                in_tile = relative(shared, corner_of(tile.core)) + window[ndim:]
                values[relative(shared, corner_of(spans))] = kept[in_tile]
        progress(done := done + values.size, prod(grid + planes))
        return values

    return Lazy(grid + planes, dtype, read)


def _stored_type(work: Work, kind: str) -> np.dtype:
    return np.min_scalar_type(work.codes.max()) if kind == "labels" else work.blanks[kind].dtype


def _read_all(names: tuple[str, ...], parts: Parts) -> bool:
    """Read a tile's arrays, which adds them to the survey's checksum."""
    return not parts.masked_out() and all(parts[name] is not None for name in names)


def _keep(label: Label, types: dict[str, np.dtype], folder: Path, parts: Parts) -> None:
    arrays = label([*types, TALLY], parts)
    tally = arrays.pop(TALLY, {})
    for kind, array in arrays.items():
        _put(folder / f"{parts.tile.name}.{kind}", np.ascontiguousarray(array, types[kind]).data)
    # Last, as it marks the tile as finished.
    _put(folder / f"{parts.tile.name}.json", json.dumps(tally).encode())


def _put(path: Path, content: bytes | memoryview) -> None:
    draft = path.with_name(f"draft-{uuid4().hex}")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
