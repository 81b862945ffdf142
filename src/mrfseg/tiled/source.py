"""Arrays on one grid, and Dask graphs with one task for each of their tiles."""

import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any, TypeVar
from uuid import uuid4

import numpy as np

from mrfseg.errors import InputError
from mrfseg.io.header import COPIES_WHILE_DECODING
from mrfseg.io.scan import Scan
from mrfseg.io.windows import Lazy
from mrfseg.jobs import inputs
from mrfseg.loop import Progress
from mrfseg.resources import budgeted, threads
from mrfseg.tiled.scheduling import computed
from mrfseg.tiled.tiling import Tile, Tiling

Value = TypeVar("Value")

_MERGED_AT_ONCE = 8
_SURVEY_WORK_BYTES = 8


class Parts:
    """A tile's window of each array, read when first asked for."""

    def __init__(self, tile: Tile, unread: dict[str, Any], read: dict[str, np.ndarray]) -> None:
        self.tile, self._unread, self._read = tile, unread, read

    def __getitem__(self, name: str) -> Any:
        """None if there is no such array."""
        if name in self._unread and name not in self._read:
            self._read[name] = self._unread[name][self.tile.window]
        return self._read.get(name)

    def masked_out(self) -> bool:
        """Whether the masks alone show that the rest need not be read."""
        return any(self[name] is not None and not self[name].any() for name in ("mask", "valid"))

    def checksum(self) -> int:
        total = zlib.crc32(self.tile.name.encode())
        for _, values in sorted(self._read.items()):
            for plain in (np.ma.getdata(values), np.ma.getmask(values)):
                total = zlib.crc32(np.ascontiguousarray(plain).view(np.uint8).data, total)
        return total


@dataclass(eq=False)
class Source:
    """The inputs of a job by name, such as "image" and "mask", which are read tile by tile."""

    grid: tuple[int, ...]
    arrays: dict[str, Any]
    """NumPy, Dask or `Lazy` arrays of shape `grid`, plus any last axis."""
    checksum: int | None = None
    """That of all the pixels that the last survey read."""

    def add(self, name: str, given: Any, planes: bool = False) -> None:
        if given is None:
            return
        if planes and isinstance(given, Scan):
            given = inputs.channels_last(given)[0]
        array = inputs.real_array(given, f"the {name}")
        if (array.shape[:-1] if planes else array.shape) != self.grid:
            classes = " and then classes" if planes else ""
            raise InputError(f"the {name} must have shape {self.grid}{classes}, not {array.shape}")
        self.arrays[name] = array

    def planes(self, name: str) -> int:
        return self.arrays[name].shape[-1] if name in self.arrays else 0

    @property
    def pixel_bytes(self) -> int:
        """The memory that it takes to read a pixel of every array, with its no-data flags."""
        depths = ((prod(a.shape[len(self.grid) :]), a.dtype.itemsize) for a in self.arrays.values())
        return sum(count * (COPIES_WHILE_DECODING * size + 1) for count, size in depths)

    def graph(
        self, work: Callable[[Parts], Any], tiling: Tiling, tiles: Iterable[Tile], planes: int = 0
    ) -> tuple[Any, list[Any]]:
        """Return a graph that calls `work` on each tile, and its keys, with `planes` more axes.

        A task reads its own windows. Only those of Dask arrays come to it from other tasks.
        """
        import dask.array as da
        from dask.highlevelgraph import HighLevelGraph

        name, ndim = f"mrfseg-{uuid4().hex}", len(self.grid)
        unread = {key: a for key, a in self.arrays.items() if isinstance(a, Lazy)}
        held = {key: a for key, a in self.arrays.items() if isinstance(a, np.ndarray)}
        depth = dict(enumerate(tiling.depths))
        blocked = {
            key: da.overlap.overlap(
                a.rechunk((*tiling.chunks, *a.shape[ndim:])), depth, "none", allow_rechunk=False
            )
            for key, a in self.arrays.items()
            if isinstance(a, da.Array)
        }
        tasks: dict[Any, Any] = {}
        for tile in tiles:
            views = {key: a[tile.window] for key, a in held.items()}
            blocks = [(a.name, *tile.place, *[0] * (a.ndim - ndim)) for a in blocked.values()]
            task = partial(_task, work, tile, unread, views, tuple(blocked))
            tasks[(name, *tile.place, *[0] * planes)] = (task, *blocks)
        return HighLevelGraph.from_collections(name, tasks, list(blocked.values())), list(tasks)

    def survey(
        self,
        work: Callable[[Parts], Value],
        merge: Callable[[Sequence[Value]], Value],
        unit: tuple[int, ...],
        progress: Progress | None,
    ) -> Value:
        """Read everything once, and merge what `work` finds in each tile."""
        tiling = Tiling.for_survey(self.grid, self.pixel_bytes + _SURVEY_WORK_BYTES, unit)
        graph, keys = self.graph(partial(_checked, work), tiling, tiling.tiles())
        name, tasks = f"merge-{uuid4().hex}", dict(graph)
        while len(keys) > 1:
            groups = [
                keys[at : at + _MERGED_AT_ONCE] for at in range(0, len(keys), _MERGED_AT_ONCE)
            ]
            keys = [(name, len(tasks) + number) for number in range(len(groups))]
            tasks |= {
                key: (partial(_merged, merge), group)
                for key, group in zip(keys, groups, strict=True)
            }
        ((found, self.checksum),) = self._run(tasks, keys, tiling, progress)
        return found

    def each(
        self,
        work: Callable[[Parts], Value],
        tiling: Tiling,
        tiles: Iterable[Tile],
        progress: Progress | None = None,
    ) -> list[Value]:
        """Call `work` on each of these tiles now."""
        return self._run(*self.graph(work, tiling, tiles), tiling, progress)

    def _run(self, graph: Any, keys: list[Any], tiling: Tiling, progress: Progress | None) -> list:
        lazy = [array for array in self.arrays.values() if isinstance(array, Lazy)]
        piece_bytes = max((prod(array.piece) * array.dtype.itemsize for array in lazy), default=0)
        workers = tiling.workers(COPIES_WHILE_DECODING * piece_bytes)
        return computed(dict(graph), keys, workers, progress or (lambda done, most: None))


def _task(
    work: Callable[[Parts], Value],
    tile: Tile,
    unread: dict[str, Lazy],
    views: dict[str, np.ndarray],
    names: tuple[str, ...],
    *blocks: np.ndarray,
) -> Value:
    with threads(1), budgeted():
        return work(Parts(tile, unread, views | dict(zip(names, blocks, strict=True))))


def _checked(work: Callable[[Parts], Value], parts: Parts) -> tuple[Value, int]:
    return work(parts), parts.checksum()


def _merged(merge: Callable[[Sequence[Value]], Value], group: list) -> tuple[Value, int]:
    found, checksums = zip(*group, strict=True)
    return merge(found), sum(checksums)
