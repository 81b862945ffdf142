"""An image that is read by tiles: as scenes, and as a canvas to learn from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod

import numpy as np

from mrfseg.features.layers import Boxes, at_points
from mrfseg.features.multiscale import FilterBank
from mrfseg.io.scan import Scan
from mrfseg.io.windows import Lazy
from mrfseg.jobs.inputs import Scene, checked_scene
from mrfseg.jobs.segment.methods import learning_bytes
from mrfseg.learning.canvas import Reading
from mrfseg.learning.strokes import Marks, marks_in, merged_marks
from mrfseg.loop import Progress
from mrfseg.tiled.source import Parts, Source
from mrfseg.tiled.tiling import Tile, Tiling
from mrfseg.windows import corner_of

_BLURRING_BYTES = 20
"""The memory for each component of a pixel in a margin, which only the filters see."""


@dataclass(frozen=True)
class Reader:
    """Makes the scene of each tile."""

    pattern: Scan
    """The image without its pixels."""
    empty_bands: tuple[int, ...] = ()

    def scene(self, parts: Parts) -> Scene | None:
        """None if the tile is wholly masked and has no seeds."""
        if parts.masked_out() and (parts["seeds"] is None or not parts["seeds"].any()):
            return None
        scan = replace(self.pattern, data=parts["image"], mask=parts["valid"])
        guides = {name: parts[name] for name in ("mask", "seeds", "priors")}
        return checked_scene(scan, -1, empty_bands=self.empty_bands, **guides)


def filter_tiling(
    source: Source, bank: FilterBank, pixel_bytes: int, reach: int = 0, output_bytes: int = 0
) -> Tiling:
    """Tiles with margins for the bank's filters. Outputs are laid out over the margins too."""
    margin_bytes = source.pixel_bytes + _BLURRING_BYTES * len(bank.projection) + output_bytes
    from_dask = not all(isinstance(array, np.ndarray | Lazy) for array in source.arrays.values())
    return Tiling.for_labels(source.grid, pixel_bytes, reach, bank.reach, margin_bytes, from_dask)


@dataclass(frozen=True, eq=False)
class TiledCanvas:
    """It reads the same numbers as a canvas in memory does, so the same model is learnt."""

    source: Source
    reader: Reader
    bands: list[int]
    progress: Progress | None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.grid

    @property
    def spacing(self) -> tuple[float, ...] | None:
        return self.reader.pattern.spacing

    def marks(self) -> dict[int, Marks]:
        # This reads only the marked tiles, so a copy takes the checksum that would result.
        look, merge = partial(_marks, self.reader, self.shape), partial(merged_marks, self.shape)
        return replace(self.source).survey(look, merge, (1,) * len(self.shape), self.progress)

    def read(self, probes: Sequence[Boxes], bank: FilterBank | None = None) -> list[Reading]:
        source, ndim = self.source, len(self.shape)
        if bank:
            each = learning_bytes(ndim, len(bank.centre), 1, soft=False) + source.pixel_bytes
            tiling, depth = filter_tiling(source, bank, each), bank.n_features
        else:
            tiling = Tiling.for_survey(self.shape, 2 * source.pixel_bytes, (1,) * ndim)
            depth = len(self.bands)
        points = np.hstack([probe.points().reshape(ndim, -1) for probe in probes])
        tiles = [tile for tile in tiling.tiles() if _within(tile, points).any()]
        found = source.each(
            partial(_read, self.reader, self.bands, bank, points), tiling, tiles, self.progress
        )

        dtype = next((reading.values.dtype for reading in found if reading), float)
        values = np.zeros((depth, points.shape[1]), dtype)
        inside = np.zeros(points.shape[1], bool)
        for tile, reading in zip(tiles, found, strict=True):
            if reading:
                own = _within(tile, points)
                values[:, own], inside[own] = reading
        values[:, ~inside] = 0
        shapes = [(probe.corners.shape[1], *probe.shape) for probe in probes]
        ends = np.cumsum([prod(shape) for shape in shapes])[:-1]
        parts = zip(np.split(values, ends, axis=1), np.split(inside, ends), shapes, strict=True)
        return [Reading(v.reshape(depth, *shape), i.reshape(shape)) for v, i, shape in parts]


def _marks(reader: Reader, shape: tuple[int, ...], parts: Parts) -> dict[int, Marks]:
    scene = reader.scene(parts) if parts["seeds"].any() else None
    if scene is None or scene.seeds is None:
        return {}
    return marks_in(scene.seeds, scene.mask, shape, corner_of(parts.tile.window))


def _within(tile: Tile, points: np.ndarray) -> np.ndarray:
    sides = zip(points, tile.core, strict=True)
    return np.all([(side.start <= along) & (along < side.stop) for along, side in sides], axis=0)


def _read(
    reader: Reader, used: list[int], bank: FilterBank | None, points: np.ndarray, parts: Parts
) -> Reading | None:
    if (scene := reader.scene(parts)) is None:
        return None
    points, corner = points[:, _within(parts.tile, points)], corner_of(parts.tile.window)
    bands, local = [scene.bands[band] for band in used], tuple(points - np.array(corner)[:, None])
    if bank:
        layers = bank.layers(bands, scene.mask, parts.tile.core, corner)
        return Reading(at_points(layers, points), scene.mask[local])
    return Reading(np.array([band[local] for band in bands]), scene.mask[local])
