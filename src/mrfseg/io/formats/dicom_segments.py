"""Reading a DICOM segmentation (SEG), which has a frame for each segment in each slice."""

import numpy as np

from mrfseg.errors import InputError
from mrfseg.io.colours import Pixels
from mrfseg.io.formats.dicom_codecs import decode_frames
from mrfseg.io.formats.dicom_layout import Frame
from mrfseg.io.geometry import ROUNDING_IN_PIXELS, Geometry
from mrfseg.io.stored import Part, Stored

_SAME_SLICE_MM = 1e-2


def inspect(frames: list[Frame]) -> Stored:
    """One image of segment numbers. Where segments overlap, the smaller one is kept."""
    dataset = frames[0].dataset
    if frames[0].path != frames[-1].path:
        raise InputError("it holds several segmentations; name one of its files")
    if "TotalPixelMatrixRows" in dataset:
        raise InputError("it is a slide's segmentation, stored as tiles, which cannot be read")
    names = {
        int(segment.SegmentNumber): str(segment.get("SegmentLabel") or segment.SegmentNumber)
        for segment in dataset.SegmentSequence
        if segment.SegmentNumber
    }
    found = (
        frame.find("SegmentIdentificationSequence", "ReferencedSegmentNumber") for frame in frames
    )
    numbers = np.array([number[0] if number else 1 for number in found], int)
    depths, geometry = _slices(frames)
    if len({*zip(numbers, depths, strict=True)}) < len(frames):
        raise InputError("it has several frames of one segment that cannot be told apart by place")
    shape = (int(depths.max()) + 1, int(dataset.Rows), int(dataset.Columns))
    dtype = np.min_scalar_type(max(names, default=1))

    def decode(_: Part) -> Pixels:
        stored, codes = decode_frames(dataset).reshape(-1, *shape[1:]), np.zeros(shape, dtype)
        if dataset.get("SegmentationType") == "LABELMAP":
            codes[depths] = stored
            return Pixels(codes)
        # Some programs write a plain mask as fractions of 0 and 1, whatever maximum they state.
        half = dataset.get("MaximumFractionalValue", 1) / 2 if stored.max() > 1 else 0
        sizes = np.bincount(numbers, [np.count_nonzero(plane > half) for plane in stored])
        for index in np.argsort(-sizes[numbers], kind="stable"):
            codes[depths[index]][stored[index] > half] = numbers[index]
        return Pixels(codes)

    return Stored(shape, dtype, "ZYX", decode, geometry, class_names=names)


def _slices(frames: list[Frame]) -> tuple[np.ndarray, Geometry]:
    """The slice of each frame, counting the empty ones that the file leaves out."""
    first = frames[0]
    steps = first.pixel_steps()
    if not all(frame.position for frame in frames):
        return np.zeros(len(frames), int), Geometry(steps=steps, unit="mm" if steps else None)
    normal = np.cross(*np.reshape(first.orientation, (2, 3)))
    positions = np.array([frame.position for frame in frames])
    heights = positions @ normal
    lowest, highest = heights.argmin(), heights.argmax()
    heights -= heights[lowest]
    gaps = np.diff(np.sort(heights))
    gaps = gaps[gaps > _SAME_SLICE_MM]
    # Slices can be further apart than they are thick, so even gaps outrank the thickness.
    even = len(gaps) > 1 and np.ptp(gaps) < ROUNDING_IN_PIXELS * gaps.min()
    candidates = [
        *first.measure("SpacingBetweenSlices"),
        *([gaps.mean()] if even else []),
        *first.measure("SliceThickness"),
        gaps.min() if len(gaps) else 1.0,
    ]
    for gap in candidates:
        depths = np.rint(heights / gap).astype(int)
        stride = normal * gap
        if depths[highest]:
            stride = (positions[highest] - positions[lowest]) / depths[highest]
        drift = np.linalg.norm(positions - positions[lowest] - np.outer(depths, stride), axis=1)
        if (
            len(set(depths)) == len(gaps) + 1
            and drift.max() <= ROUNDING_IN_PIXELS * gap
            and abs(stride @ normal - gap) <= ROUNDING_IN_PIXELS * gap
        ):
            steps["Z"] = round(float(np.linalg.norm(stride)), 9)
            return depths, Geometry(steps=steps, unit="mm", affine=frames[lowest].affine(stride))
    raise InputError("its frames are unevenly spaced, so they do not form one volume")
