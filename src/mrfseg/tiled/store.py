"""The folder in which a run keeps its finished tiles, so that it can go on after a break."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import prod
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from mrfseg import __version__
from mrfseg.errors import InputError
from mrfseg.io.windows import Lazy, Window, extent, flat_file, slabs
from mrfseg.jobs.loop import Progress
from mrfseg.resources import in_parallel
from mrfseg.tiled.source import Parts
from mrfseg.tiled.work import Label, Tally, Work


@dataclass(frozen=True)
class Store:
    folder: Path

    def unpacked(self, name: str, array: Any, ndim: int) -> Any:
        """A plain copy of an array in long strips or slices, which many tiles would decode."""
        if not isinstance(array, Lazy) or not array.piece:
            return array
        if array.piece[1:ndim] != array.shape[1:ndim]:
            return array
        with self._writing():
            (folder := self.folder / "inputs").mkdir(parents=True, exist_ok=True)
            values, gaps = folder / name, folder / f"{name}-gaps"
            for path, size in ((values, array.nbytes), (gaps, array.size)):
                with path.open("wb") as file:
                    file.truncate(size)

            def copy(window: Window) -> bool:
                first = int(np.ravel_multi_index([span.start for span in window], array.shape))
                slab = array[window]
                for path, plain in ((values, np.ma.getdata(slab)), (gaps, np.ma.getmask(slab))):
                    if plain is not np.ma.nomask:
                        with path.open("r+b") as file:
                            file.seek(first * plain.itemsize)
                            file.write(np.ascontiguousarray(plain).data)
                return np.ma.isMaskedArray(slab)

            has_gaps = any(in_parallel(copy, list(slabs(array))))
        plain = flat_file(values, array.shape, array.dtype)
        hidden = flat_file(gaps, array.shape, np.dtype(bool))
        if not has_gaps:
            return plain
        return Lazy(array.shape, array.dtype, lambda at: np.ma.masked_array(plain[at], hidden[at]))

    def fill(
        self, work: Work, kinds: Sequence[str], restart: bool, progress: Progress
    ) -> tuple[list[Tally], int]:
        """Label the tiles that are missing. Gives all tallies, and how many tiles were kept."""
        source, tiles, folder = work.source, list(work.tiling.tiles()), self.folder / "tiles"
        if source.checksum is None:
            source.survey(partial(_read, tuple(source.arrays)), any, (1,) * len(source.grid), None)
        layout = {name: [a.shape, a.dtype.str] for name, a in source.arrays.items()}
        made_from = [__version__, source.checksum, layout, work.settings, work.tiling[:2], kinds]
        fingerprint, manifest = json.dumps(made_from).encode(), folder / "fingerprint"
        if manifest.exists() and manifest.read_bytes() != fingerprint:
            if not restart and any(folder.glob("*.json")):
                raise InputError(
                    f"{self.folder} holds an unfinished run, but the input or the settings have "
                    "changed since; restore them to resume, or add --overwrite to begin again"
                )
            shutil.rmtree(folder)
        with self._writing():
            folder.mkdir(parents=True, exist_ok=True)
            _put(manifest, fingerprint)
            left = [tile for tile in tiles if not (folder / f"{tile.name}.json").exists()]
            types = {kind: _stored_type(work, kind) for kind in kinds}
            if left:
                work.each(partial(_keep, work.label, types, folder), left, progress)
        tallies = [json.loads((folder / f"{tile.name}.json").read_bytes()) for tile in tiles]
        return tallies, len(tiles) - len(left)

    def array(self, work: Work, kind: str, progress: Progress) -> Lazy:
        """An output, put together from the finished tiles as it is read."""
        ndim, planes, dtype = (
            len(work.source.grid),
            work.blanks[kind].shape,
            _stored_type(work, kind),
        )
        edges = [np.cumsum([0, *along]) for along in work.tiling.chunks]
        shape, done = work.source.grid + planes, 0

        def read(window: Window) -> np.ndarray:
            nonlocal done
            values = np.zeros(extent(window), dtype)
            axes = [_crossings(*pair) for pair in zip(edges, window, strict=False)]
            for spans in product(*axes):
                place, lengths, within, into = zip(*spans, strict=True)
                name = "-".join(map(str, place))
                # A wholly masked tile has an empty tally, and no other file.
                if (self.folder / "tiles" / f"{name}.json").read_bytes() != b"{}":
                    tile = flat_file(
                        self.folder / "tiles" / f"{name}.{kind}", lengths + planes, dtype
                    )
                    values[into] = tile[within + window[ndim:]]
            progress(done := done + values.size, prod(shape))
            return values

        return Lazy(shape, dtype, read)

    def tidy(self, finished: bool) -> None:
        """Remove what no later run needs, and nothing that no run has made."""
        tiles = self.folder / "tiles"
        spent = [self.folder / "inputs", *self.folder.glob(".mrfseg-*")]
        for folder in spent + [tiles] * (finished or not any(tiles.glob("*.json"))):
            shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):
            self.folder.rmdir()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not error.strerror:
                raise
            raise OSError(f"{self.folder}: could not be written ({error.strerror})") from error


def _stored_type(work: Work, kind: str) -> np.dtype:
    return np.min_scalar_type(work.codes.max()) if kind == "labels" else work.blanks[kind].dtype


def _crossings(edges: np.ndarray, span: slice) -> Iterator[tuple[int, int, slice, slice]]:
    """For each tile under the span: its number, its length, and the overlap as each sees it."""
    for number in range(edges.searchsorted(span.start, "right") - 1, edges.searchsorted(span.stop)):
        first, end = int(edges[number]), int(edges[number + 1])
        low, high = max(first, span.start), min(end, span.stop)
        yield (
            number,
            end - first,
            slice(low - first, high - first),
            slice(low - span.start, high - span.start),
        )


def _read(names: tuple[str, ...], parts: Parts) -> bool:
    return not parts.masked_out() and all(parts[name] is not None for name in names)


def _keep(label: Label, types: dict[str, np.dtype], folder: Path, parts: Parts) -> None:
    arrays, tally = label(types, parts)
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
