"""Labels as closed surfaces, in STL or in VTK's legacy format, by marching cubes."""

from pathlib import Path

import numpy as np
from scipy import ndimage

from mrfseg.errors import InputError, require
from mrfseg.io import formats
from mrfseg.io.geometry import SWAP_RAS_AND_LPS, Geometry, arrange
from mrfseg.io.units import unit_ratio

measure = require("skimage.measure", "surfaces")

_LEVEL = 0.4
"""Off the middle, so that voxels which meet along an edge are always joined, and never tie."""
_REACHES = (np.arange(13, 243) + 0.25) / 256
"""How far a vertex may lie from its voxel. No two add up to 1, so classes never share a vertex."""
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
_VTK_TRIANGLE = 5


def write(path: Path, result: formats.Output) -> None:
    labels = arrange(result.array, result.axes, "XYZ")
    codes = np.unique(labels[labels != 0])
    if not len(codes):
        raise InputError(f"{path.name}: no voxel is labelled, so there is no surface")
    numbers = labels
    if codes[0] < 0 or codes[-1] > labels.size:
        numbers = (codes.searchsorted(labels) + 1) * (labels != 0)
    points, triangles, count = [], [], 0
    for code, box in zip(codes, filter(None, ndimage.find_objects(numbers)), strict=True):
        vertices, faces = _closed_surface(labels[box] == code)
        points.append(vertices + np.array([span.start for span in box]))
        triangles.append(faces + count)
        count += len(vertices)
    owners = np.repeat(codes, [len(faces) for faces in triangles])
    affine, space = _place(result.geometry)
    vertices, faces = np.vstack(points) @ affine[:3, :3].T + affine[:3, 3], np.vstack(triangles)
    if np.linalg.det(affine) < 0:
        faces = faces[:, ::-1]
    title = f"mrfseg {space}".encode("ascii", "replace")
    stl = formats.suffix(path) == ".stl"
    with path.open("wb") as file:
        file.writelines(
            _stl(title, vertices, faces) if stl else _vtk(title, vertices, faces, owners)
        )


def _closed_surface(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Vertices, and triangles that face outwards, around as much volume as the voxels have."""
    vertices, faces = measure.marching_cubes(np.pad(mask, 1), _LEVEL, gradient_direction="ascent")[
        :2
    ]
    # Marching cubes cuts off corners, so each vertex slides along its edge to make up for them.
    outside = np.rint(vertices).astype(float)
    inwards = np.sign(vertices - outside)
    within_cell = np.abs(inwards).sum(axis=1) > 1
    outside[within_cell], inwards[within_cell] = vertices[within_cell], 0

    def at(reach: float) -> np.ndarray:
        return outside + (1 - reach) * inwards - 1

    def volume(reach: float) -> float:
        first, second, third = at(reach)[faces.T]
        return np.vdot(first, np.cross(second, third)) / 6

    trials = np.linspace(0, 1, 4)  # The volume is a cubic in the reach.
    volumes = np.polyval(np.polyfit(trials, [volume(reach) for reach in trials], 3), _REACHES)
    return at(_REACHES[np.abs(volumes - np.count_nonzero(mask)).argmin()]), faces


def _place(grid: Geometry) -> tuple[np.ndarray, str]:
    """From indices to coordinates in the input's own unit and convention, and words for those."""
    unit = f"UNIT={grid.unit}" if grid.unit and grid.spacing else ""
    if grid.affine is None:
        affine = np.diag([grid.steps[axis] if grid.spacing else 1.0 for axis in "XYZ"] + [1])
        affine[:3, 3] = [grid.origin.get(axis, 0) if grid.spacing else 0 for axis in "XYZ"]
        return affine, unit
    affine = np.diag([unit_ratio("mm", grid.unit)] * 3 + [1]) @ grid.affine
    # 3D Slicer reads SPACE from the title.
    if grid.axes == "XYZ":
        return affine, f"SPACE=RAS {unit}"
    return SWAP_RAS_AND_LPS @ affine, f"SPACE=LPS {unit}"


def _stl(title: bytes, vertices: np.ndarray, faces: np.ndarray) -> list[bytes]:
    facets = np.zeros(len(faces), _FACET)
    facets["corners"] = vertices[faces]
    first, second, third = vertices[faces.T]
    normals = np.cross(second - first, third - first)
    facets["normal"] = normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-300)
    return [title[:80].ljust(80), len(faces).to_bytes(4, "little"), facets.tobytes()]


def _vtk(title: bytes, vertices: np.ndarray, faces: np.ndarray, owners: np.ndarray) -> list[bytes]:
    count = len(faces)
    return [
        b"# vtk DataFile Version 4.2\n%b\nBINARY\n" % b" ".join(title.split())[:200],
        b"DATASET UNSTRUCTURED_GRID\nPOINTS %d double\n" % len(vertices),
        vertices.astype(">f8").tobytes(),
        b"\nCELLS %d %d\n" % (count, 4 * count),
        np.column_stack([np.full(count, 3), faces]).astype(">i4").tobytes(),
        b"\nCELL_TYPES %d\n" % count,
        np.full(count, _VTK_TRIANGLE, ">i4").tobytes(),
        b"\nCELL_DATA %d\nSCALARS label int 1\nLOOKUP_TABLE default\n" % count,
        owners.astype(">i4").tobytes(),
        b"\n",
    ]
