"""A job whose settings are fixed, and which only has its tiles left to label."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from mrfseg.io.windows import extent
from mrfseg.jobs.measure import Measurements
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

    def gathered(
        self, kinds: Collection[str], progress: Progress | None = None
    ) -> tuple[dict[str, np.ndarray], list[Tally]]:
        """Label every tile now. Gives these outputs whole, and the tallies."""
        tiles, blanks = list(self.tiling.tiles()), {kind: self.blanks[kind] for kind in kinds}
        parts = self.source.each(
            partial(_outputs, self.label, blanks), self.tiling, tiles, progress
        )
        wholes = {kind: np.empty(self.source.grid + b.shape, b.dtype) for kind, b in blanks.items()}
        for tile, (arrays, _) in zip(tiles, parts, strict=True):
            for kind, whole in wholes.items():
                whole[tile.core] = arrays.pop(kind)
        return wholes, [tally for _, tally in parts]

    def tallies(self) -> list[Tally]:
        return self.gathered([])[1]


class TiledResult:
    """What a job's result has in place of arrays when it comes from tiles: Dask's lazy ones."""

    work: Work

    def finished(self, arrays: dict[str, Any], tallies: list[Tally]) -> Self:
        """With outputs that have been worked out, in place of their graphs."""
        vars(self).update(arrays, tallies=tallies)
        return self

    @cached_property
    def probabilities(self) -> Any:
        return self.work.lazy("probabilities")

    @cached_property
    def uncertainty(self) -> Any:
        return self.work.lazy("uncertainty")

    @cached_property
    def tallies(self) -> list[Tally]:
        """It labels every tile to find them."""
        return self.work.tallies()

    @cached_property
    def measurements(self) -> Measurements:
        return Measurements.total(tally["measurements"] for tally in self.tallies if tally)


def total(tallies: list[Tally], name: str) -> Any:
    return np.sum([tally[name] for tally in tallies if tally], axis=0)


def _outputs(
    label: Label, blanks: dict[str, np.ndarray], parts: Parts
) -> tuple[dict[str, np.ndarray], Tally]:
    """A tile's outputs without their halo behind them, and blank if it is wholly masked."""
    (arrays, tally), shape = label(blanks, parts), extent(parts.tile.core)
    return {
        kind: arrays[kind].copy() if arrays else np.zeros(shape + blank.shape, blank.dtype)
        for kind, blank in blanks.items()
    }, tally


def _output(label: Label, kind: str, blank: np.ndarray, parts: Parts) -> np.ndarray:
    return _outputs(label, {kind: blank}, parts)[0][kind]
