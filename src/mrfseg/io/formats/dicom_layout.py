"""Putting DICOM frames in order in space and time."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mrfseg.errors import InputError
from mrfseg.io.geometry import SWAP_RAS_AND_LPS, Geometry

_TIME_ELEMENTS = ("FrameTime", "FrameTimeVector", "CineRate", "TimeSliceVector", "TimeSlotVector")
# In order of preference: in the patient, and then at the detector or on the scanned film.
_PIXEL_SIZES = (
    ("PixelMeasuresSequence", "PixelSpacing"),
    ("FramePixelDataPropertiesSequence", "ImagerPixelSpacing"),
    ("", "ImagePlanePixelSpacing"),
    ("", "NominalScannedPixelSpacing"),
)
_SAME_PLACE_MM = 1e-3
_UNEVEN_SHARE_OF_GAP = 0.1

Numbers = tuple[float, ...]


class Frame(NamedTuple):
    path: Path
    dataset: Any
    index: int  # type: ignore[assignment]
    position: Numbers
    orientation: Numbers
    slope: float
    intercept: float
    order: Numbers
    """Sorts frames that lie in the same place."""

    @classmethod
    def of(cls, path: Path, dataset: Any, index: int) -> "Frame":
        groups = _groups(dataset, index)

        def find(sequence: str, name: str) -> Numbers:
            return _find(dataset, groups, sequence, name)

        position = find("PlanePositionSequence", "ImagePositionPatient")
        orientation = find("PlaneOrientationSequence", "ImageOrientationPatient")
        if not position and (detector := _reconstruction(dataset)):
            position = _find(detector, [], "", "ImagePositionPatient")
            orientation = _find(detector, [], "", "ImageOrientationPatient")
        if len(position) != 3 or len(orientation) != 6 or not any(orientation):
            position = orientation = ()
        elif "NumberOfFrames" in dataset and not groups and int(dataset.NumberOfFrames or 1) > 1:
            # An older multi-frame file gives the first frame's position alone.
            offsets, gap = find("", "GridFrameOffsetVector"), find("", "SpacingBetweenSlices")
            if offsets or gap:
                slices = find("", "SliceVector")
                depth = slices[index] - 1 if index < len(slices) else index
                rise = offsets[index] - offsets[0] if offsets else depth * gap[0]
                position = tuple(position + rise * np.cross(orientation[:3], orientation[3:]))
            else:
                position = orientation = ()
        rescale = "PixelValueTransformationSequence"
        slope = find(rescale, "RescaleSlope") or find("", "DoseGridScaling") or (1.0,)
        intercept = find(rescale, "RescaleIntercept") or (0.0,)
        order = (
            *(find("FrameContentSequence", "TemporalPositionIndex") or (0,)),
            *(find("", "InstanceNumber") or (0,)),
            index,
        )
        return cls(path, dataset, index, position, orientation, slope[0], intercept[0], order)

    def is_parallel_to(self, orientation: Numbers) -> bool:
        return len(orientation) == len(self.orientation) and all(
            abs(ours - theirs) < 1e-3
            for ours, theirs in zip(self.orientation, orientation, strict=True)
        )

    def find(self, sequence: str, name: str) -> Numbers:
        """An element's numbers, from this frame's functional group or else from the file."""
        return _find(self.dataset, _groups(self.dataset, self.index), sequence, name)

    def measure(self, name: str, sequence: str = "PixelMeasuresSequence") -> Numbers:
        found = self.find(sequence, name)
        return tuple(map(abs, found)) if all(found) else ()

    def pixel_steps(self) -> dict[str, float]:
        """The pixel's height and width in millimetres, by axis name, if the file gives them."""
        for sequence, name in _PIXEL_SIZES:
            if size := self.measure(name, sequence):
                return dict(zip("YX", size, strict=False))
        return _ultrasound_steps(self.dataset)

    def affine(self, stride: np.ndarray) -> np.ndarray:
        """That of a volume which starts at this frame, and moves by `stride` with each slice."""
        across, down = np.reshape(self.orientation, (2, 3))
        steps, lps = self.pixel_steps(), np.eye(4)
        lps[:3] = np.column_stack(
            [across * steps.get("X", 1), down * steps.get("Y", 1), stride, self.position]
        )
        return SWAP_RAS_AND_LPS @ lps


def _reconstruction(dataset: Any) -> Any:
    """The item in which nuclear medicine places a volume. Projections have no such place."""
    detectors = dataset.get("DetectorInformationSequence") or ()
    reconstructed = "SliceVector" in dataset or "RECON" in str(dataset.get("ImageType"))
    single = len(detectors) == 1 and "AngularViewVector" not in dataset
    return detectors[0] if detectors and (reconstructed or single) else None


