"""Where an image's pixels lie, and whether two images share a grid."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from mrfseg.io.units import MILLIMETRES, unit_ratio
from mrfseg.wording import sides

SWAP_RAS_AND_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
ROUNDING_IN_PIXELS = 0.05


@dataclass(frozen=True, eq=False)
class Geometry:
    """A grid and every way in which its file located it. It holds nothing about the subject."""

    shape: tuple[int, ...] = ()
    axes: str = ""
    """The name of each axis of `shape`: "XYZ" for NIfTI, "YX" or "ZYX" for the rest."""
    bare: bool = False
    """The file did not name its axes, so they are never transposed to suit another format."""
    steps: dict[str, float] = field(default_factory=dict)
    """Pixel size by axis name, in `unit`, for the axes on which it is known."""
    unit: str | None = None
    origin: dict[str, float] = field(default_factory=dict)
    """A microscope's position of the first pixel by axis name, in `unit`."""
    affine: np.ndarray | None = None
    """From (x, y, z, 1) indices to a scanner's RAS millimetres."""
    itk_affine: np.ndarray | None = None
    """Where ITK may take the file to lie instead: on a NIfTI's qform, or in a NRRD's own unit."""
    dicom_slices: tuple[tuple[Path, int], ...] = field(default=(), repr=False)
    """The file and frame of each slice, for a DICOM segmentation to refer to."""
    nifti: dict[str, Any] = field(default_factory=dict)
    """NIfTI's own spatial fields, so that qform and sform both survive."""
    earth: dict[str, Any] = field(default_factory=dict)
    """Any of rasterio's `crs`, `transform`, `gcps`, `rpcs`, and `area_or_point`."""
    pixel_area: Callable[[np.ndarray], np.ndarray] | None = None
    """In each of these rows, where it varies with latitude. `steps` are then the middle's."""
    interval: tuple[float, str] | None = None
    """The time from one frame to the next, and its unit."""
    dpi: tuple[float, float] | None = None
    orientation: int = 1
    """The tag that turned a TIFF upright. TIFF outputs get it back, since Fiji ignores it."""

    @property
    def spacing(self) -> tuple[float, ...] | None:
        known = self.steps and all(axis in self.steps for axis in self.axes)
        return tuple(self.steps[axis] for axis in self.axes) if known else None

    @property
    def lengths(self) -> np.ndarray:
        """The number of pixels along x, y and z, with 1 for an axis that the grid lacks."""
        return np.array([self.shape[self.axes.index(a)] if a in self.axes else 1 for a in "XYZ"])

    @property
    def map_matrix(self) -> np.ndarray:
        """From a column, a row and 1, counted from the first pixel's corner, to the map."""
        return np.reshape([*self.earth["transform"][:6], 0, 0, 1], (3, 3))

    def transform_from(self, column: int, row: int) -> Any:
        """Return rasterio's transform for a window that starts at this pixel."""
        place, (x, y, _) = self.earth["transform"], self.map_matrix @ (column, row, 1)
        return type(place)(place.a, place.b, x, place.d, place.e, y)

    @property
    def placement(self) -> np.ndarray | None:
        """From (x, y, z, 1) indices to the pixels' centres on a map or in a scanner."""
        if "transform" not in self.earth:
            return self.affine
        matrix = np.eye(4)
        matrix[:2, [0, 1, 3]] = self.map_matrix[:2]
        matrix[:, 3] = matrix @ (0.5, 0.5, 0, 1)
        return matrix

    @property
    def located_by(self) -> list[str]:
        """What an output has to hold to lie on this grid."""
        kinds = {
            "map position": self.earth,
            "scanner position": self.affine is not None,
            "pixel size": self.steps,
            "stage position": self.origin,
            "unit": self.unit not in (None, *MILLIMETRES) and not self.earth,
        }
        return [kind for kind, has in kinds.items() if has]

    def scaled(self, unit: str) -> list[float]:
        """The x, y and z steps in `unit`, with 1 for each unknown one."""
        scale = unit_ratio(self.unit, unit)
        return [self.steps[axis] * scale if axis in self.steps else 1.0 for axis in "XYZ"]

    def named_like(self, order: str) -> "Geometry":
        """A bare grid with its axes named in this order. Any other is returned as it is."""
        if not self.bare:
            return self
        axes = "".join(axis for axis in order if axis in self.axes)
        names = dict(zip(self.axes, axes, strict=True))
        return replace(self, axes=axes, steps={names[a]: s for a, s in self.steps.items()})

    def __str__(self) -> str:
        parts = [f"{sides(self.shape)} pixels"]
        if self.spacing:
            parts[0] += f" of {sides(f'{step:.6g}' for step in self.spacing)} {self.unit or ''}"
        if (matrix := self._matrix()) is not None:
            rows = (" ".join(f"{value + 0:.9g}" for value in row) for row in matrix)
            parts.append(f"affine [{'; '.join(rows)}]")
        if crs := self.earth.get("crs"):
            parts.append(f"CRS {crs.to_string()[:80]}")
        return ", ".join(part.strip() for part in parts)

    def _matrix(self) -> np.ndarray | None:
        if "transform" in self.earth:
            return self.map_matrix[:2]
        return None if self.affine is None else self.affine[:3]


