"""A job whose settings are fixed, and which only has its tiles left to label."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mrfseg.io.windows import extent
from mrfseg.loop import Progress
from mrfseg.tiled.source import Parts, Source
from mrfseg.tiled.tiling import Tiling

Tally = dict[str, Any]
"""A tile's numbers, fit for JSON."""
Label = Callable[[Collection[str], Parts], tuple[dict[str, np.ndarray], Tally]]
"""Gives these outputs for the tile's core, and its tally; or nothing, if it is wholly masked."""


@dataclass(eq=False)
class Work:
    source: Source
    tiling: Tiling
    label: Label
    codes: np.ndarray
    blanks: dict[str, np.ndarray]
    """One masked pixel of each output, which shows its type and any planes."""
    settings: object
    """All that the result depends on beside the pixels, fit for JSON."""

    def lazy(self, kind: str) -> Any:
        import dask.array as da

        blank = self.blanks[kind]
        one = partial(_output, self.label, kind, blank)
        graph, keys = self.source.graph(one, self.tiling, self.tiling.tiles(), blank.ndim)
        chunks = (*self.tiling.chunks, *((planes,) for planes in blank.shape))
        return da.Array(graph, keys[0][0], chunks, meta=np.empty((0,) * len(chunks), blank.dtype))

    def gathered(self, kind: str, progress: Progress | None = None) -> np.ndarray:
        blank, tiles = self.blanks[kind], list(self.tiling.tiles())
        one = partial(_output, self.label, kind, blank)
        blocks = self.source.each(one, self.tiling, tiles, progress)
        whole = np.empty(self.source.grid + blank.shape, blank.dtype)
        for tile in reversed(tiles):
            whole[tile.core] = blocks.pop()
        return whole

    def tallies(self) -> list[Tally]:
        return self.source.each(partial(_tally, self.label), self.tiling, self.tiling.tiles())


def class_counts(labels: np.ndarray, codes: np.ndarray) -> list[int]:
    return [int(np.count_nonzero(labels == code)) for code in codes.tolist()]


def total(tallies: list[Tally], name: str) -> Any:
    return np.sum([tally[name] for tally in tallies if tally], axis=0)


def _output(label: Label, kind: str, blank: np.ndarray, parts: Parts) -> np.ndarray:
    arrays, _ = label([kind], parts)
    if not arrays:
        return np.zeros(extent(parts.tile.core) + blank.shape, blank.dtype)
    return arrays[kind].copy()


def _tally(label: Label, parts: Parts) -> Tally:
    return label([], parts)[1]
