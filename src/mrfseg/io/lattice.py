"""Grids whose pixels coincide, though one is flipped, permuted or cropped against the other."""

from dataclasses import replace
from itertools import product

import numpy as np

from mrfseg.errors import InputError
from mrfseg.io.geometry import ROUNDING_IN_PIXELS, Geometry, arrange, same_crs
from mrfseg.io.units import unit_ratio
from mrfseg.io.windows import Lazy, Window, extent


def index_map(grid: Geometry, reference: Geometry) -> np.ndarray | None:
    """The whole-number matrix from `reference`'s (x, y, z, 1) indices to `grid`'s, if there is one.

    A file that ITK made from the other may lie where ITK took that one to be, so this is tried too.
    """
    ours, theirs = grid.placement, reference.placement
    if ours is None or theirs is None or bool(grid.earth) != bool(reference.earth):
        return None
    if not same_crs(grid, reference):
        return None
    pairs = [(ours, theirs)]
    if grid.itk_affine is None and reference.itk_affine is not None:
        pairs.append((ours, reference.itk_affine))
    if grid.itk_affine is not None and reference.itk_affine is None:
        pairs.append((grid.itk_affine, theirs))
    exact = [m for pair in pairs if (m := _exact_map(*pair, grid, reference)) is not None]
    if not exact:
        return None
    fits = [_fit(matrix, grid, reference) for matrix in exact]
    if len(exact) > 1 and fits[0] == fits[1] and not np.array_equal(exact[0], exact[1]):
        raise InputError(
            "it fits the image in two ways, since one of them has a qform and an sform that "
            "differ; make those two agree"
        )
    return exact[fits.index(max(fits))]


def _exact_map(
    ours: np.ndarray, theirs: np.ndarray, grid: Geometry, reference: Geometry
) -> np.ndarray | None:
    if "Z" not in grid.axes:
        ours = _with_thickness_of(theirs, ours)
    elif "Z" not in reference.axes:
        theirs = _with_thickness_of(ours, theirs)
    matrix = np.linalg.pinv(ours[:3, :3]) @ (theirs[:3] - ours[:3] * (0, 0, 0, 1))
    whole = np.rint(np.nan_to_num(matrix)).astype(np.int64)
    turn = whole[:, :3]
    if not np.array_equal(turn @ turn.T, np.eye(3)):
        return None
    first, last = _overlap(whole, grid, reference)
    if (first > last).any():
        return None
    corners = np.array(list(product(*zip(first, last, strict=True), [1]))).T
    if not np.abs((matrix - whole) @ corners).max() <= ROUNDING_IN_PIXELS:
        return None
    if np.array_equal(np.abs(turn) @ reference.lengths, grid.lengths):
        # A grid of the same size in another place has not been cropped: it is misplaced.
        return whole if np.array_equal(last - first + 1, reference.lengths) else None
    # Files with no real position all start at zero, which says nothing of how they overlap.
    return whole if ours[:3, 3].any() or theirs[:3, 3].any() else None


def _with_thickness_of(other: np.ndarray, plane: np.ndarray) -> np.ndarray:
    """A single slice's thickness is arbitrary, so take the other grid's step across its plane."""
    steps, thickened = other[:3, :3], plane.copy()
    across = np.abs(np.cross(plane[:3, 0], plane[:3, 1]) @ steps)
    thickened[:3, 2] = steps[:, across.argmax()]
    return thickened


