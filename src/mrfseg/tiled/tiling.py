"""How a grid is cut into tiles, and how many of them fit in memory at once."""

from collections.abc import Iterator
from itertools import accumulate, pairwise, product, starmap
from math import prod
from typing import NamedTuple

import numpy as np

from mrfseg.errors import TooLargeError
from mrfseg.grid import PERIOD
from mrfseg.io.windows import Window
from mrfseg.resources import (
    PROGRAM_BYTES,
    available_memory,
    machine_memory,
    memory_cap,
    thread_count,
)
from mrfseg.sampling import window_shape
from mrfseg.windows import corner_of, grown, relative, whole

TILE_PIXELS = {2: 1 << 20, 3: 1 << 22}
HALOS = {2: 4 * PERIOD, 3: PERIOD}
_MOST_TILE_BYTES = 1 << 30
_SURVEY_BYTES = 48 << 20
_FEWEST_PIXELS = 1 << 14


class Tile(NamedTuple):
    place: tuple[int, ...]
    core: Window
    window: Window
    """The core and its halo."""

    @property
    def inner(self) -> Window:
        """The core, within the window."""
        return relative(self.core, corner_of(self.window))

    @property
    def name(self) -> str:
        return "-".join(map(str, self.place))


def _even_split(length: int, most: int, least: int) -> tuple[int, ...]:
    """Cut at multiples of the period, so that tiles are swept as the whole image would be."""
    count = max(min(-(-length // most), length // (least + PERIOD)), 1)
    return tuple(np.diff([*np.arange(count) * length // count // PERIOD * PERIOD, length]).tolist())


class Tiling(NamedTuple):
    """The cuts follow from the image and the memory, and never from the number of workers."""

    chunks: tuple[tuple[int, ...], ...]
    halo: int
    pixel_bytes: int
    margins: tuple[int, ...] = ()
    """For each axis, more pixels beyond the halo, which are read only for filters to see."""
    margin_bytes: int = 0

    @classmethod
    def for_labels(
        cls,
        grid: tuple[int, ...],
        pixel_bytes: int,
        reach: int = 0,
        margins: tuple[int, ...] = (),
        margin_bytes: int = 0,
        from_dask: bool = True,
    ) -> "Tiling":
        """With a halo for the prior, and for costs that `reach` this far beyond their pixel."""
        limit = memory_cap()
        room = min(_MOST_TILE_BYTES, machine_memory(), limit - PROGRAM_BYTES if limit else np.inf)
        pixels, halo = TILE_PIXELS[len(grid)], HALOS[len(grid)] + -(-reach // PERIOD) * PERIOD
        # A Dask array gives a halo from the next tile alone.
        shortest = [halo + margin if from_dask else halo for margin in margins or (0,) * len(grid)]
        while True:
            chunks = tuple(map(_even_split, grid, window_shape(grid, pixels), shortest))
            if (tiling := cls(chunks, halo, pixel_bytes, margins, margin_bytes)).tile_bytes <= room:
                return tiling
            if (pixels := pixels // 2) < _FEWEST_PIXELS:
                raise TooLargeError(
                    f"even the smallest tiles need {tiling.tile_bytes / 1e9:.2f} GB of memory, "
                    f"beside {PROGRAM_BYTES / 1e9} GB for the program"
                )

    @classmethod
    def for_survey(cls, grid: tuple[int, ...], pixel_bytes: int, unit: tuple[int, ...]) -> "Tiling":
        """No halo, and sides that are multiples of `unit`."""
        sides = np.maximum(
            np.floor_divide(window_shape(grid, _SURVEY_BYTES / pixel_bytes), unit), 1
        )
        chunks = tuple(
            tuple(np.diff([*range(0, length, side), length]).tolist())
            for length, side in zip(grid, sides * unit, strict=True)
        )
        return cls(chunks, 0, pixel_bytes)

    @property
    def depths(self) -> tuple[int, ...]:
        """How far a window reaches past its core along each axis."""
        axes = zip(self.chunks, self.margins or (0,) * len(self.chunks), strict=True)
        return tuple(self.halo + margin if len(along) > 1 else 0 for along, margin in axes)

    @property
    def sides(self) -> tuple[int, ...]:
        """The shape of the largest window."""
        axes = zip(self.chunks, self.depths, strict=True)
        return tuple(
            min(max(along) + depth * min(len(along) - 1, 2), sum(along)) for along, depth in axes
        )

    @property
    def tile_bytes(self) -> int:
        worked = prod(self._replace(margins=()).sides)
        return worked * self.pixel_bytes + (prod(self.sides) - worked) * self.margin_bytes

    def workers(self, more_bytes: int) -> int:
        return min(max(available_memory() // (self.tile_bytes + more_bytes), 1), thread_count())

    def tiles(self, under: Window = ()) -> Iterator[Tile]:
        """Yield every tile in C order, or only those whose cores lie partly `under` a window."""
        grid, depths = whole([sum(along) for along in self.chunks]), self.depths
        axes = []
        for along, span in zip(self.chunks, under or grid, strict=True):
            cores = enumerate(starmap(slice, pairwise(accumulate(along, initial=0))))
            axes.append(
                [(n, at) for n, at in cores if at.start < span.stop and span.start < at.stop]
            )
        for spans in product(*axes):
            place, core = zip(*spans, strict=True)
            yield Tile(place, core, grown(core, depths, grid))
