"""Reading a DICOM slide, whose frames are the tiles of one picture."""

from math import prod

import numpy as np

from mrfseg.errors import InputError
from mrfseg.io.colours import Pixels
from mrfseg.io.formats.dicom_codecs import decode_frames
from mrfseg.io.formats.dicom_layout import Frame
from mrfseg.io.geometry import Geometry
from mrfseg.io.stored import Part, Stored

_POSITION = "PlanePositionSlideSequence"


def inspect(frames: list[Frame]) -> Stored:
    """Focal planes become depth, and optical paths become channels."""
    first = frames[0]
    dataset = first.dataset
    if first.path != frames[-1].path or "ConcatenationUID" in dataset:
        raise InputError("its slide is spread over several files, which cannot be joined")
    tile = (int(dataset.Rows), int(dataset.Columns), int(dataset.get("SamplesPerPixel") or 1))
    height, width = int(dataset.TotalPixelMatrixRows), int(dataset.TotalPixelMatrixColumns)
    places = _places(frames, (height, width), tile[:2])
    paths, depth = places[:, :2].max(axis=0) + 1
    shape = (int(depth), height, width, int(paths) * tile[2])
    dtype = np.dtype(f"u{max(dataset.BitsAllocated // 8, 1)}")
    if "PixelData" not in dataset:
        dtype = np.dtype(np.float32 if "FloatPixelData" in dataset else np.float64)

    def decode(_: Part) -> Pixels:
        picture, valid = np.zeros(shape, dtype), np.zeros((*shape[:3], 1), bool)
        tiles = decode_frames(dataset).reshape(-1, *tile)
        for values, (path, plane, top, left) in zip(tiles, places.tolist(), strict=True):
            at = plane, slice(max(top, 0), top + tile[0]), slice(max(left, 0), left + tile[1])
            inside = values[max(-top, 0) : height - top, max(-left, 0) : width - left]
            picture[at][..., path * tile[2] : (path + 1) * tile[2]] = inside
            valid[at] = True
        return Pixels(picture, valid)

    steps = first.pixel_steps()
    if steps and (gap := first.measure("SpacingBetweenSlices")):
        steps["Z"] = gap[0]
    return Stored(shape, dtype, "ZYXC", decode, Geometry(steps=steps, unit="mm" if steps else None))


def _places(frames: list[Frame], size: tuple[int, int], tile: tuple[int, int]) -> np.ndarray:
    """Each tile's optical path, focal plane, first row and first column."""
    dataset = frames[0].dataset
    if not frames[0].find(_POSITION, "RowPositionInTotalImagePixelMatrix"):
        # The tiles then fill the picture row by row, for each plane of each path.
        counts = (
            int(dataset.get("NumberOfOpticalPaths") or 1),
            int(dataset.get("TotalPixelMatrixFocalPlanes") or 1),
            *(-(-length // side) for length, side in zip(size, tile, strict=True)),
        )
        if prod(counts) != len(frames):
            raise InputError(f"its slide needs {prod(counts)} tiles, and it has {len(frames)}")
        return np.indices(counts).reshape(4, -1).T * (1, 1, *tile)
    if int(dataset.get("NumberOfOpticalPaths") or 1) > 1:
        raise InputError("its slide has scattered tiles of several optical paths; save it as TIFF")
    heights = [frame.find(_POSITION, "ZOffsetInSlideCoordinateSystem") or (0,) for frame in frames]
    rows, columns = (
        [frame.find(_POSITION, f"{way}PositionInTotalImagePixelMatrix")[0] - 1 for frame in frames]
        for way in ("Row", "Column")
    )
    planes = np.zeros(len(frames), int)
    if int(dataset.get("TotalPixelMatrixFocalPlanes") or 1) > 1:
        planes = np.unique(heights, return_inverse=True)[1].ravel()
    return np.column_stack([np.zeros_like(planes), planes, rows, columns]).astype(int)