def spanning(grid: Geometry, reference: Geometry) -> Geometry:
    """The reference's grid, grown to take in a scan's grid on the same lattice."""
    if reference.affine is None or (matrix := index_map(grid, reference)) is None:
        return reference
    first, last = _ends(matrix, grid)
    first, last = np.minimum(first, 0), np.maximum(last, reference.lengths - 1)
    lengths = dict(zip("XYZ", (last - first + 1).tolist(), strict=True))
    if [*lengths.values()] == reference.lengths.tolist():
        return reference
    affine, steps = reference.affine, reference.steps
    axes = reference.axes
    if "Z" not in axes and lengths["Z"] > 1 and grid.affine is not None:
        affine, axes = _with_thickness_of(grid.affine, affine), "Z" + axes
        steps = steps | {
            "Z": float(np.linalg.norm(affine[:3, 2])) * unit_ratio("mm", reference.unit)
        }
    shift = np.eye(4)
    shift[:3, 3] = first
    return replace(
        reference,
        shape=tuple(lengths[axis] for axis in axes),
        axes=axes,
        steps=steps,
        affine=affine @ shift,
        itk_affine=None if reference.itk_affine is None else reference.itk_affine @ shift,
    )


def _ends(matrix: np.ndarray, grid: Geometry) -> np.ndarray:
    """The lowest and the highest (x, y, z) of `grid`, as indices of the reference."""
    return np.sort((np.array([(0, 0, 0), grid.lengths - 1]) - matrix[:, 3]) @ matrix[:, :3], axis=0)


def _overlap(matrix: np.ndarray, grid: Geometry, reference: Geometry) -> np.ndarray:
    """The first and the last (x, y, z) index of `reference` that `grid` covers."""
    first, last = _ends(matrix, grid)
    return np.array([np.maximum(first, 0), np.minimum(last, reference.lengths - 1)])


def _fit(matrix: np.ndarray, grid: Geometry, reference: Geometry) -> tuple[bool, int]:
    """Better fits compare higher: the very same grid, and then the larger overlap."""
    first, last = _overlap(matrix, grid, reference)
    same = np.array_equal(matrix, np.eye(3, 4)) and np.array_equal(grid.lengths, reference.lengths)
    return same, int(np.prod(last - first + 1))


def reindexed(
    values: np.ndarray | Lazy, grid: Geometry, reference: Geometry, matrix: np.ndarray
) -> Lazy:
    """Values of shape `(*grid, C)` on the reference's grid, masked where they do not reach."""
    covered = _overlap(matrix, grid, reference)
    # For each of the grid's x, y and z, the reference's axis that runs along it.
    along = dict(zip("XYZ", ("XYZ"[n] for n in np.abs(matrix[:, :3]).argmax(1)), strict=True))
    signs = dict(zip("XYZ", matrix[:, :3].sum(1).tolist(), strict=True))

    def read(window: Window) -> np.ndarray:
        start, stop = bounds(window, reference.axes)
        first, last = np.maximum(covered[0], start), np.minimum(covered[1], stop - 1)
        out = np.ma.masked_array(
            np.zeros((*(stop - start)[::-1], *extent(window[-1:])), values.dtype), True
        )
        if (first <= last).all():
            low, high = np.sort([matrix @ (*first, 1), matrix @ (*last, 1)], axis=0)
            part = values[(*between(low, high + 1, grid.axes), window[-1])]
            part = part[tuple(slice(None, None, signs[axis]) for axis in grid.axes)]
            place = between(first - start, last - start + 1, "ZYX")
            out[place] = arrange(part, "".join(along[axis] for axis in grid.axes) + "C", "ZYXC")
        return on_axes(out, reference.axes)

    return Lazy((*reference.shape, values.shape[-1]), values.dtype, read)


def bounds(window: Window, axes: str) -> np.ndarray:
    """The start and the stop, each in (x, y, z), of a window with these axes."""
    spans = {"Z": slice(0, 1)} | dict(zip(axes, window, strict=False))
    return np.array([(spans[axis].start, spans[axis].stop) for axis in "XYZ"]).T


def between(start: np.ndarray, stop: np.ndarray, axes: str) -> Window:
    """Undo `bounds`."""
    return tuple(slice(int(start[n]), int(stop[n])) for n in map("XYZ".index, axes))


def on_axes(block: np.ndarray, axes: str) -> np.ndarray:
    """A block of shape `(z, y, x, C)` in the order of `axes`, with its channels still last."""
    if "Z" in axes:
        return arrange(block, "ZYXC", axes + "C")
    return arrange(block[0], "YXC", axes + "C")
