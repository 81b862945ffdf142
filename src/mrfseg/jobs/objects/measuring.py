"""The moments of numbered objects, which can be joined across tiles, and the table of them."""

from collections.abc import Mapping, Sequence
from math import pi
from typing import NamedTuple

import numpy as np

from mrfseg.compiled import flat, kernel
from mrfseg.io.geometry import Geometry
from mrfseg.io.units import unit_ratio

Table = dict[str, np.ndarray]
"""Columns of one length, by name."""


class ObjectMoments(NamedTuple):
    """Each array has a row for each object. Places and lengths are in pixels."""

    classes: np.ndarray
    pixels: np.ndarray
    centres: np.ndarray
    scatter: np.ndarray
    """The sum over its pixels of the outer product of their offsets from its centre."""
    at_edge: np.ndarray
    band_sums: np.ndarray
    band_pixels: np.ndarray
    """Those that hold data in each band."""

    def joined(self, owners: np.ndarray) -> "ObjectMoments":
        """Merge the rows that share an owner. Owners are numbered from 0."""
        count = int(owners.max(initial=-1)) + 1

        def total(rows: np.ndarray) -> np.ndarray:
            sums = np.zeros((count, *rows.shape[1:]), rows.dtype)
            np.add.at(sums, owners, rows)
            return sums

        classes, pixels = np.zeros(count, self.classes.dtype), total(self.pixels)
        classes[owners] = self.classes
        centres = total(self.centres * self.pixels[:, None]) / pixels[:, None]
        offsets = self.centres - centres[owners]
        between = np.einsum("n,ni,nj->nij", self.pixels, offsets, offsets)
        return ObjectMoments(
            classes, pixels, centres, total(self.scatter + between), *map(total, self[4:])
        )

    def large(self, min_size: int) -> tuple["ObjectMoments", np.ndarray]:
        """The objects of `min_size` pixels or more, and a table from old numbers to new, or 0."""
        kept = self.pixels >= min_size
        numbers = np.r_[0, kept.cumsum() * kept].astype(np.min_scalar_type(int(kept.sum())))
        return ObjectMoments(*(rows[kept] for rows in self)), numbers


def moments_of(
    numbers: np.ndarray, codes: np.ndarray, bands: Sequence[np.ndarray], start: int, length: int
) -> ObjectMoments:
    """Measure objects numbered from 1, in a slab from row `start` of an image's `length` rows."""
    count, rank = int(numbers.max()), numbers.ndim
    volume = np.require(numbers, np.int32, ["C", "W"]).reshape((1,) * (3 - rank) + numbers.shape)
    pixels, first = np.zeros(count + 1, np.int64), np.zeros((count + 1, 3), np.int64)
    sums, products = np.zeros((count + 1, 3)), np.zeros((count + 1, 3, 3))
    _add_runs(volume, pixels, first, sums, products)
    pixels, first, sums = pixels[1:], first[1:, -rank:], sums[1:, -rank:]
    offsets = sums / pixels[:, None]
    centres = first + offsets
    centres[:, 0] += start
    scatter = products[1:, -rank:, -rank:] - sums[:, :, None] * offsets[:, None]

    at_edge = np.zeros(count + 1, bool)
    at_edge[numbers[[0] * (start == 0) + [-1] * (start + len(numbers) == length)]] = True
    for axis in range(1, rank):
        at_edge[numbers.take([0, -1], axis)] = True

    band_sums, band_pixels = np.zeros((2, len(bands), count + 1))
    for band, total, known in zip(bands, band_sums, band_pixels, strict=True):
        values = np.ma.filled(band.astype(float, order="C"), np.nan)
        _add_values(volume, values.reshape(volume.shape), total, known)
    classes = codes[tuple(first.T)].astype(np.int64)
    return ObjectMoments(
        classes, pixels, centres, scatter, at_edge[1:], band_sums.T[1:], band_pixels.T[1:]
    )


