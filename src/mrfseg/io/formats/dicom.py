"""DICOM files, multi-frame files and series folders, through pydicom.

Only the elements that describe pixels and their place are ever looked at.
"""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mrfseg.errors import InputError, require
from mrfseg.io import formats
from mrfseg.io.colours import Pixels
from mrfseg.io.formats import dicom_segments, dicom_slide
from mrfseg.io.formats.dicom_codecs import decode_frames
from mrfseg.io.formats.dicom_layout import Frame, Numbers, lay_out
from mrfseg.io.scan import naming
from mrfseg.io.stored import Part, Stored
from mrfseg.resources import check_memory

pydicom = require("pydicom", "medical")

_PIXEL_ELEMENTS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")


def inspect(path: Path, form: formats.Format, request: formats.Request) -> Stored:
    files = _dicom_files(path) if path.is_dir() else [path]
    every_series = _series(files)
    descriptions = [_description(datasets) for datasets in every_series]
    stored = _volume(every_series[formats.choose_series(descriptions, request.series)], request)
    return replace(stored, companions=tuple(files), series_count=len(every_series))


def _volume(datasets: dict[Path, Any], request: formats.Request) -> Stored:
    frames = [frame for file, dataset in datasets.items() for frame in _frames(file, dataset)]
    first = frames[0].dataset
    if "MOSAIC" in first.get("ImageType", ()):
        raise InputError("its slices are tiled into a Siemens mosaic; convert it with dcm2niix")
    if "SegmentSequence" in first:
        return dicom_segments.inspect(frames)
    if "TotalPixelMatrixRows" in first:
        return dicom_slide.inspect(frames)
    frames, times, letter, geometry = lay_out(frames)
    palette = first.PhotometricInterpretation == "PALETTE COLOR" and not request.painted
    channels = 3 if palette else int(first.get("SamplesPerPixel") or 1)
    plane = (int(first.Rows), int(first.Columns), channels)
    lengths = {"T": times, letter: len(frames) // times} | dict(zip("YXC", plane, strict=True))
    # The axes that a user counts for --channel-axis are only those that are there.
    axes = "".join(axis for axis, length in lengths.items() if length > 1 or axis in "YX")
    shape = tuple(lengths[axis] for axis in axes)
    dtype = _dtype(frames, palette)

    def decode(_: Part) -> Pixels:
        volume = np.empty((len(frames), *plane), dtype)
        valid = None
        places = defaultdict(list)
        for place, frame in enumerate(frames):
            places[frame.path].append(place)
        for file, dataset in datasets.items():
            with naming(file):
                stored = decode_frames(dataset).reshape(-1, *plane[:2], 1 if palette else channels)
                for place in places[file]:
                    values = stored[frames[place].index]
                    _convert(values, frames[place], palette, volume[place])
                    if (padding := _padding(values, dataset)) is not None:
                        if valid is None:
                            valid = np.ones(volume.shape, bool)
                        valid[place] = ~padding
        return Pixels(volume.reshape(shape), None if valid is None else valid.reshape(shape))

    return Stored(shape, dtype, axes, decode, geometry)


def _frames(file: Path, dataset: Any) -> list[Frame]:
    with naming(file):
        count = int(dataset.get("NumberOfFrames") or 1)
        claim = f"{count} x {dataset.Rows} x {dataset.Columns}"
        job = f"too large: its header claims {claim} values, and reading them"
        check_memory(count * dataset.Rows * dataset.Columns, job)
        if count > file.stat().st_size:
            raise InputError(f"the file is truncated or damaged: it claims {count} frames")
        return [Frame.of(file, dataset, index) for index in range(count)]


def _dicom_files(folder: Path) -> list[Path]:
    found = set(formats.dicom_files(folder))
    files = [
        file for inner in sorted({f.parent for f in found}) for file in formats.files_in(inner)
    ]
    # A slice cut short of its signature must not pass for a stray file.
    patterns = {re.sub(r"\d+", "", file.name) for file in found}
    return [file for file in files if file in found or re.sub(r"\d+", "", file.name) in patterns]


class _Series(NamedTuple):
    """What the files of one volume share, beside their orientation."""

    number: int
    uid: str
    rows: int
    columns: int
    pixel_size: tuple[float, ...]


def _series(files: list[Path]) -> list[dict[Path, Any]]:
    """The headers of each series' files, in the order of the series' numbers."""
    groups: dict[tuple[_Series, Numbers], dict[Path, Any]] = defaultdict(dict)
    seen = set()
    for file in files:
        with naming(file):
            if (dataset := _image(file)) is None:
                continue
            frame = Frame.of(file, dataset, 0)
            # A copy of a file, as a second download leaves it.
            identity = (dataset.get("SOPInstanceUID"), frame.position, frame.order)
            if identity[0] and frame.position and identity in seen:
                continue
            seen.add(identity)
            key = _Series(
                int(dataset.get("SeriesNumber") or 0),
                str(dataset.get("SeriesInstanceUID")),
                dataset.Rows,
                dataset.Columns,
                tuple(np.round(frame.measure("PixelSpacing"), 4)),
            )
            known = (way for other, way in groups if other == key and frame.is_parallel_to(way))
            groups[key, next(known, frame.orientation)][file] = dataset
    if not groups:
        raise InputError("it holds DICOM data but no image")
    return [groups[key] for key in sorted(groups, key=lambda group: group[0])]


def _description(datasets: dict[Path, Any]) -> str:
    first = next(iter(datasets.values()))
    number = int(first.get("SeriesNumber") or 0)
    return f"series number {number}, {len(datasets)} files of {first.Rows} x {first.Columns}"


def _image(file: Path) -> Any:
    """The header of an image, or None for a report, a DICOMDIR or the like."""
    if not file.stat().st_size:
        raise InputError("the file is empty")
    try:
        dataset = pydicom.dcmread(file, defer_size=4096, force=True)
    except PermissionError:
        raise
    except Exception:
        # pydicom's own message may quote an element, and so a patient's name.
        raise InputError("the file is truncated or damaged, or is not DICOM") from None
    if any(name in dataset for name in _PIXEL_ELEMENTS):
        dataset.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
        return dataset
    kind = dataset.file_meta.get("MediaStorageSOPClassUID")
    if "SpectroscopyData" in dataset or kind == pydicom.uid.MRSpectroscopyStorage:
        return None  # It has rows and columns, but of spectra.
    if (
        kind is None
        or "Rows" in dataset
        or "Image" in kind.name
        or "TransferSyntaxUID" not in dataset.file_meta
    ):
        raise InputError("it holds no pixels: the file is truncated, or is not DICOM")
    return None


def _dtype(frames: list[Frame], palette: bool) -> np.dtype:
    """The smallest type that holds every frame's rescaled values."""
    first = frames[0].dataset
    if palette:
        return np.dtype(
            np.uint8 if first.RedPaletteColorLookupTableDescriptor[2] == 8 else np.uint16
        )
    if "PixelData" not in first:
        return np.dtype(np.float32 if "FloatPixelData" in first else np.float64)
    if "ModalityLUTSequence" in first:
        return np.dtype(np.uint16)
    scalings = {(frame.slope, frame.intercept) for frame in frames}
    kinds = {(f.dataset.PixelRepresentation, f.dataset.BitsAllocated) for f in frames}
    if scalings == {(1, 0)}:
        return np.result_type(*(f"{'ui'[signed]}{max(bits // 8, 1)}" for signed, bits in kinds))
    if not all(number.is_integer() for scaling in scalings for number in scaling):
        return np.dtype(np.float32)
    bits = max(frame.dataset.BitsStored for frame in frames)
    reach = max(abs(slope) * 2**bits + abs(intercept) for slope, intercept in scalings)
    return np.dtype(np.int16 if reach < 2**15 else np.int32 if reach < 2**31 else np.float64)


def _convert(values: np.ndarray, frame: Frame, palette: bool, out: np.ndarray) -> None:
    if palette:
        out[...] = pydicom.pixels.apply_color_lut(values[..., 0], frame.dataset)[..., :3]
    elif "ModalityLUTSequence" in frame.dataset:
        out[...] = pydicom.pixels.apply_modality_lut(values, frame.dataset)
    else:
        out[...] = values
        if frame.slope != 1:
            out *= out.dtype.type(frame.slope)
        if frame.intercept:
            out += out.dtype.type(frame.intercept)


def _padding(values: np.ndarray, dataset: Any) -> np.ndarray | None:
    """The pixels outside a scanner's field of view, if there are any."""
    kind = next(name for name in _PIXEL_ELEMENTS if name in dataset).removesuffix("Data")
    if not isinstance(value := dataset.get(f"{kind}PaddingValue"), int | float):
        return None
    limit = dataset.get(f"{kind}PaddingRangeLimit")
    limits = np.array([value, value if limit is None else limit]).astype(values.dtype)
    padding = (values >= limits.min()) & (values <= limits.max())
    if np.isnan(value):
        padding = np.isnan(values)
    return padding if padding.any() else None