def _groups(dataset: Any, index: int) -> list[Any]:
    """The functional groups of an enhanced multi-frame file that apply to this frame."""
    own = dataset.get("PerFrameFunctionalGroupsSequence") or ()
    shared = dataset.get("SharedFunctionalGroupsSequence") or ()
    return [group[at] for group, at in ((own, index), (shared, 0)) if group]


def _find(dataset: Any, groups: list[Any], sequence: str, name: str) -> Numbers:
    holders = [group.get(sequence)[0] for group in groups if sequence and group.get(sequence)]
    for holder in (*holders, dataset):
        if (value := holder.get(name)) not in (None, ""):
            return (float(value),) if isinstance(value, int | float) else tuple(map(float, value))
    return ()


def lay_out(frames: list[Frame]) -> tuple[list[Frame], int, str, Geometry]:
    """The frames by time and then depth, the number of times, the depth's letter, the geometry."""
    first = frames[0]
    steps = first.pixel_steps()
    gap = first.measure("SpacingBetweenSlices") or first.measure("SliceThickness")
    if gap and steps:
        steps["Z"] = gap[0]
    if not all(frame.position for frame in frames):
        frames = _by_instance(frames)
        timed = any(name in first.dataset for name in _TIME_ELEMENTS)
        letter = "T" if timed else "Z" if gap else "Q"
        slices = tuple((frame.path.absolute(), frame.index) for frame in frames)
        return (
            frames,
            1,
            letter,
            Geometry(steps=steps, unit="mm" if steps else None, dicom_slices=slices),
        )
    if not all(frame.is_parallel_to(first.orientation) for frame in frames):
        raise InputError("its frames are not parallel, so they do not form one volume")

    normal = np.cross(*np.reshape(first.orientation, (2, 3)))
    places = _by_place(frames, normal)
    backwards = min(first.find("", "SpacingBetweenSlices"), default=0) < 0
    if backwards and places[-1][0] is first and first.path == frames[-1].path:
        places.reverse()  # As in ITK, one file's frames keep their order.
    positions = np.array([place[0].position for place in places])
    stride = normal * steps.get("Z", 1.0)
    if len(places) > 1:
        stride = (positions[-1] - positions[0]) / (len(places) - 1)
        _check_even(places, positions, stride)
        steps["Z"] = round(float(np.linalg.norm(stride)), 9)
    ordered = [frame for moment in zip(*places, strict=True) for frame in moment]
    geometry = Geometry(
        steps=steps,
        unit="mm",
        affine=places[0][0].affine(stride),
        dicom_slices=tuple((place[0].path.absolute(), place[0].index) for place in places),
    )
    return ordered, len(places[0]), "Z", geometry


def _by_place(frames: list[Frame], normal: np.ndarray) -> list[list[Frame]]:
    heights = np.array([frame.position for frame in frames]) @ normal
    rising = np.argsort(heights, kind="stable")
    breaks = np.flatnonzero(np.diff(heights[rising]) > _SAME_PLACE_MM) + 1
    places = [
        sorted((frames[each] for each in group), key=lambda frame: frame.order)
        for group in np.split(rising, breaks)
    ]
    fewest, most = min(places, key=len), max(places, key=len)
    if len(fewest) != len(most):
        raise InputError(
            f"slices are missing or repeated: {len(most)} lie at the position of "
            f"{most[0].path.name}, and {len(fewest)} at that of {fewest[0].path.name}"
        )
    return places


def _check_even(places: list[list[Frame]], positions: np.ndarray, stride: np.ndarray) -> None:
    expected = positions[0] + np.arange(len(positions))[:, None] * stride
    drift = np.linalg.norm(positions - expected, axis=1).max()
    if drift > _UNEVEN_SHARE_OF_GAP * np.linalg.norm(stride):
        gaps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
        before, after = (places[gaps.argmax() + step][0].path.name for step in (0, 1))
        raise InputError(
            f"slices are missing or unevenly spaced: {before} and {after} are "
            f"{gaps.max():.4g} mm apart, and others {gaps.min():.4g} mm"
        )


def _by_instance(frames: list[Frame]) -> list[Frame]:
    numbers = sorted({frame.path: frame.order[1] for frame in frames}.values())
    if len(set(numbers)) < len(numbers):
        raise InputError("its files have neither positions nor distinct instance numbers")
    if numbers[-1] - numbers[0] >= len(numbers):
        raise InputError("slices are missing: its instance numbers have a gap")
    return sorted(frames, key=lambda frame: frame.order)


def _ultrasound_steps(dataset: Any) -> dict[str, float]:
    centimetres = 3
    scales = {
        (abs(region.PhysicalDeltaY) * 10, abs(region.PhysicalDeltaX) * 10)
        for region in dataset.get("SequenceOfUltrasoundRegions", ())
        if region.get("PhysicalUnitsXDirection") == centimetres
        and region.get("PhysicalUnitsYDirection") == centimetres
    }
    return dict(zip("YX", scales.pop(), strict=True)) if len(scales) == 1 else {}