@kernel
def _add_runs(
    numbers: np.ndarray,
    pixels: np.ndarray,
    first: np.ndarray,
    sums: np.ndarray,
    products: np.ndarray,
) -> None:
    """Sum each object's offsets from its first pixel, which stay small, and their products."""
    depth, height, width = numbers.shape
    for z in range(depth):
        for y in range(height):
            row, stop = numbers[z, y], 0
            while stop < width:
                start, own = stop, row[stop]
                while stop < width and row[stop] == own:
                    stop += 1
                if not own:
                    continue
                if not pixels[own]:
                    first[own, 0], first[own, 1], first[own, 2] = z, y, start
                run, middle = stop - start, (start + stop - 1) / 2
                offset = float(z - first[own, 0]), float(y - first[own, 1]), middle - first[own, 2]
                pixels[own] += run
                for one in range(3):
                    sums[own, one] += run * offset[one]
                    for other in range(3):
                        products[own, one, other] += run * offset[one] * offset[other]
                products[own, 2, 2] += run * (float(run) ** 2 - 1) / 12


@kernel
def _add_values(
    numbers: np.ndarray, values: np.ndarray, sums: np.ndarray, known: np.ndarray
) -> None:
    number, value = flat(numbers), flat(values)
    for pixel in range(numbers.size):
        if number[pixel] and np.isfinite(value[pixel]):
            sums[number[pixel]] += value[pixel]
            known[number[pixel]] += 1


def table_of(
    moments: ObjectMoments,
    grid: Geometry,
    band_names: Sequence[str] | None,
    names: Mapping[int, str],
) -> Table:
    """The measurements in the grid's own unit. `names` are those of the classes."""
    rank, count = len(grid.shape), len(moments.pixels)
    steps = np.tile(np.array(grid.spacing or (1,) * rank, float), (count, 1))
    if grid.pixel_area:  # A degree of longitude shrinks towards the poles.
        steps[:, 1] = grid.pixel_area(moments.centres[:, 0]) / steps[:, 0]
    sizes = moments.pixels * steps.prod(axis=1)
    covariances = (
        moments.scatter * steps[:, :, None] * steps[:, None] / moments.pixels[:, None, None]
    )
    variances = np.linalg.eigvalsh(covariances)
    variances[variances < 1e-12 * variances[:, -1:]] = 0
    lengths = 2 * np.sqrt((rank + 2) * variances)  # Those of the ellipsoid with the same moments.

    table: Table = {"label": np.arange(1, count + 1), "class": moments.classes}
    if names:
        table["name"] = np.array([names.get(code) for code in moments.classes.tolist()], object)
    with np.errstate(invalid="ignore", divide="ignore"):
        means = moments.band_sums / moments.band_pixels
        table |= {
            "pixels": moments.pixels,
            "size": sizes,
            "equivalent_diameter": (2 * rank * sizes / pi) ** (1 / rank),
            "major_axis": lengths[:, -1],
            "minor_axis": lengths[:, 0],
            "elongation": np.where(lengths[:, 0] > 0, lengths[:, -1] / lengths[:, 0], np.nan),
        }
    table |= _positions(moments.centres, grid) | {"touches_edge": moments.at_edge}
    bands = band_names or [str(band + 1) for band in range(means.shape[1])]
    titles = [f"mean_{band}" for band in bands] if means.shape[1] != 1 else ["mean"]
    return table | dict(zip(titles, means.T, strict=True))


def _positions(centres: np.ndarray, grid: Geometry) -> Table:
    """Columns of positions: from the first pixel's centre, and in the world if that is known."""
    indices = dict(zip(grid.axes, centres.T, strict=True))
    steps = grid.steps if grid.spacing else dict.fromkeys(grid.axes, 1.0)
    columns = {axis.lower(): indices[axis] * steps[axis] for axis in sorted(grid.axes)}
    if (placement := grid.placement) is not None:
        points = np.array([indices.get(axis, 0 * centres[:, 0]) for axis in "XYZ"])
        world = placement[:3, :3] @ points + placement[:3, 3:]
        world = world[:2] if grid.earth else world * unit_ratio("mm", grid.unit)
        return columns | {f"world_{axis}": at for axis, at in zip("xyz", world, strict=False)}
    staged = [axis for axis in sorted(grid.origin) if axis in grid.axes and grid.spacing]
    return columns | {f"world_{a.lower()}": columns[a.lower()] + grid.origin[a] for a in staged}