def known_steps(sizes: Iterable[tuple[str, Any]]) -> dict[str, float]:
    """Return `Geometry.steps` from the axes and sizes in a file, of which some may be unset."""
    # Through text, so that a float32 2.2 stays 2.2.
    return {axis: float(str(size)) for axis, size in sizes if 0 < size < np.inf}


def arrange(array: np.ndarray, have: str, want: str) -> np.ndarray:
    """A view with its axes in the order `want`. Axes that it lacks get length 1."""
    missing = "".join(axis for axis in want if axis not in have)
    padded = array.reshape(array.shape + (1,) * len(missing))
    return padded.transpose([(have + missing).index(axis) for axis in want])


def shared_axes(grid: Geometry, reference: Geometry) -> str | None:
    """The names of `grid`'s axes under which it is the same grid as `reference`, if it is."""
    lengths = dict(zip(reference.axes, reference.shape, strict=True))
    by_name = dict(zip(grid.axes, grid.shape, strict=True)) == lengths
    ours, theirs = grid._matrix(), reference._matrix()
    if ours is not None and theirs is not None:
        same = by_name and same_crs(grid, reference) and _same_corners(ours, theirs, lengths)
        return grid.axes if same else None
    if by_name and not (grid.bare or reference.bare):
        return grid.axes if _same_steps(grid, reference) else None
    return reference.axes if grid.shape == reference.shape else None


def same_crs(first: Geometry, second: Geometry) -> bool:
    ours, theirs = first.earth.get("crs"), second.earth.get("crs")
    if not ours or not theirs or ours == theirs:
        return True
    return ours.to_epsg() is not None and ours.to_epsg() == theirs.to_epsg()


def _same_corners(ours: np.ndarray, theirs: np.ndarray, lengths: dict[str, int]) -> bool:
    if ours.shape != theirs.shape:
        return False
    ends = [(0, lengths.get(axis, 0)) for axis in "XYZ"[: len(ours)]]
    corners = np.array(list(product(*ends, [1]))).T
    drift = np.linalg.pinv(theirs[:, :-1]) @ (ours - theirs) @ corners
    return bool(np.abs(drift).max() <= ROUNDING_IN_PIXELS)


def _same_steps(first: Geometry, second: Geometry) -> bool:
    # A paint program stamps its own print resolution on a file, which says nothing of the grid.
    if any(grid.unit not in MILLIMETRES or grid.dpi for grid in (first, second)):
        return True
    pairs = zip("XYZ", first.scaled("mm"), second.scaled("mm"), strict=True)
    return all(
        abs(ours - theirs) <= 1e-3 * theirs
        for axis, ours, theirs in pairs
        if axis in first.steps and axis in second.steps
    )
