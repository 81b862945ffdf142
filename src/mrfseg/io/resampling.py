"""Values taken onto another grid, a window at a time: by GDAL on a map, and by ITK elsewhere."""

from itertools import product

import numpy as np

from mrfseg.errors import require
from mrfseg.io.geometry import Geometry, arrange
from mrfseg.io.lattice import between, bounds, on_axes
from mrfseg.io.units import MILLIMETRES, unit_ratio
from mrfseg.io.windows import Lazy, Window, extent

_MARGIN = 2
"""Pixels of the coarser grid that an interpolation may reach beyond a window."""


def can_resample(grid: Geometry, reference: Geometry) -> bool:
    """Whether both files say where their pixels lie, in terms that can be compared."""
    if grid.earth or reference.earth:
        return "transform" in grid.earth and "transform" in reference.earth
    if grid.affine is not None and reference.affine is not None:
        return True
    return len(grid.axes) == len(reference.axes) and all(
        each.affine is None and each.spacing and each.unit in MILLIMETRES and not each.dpi
        for each in (grid, reference)
    )


def resampled(
    values: np.ndarray | Lazy, grid: Geometry, reference: Geometry, codes: bool
) -> Lazy | None:
    """Values of shape `(*grid, C)` on the reference's grid, masked where they do not reach.

    Codes take the nearest pixel and keep their type. Other values are interpolated linearly.
    None means that the grids do not overlap.
    """
    dtype = values.dtype if codes else np.result_type(values.dtype, np.float32)
    working = np.result_type(dtype, np.float32)
    resampler = (_OnMap if grid.earth else _InSpace)(grid, reference, codes)
    whole = resampler.outline(np.zeros(3, int), reference.lengths)
    if not np.less(*_reach(whole, reference.lengths, grid)).all():
        return None

    def read(window: Window) -> np.ndarray:
        start, stop = bounds(window, reference.axes)
        first, end = _reach(resampler.outline(start, stop), stop - start, grid)
        # Both libraries leave or spread NaN where there is no data.
        out = np.full((*extent(window[-1:]), *(stop - start)[::-1]), np.nan, working)
        if (first < end).all():
            part = values[(*between(first, end, grid.axes), window[-1])]
            bands = arrange(np.ma.filled(part.astype(working), np.nan), grid.axes + "C", "CZYX")
            for band, target in zip(bands, out, strict=True):
                resampler.fill(target, start, np.ascontiguousarray(band), first)
        block = on_axes(np.moveaxis(out, 0, -1), reference.axes)
        missing = np.isnan(block)
        block[missing] = 0
        return np.ma.masked_array(block.astype(dtype, copy=False), missing)

    return Lazy((*reference.shape, values.shape[-1]), dtype, read)


def _reach(outline: np.ndarray, lengths: np.ndarray, grid: Geometry) -> np.ndarray:
    """The start and stop in (x, y, z) of the pixels that a window with this outline needs."""
    if not np.isfinite(outline).all():
        return np.array([(0, 0, 0), grid.lengths])
    low, high = outline.min(axis=1), outline.max(axis=1)
    margin = _MARGIN * max(1, ((high - low) / lengths).max())
    return np.clip([np.floor(low - margin), np.ceil(high + margin) + 1], 0, grid.lengths).astype(
        int
    )


class _OnMap:
    """Resamples with GDAL, which also converts between coordinate systems."""

    def __init__(self, grid: Geometry, reference: Geometry, codes: bool) -> None:
        self.source, self.target, self.codes = grid, reference, codes
        # A file without a CRS is taken to share the other's, and any will do where both lack one.
        self.source_crs = grid.earth.get("crs") or reference.earth.get("crs") or "EPSG:3857"
        self.target_crs = reference.earth.get("crs") or self.source_crs

    def outline(self, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        corners = list(product((start[0], stop[0]), (start[1], stop[1]), [1]))
        x, y, _ = self.target.map_matrix @ np.transpose(corners)
        left, bottom, right, top = require("rasterio.warp", "geo").transform_bounds(
            self.target_crs, self.source_crs, x.min(), y.min(), x.max(), y.max()
        )
        if left > right:  # The window crosses the antimeridian.
            return np.full((3, 1), np.nan)
        box = np.array(list(product((left, right), (bottom, top), [1]))).T
        return np.linalg.solve(self.source.map_matrix, box) * [[1], [1], [0]]

    def fill(self, out: np.ndarray, start: np.ndarray, band: np.ndarray, first: np.ndarray) -> None:
        warp = require("rasterio.warp", "geo")
        warp.reproject(
            band,
            out,
            src_transform=self.source.transform_from(*first[:2]),
            src_crs=self.source_crs,
            src_nodata=np.nan,
            dst_transform=self.target.transform_from(*start[:2]),
            dst_crs=self.target_crs,
            dst_nodata=np.nan,
            resampling=warp.Resampling.nearest if self.codes else warp.Resampling.bilinear,
        )


class _InSpace:
    """Resamples with ITK, in a scanner's space or on a microscope's stage."""

    def __init__(self, grid: Geometry, reference: Geometry, codes: bool) -> None:
        staged = bool(grid.origin and reference.origin)
        self.source, self.target = (_in_space(each, staged) for each in (grid, reference))
        self.codes = codes

    def outline(self, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        corners = list(product(*zip(start - 0.5, stop - 0.5, strict=True), [1]))
        return np.linalg.solve(self.source, self.target @ np.transpose(corners))[:3]

    def fill(self, out: np.ndarray, start: np.ndarray, band: np.ndarray, first: np.ndarray) -> None:
        sitk = require("SimpleITK", "medical")
        image = sitk.GetImageFromArray(band)
        origin, spacing, direction = _itk_place(self.source, first)
        image.SetOrigin(origin)
        image.SetSpacing(spacing)
        image.SetDirection(direction)
        interpolator = sitk.sitkNearestNeighbor if self.codes else sitk.sitkLinear
        place = _itk_place(self.target, start)
        result = sitk.Resample(
            image, out.shape[::-1], sitk.Transform(), interpolator, *place, np.nan
        )
        out[...] = sitk.GetArrayViewFromImage(result)


def _in_space(grid: Geometry, staged: bool) -> np.ndarray:
    """Its affine. Without stage positions, grids that have only a pixel size share their corner."""
    if grid.affine is not None:
        return grid.affine
    matrix = np.diag([*grid.scaled("mm"), 1.0])
    scale = unit_ratio(grid.unit, "mm")
    for row, axis in enumerate("XYZ"):
        if axis in grid.axes:
            matrix[row, 3] = grid.origin.get(axis, 0) * scale if staged else matrix[row, row] / 2
    return matrix


def _itk_place(affine: np.ndarray, first: np.ndarray) -> tuple[list[float], ...]:
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    origin, direction = affine[:3] @ (*first, 1), affine[:3, :3] / spacing
    return origin.tolist(), spacing.tolist(), direction.ravel().tolist()
