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
"""A tile's counts and measurements, fit for JSON."""
TALLY = "tally"
"""The kind of output that is a `Tally`. All other kinds are arrays."""
Label = Callable[[Collection[str], Parts], dict[str, Any]]
"""Gives these kinds of output for a tile's core; or nothing, if the tile is wholly masked."""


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
        """Return one kind of output as a Dask array, with a chunk for each tile."""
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
            partial(_outputs, self.label, blanks, [*kinds, TALLY]), self.tiling, tiles, progress
        )
        wholes = {kind: np.empty(self.source.grid + b.shape, b.dtype) for kind, b in blanks.items()}
        for tile, arrays in zip(tiles, parts, strict=True):
            for kind, whole in wholes.items():
                whole[tile.core] = arrays.pop(kind)
        return wholes, [part.get(TALLY, {}) for part in parts]


class TiledResult:
    """What a job's result has in place of arrays when it comes from tiles: Dask's lazy ones."""

    work: Work

    def finished(self, arrays: dict[str, Any], tallies: list[Tally]) -> Self:
        """Put outputs that have been worked out in the place of their graphs."""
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
        """Finding them labels every tile."""
        return self.work.gathered([])[1]

    @cached_property
    def measurements(self) -> Measurements:
        return Measurements.total(tally["measurements"] for tally in self.tallies if tally)


def _outputs(
    label: Label, blanks: dict[str, np.ndarray], kinds: Collection[str], parts: Parts
) -> dict[str, Any]:
    """Label a tile. Its arrays are copied to free their halos, or are blank if it is masked."""
    found, shape = label(kinds, parts), extent(parts.tile.core)
    return found | {
        kind: found[kind].copy() if found else np.zeros(shape + blank.shape, blank.dtype)
        for kind, blank in blanks.items()
    }


def _output(label: Label, kind: str, blank: np.ndarray, parts: Parts) -> np.ndarray:
    return _outputs(label, {kind: blank}, [kind], parts)[kind]
