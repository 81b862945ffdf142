"""NIfTI-1 and NIfTI-2, through nibabel."""

import gzip
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from io import SEEK_SET, BufferedReader, RawIOBase
from pathlib import Path
from threading import Lock
from typing import Any

import nibabel
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.spatialimages import HeaderDataError
from numpy.lib.recfunctions import structured_to_unstructured

from mrfseg.errors import InputError
from mrfseg.io import formats
from mrfseg.io.atomic import snapshot
from mrfseg.io.colours import Pixels
from mrfseg.io.geometry import Geometry, arrange, known_steps
from mrfseg.io.stored import Part, Stored
from mrfseg.io.units import MILLIMETRES, in_seconds, unit_ratio

# Only these are copied: descriptions and extensions can name the patient.
_SPATIAL_FIELDS = (
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z", "pixdim", "xyzt_units"),
)
_UNITS = {1: "m", 3: "um"}
_TIME_UNITS = {8: "s", 16: "ms", 24: "us"}
_SECONDS_BIT = 8
_SPACE_BITS = 7
_MOST_FILMS_AT_ONCE, _READ_AHEAD_BYTES = 16, 1 << 18
_CHANNELS = "channels"
_LONGEST_NIFTI1_AXIS = 32767


@contextmanager
def unzipped(path: Path) -> Iterator[Any]:
    """nibabel goes by the suffix, which is often wrong about compression."""
    with path.open("rb") as file:
        yield gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    if path.suffix.lower() in (".hdr", ".img"):
        yield nibabel.load(path, mmap=False)
        return
    with unzipped(path) as stream:
        start = stream.read(540)
        for kind in (nibabel.Nifti1Image, nibabel.Nifti2Image):
            if kind.header_class.may_contain_header(start):
                stream.seek(0)
                yield kind.from_file_map(kind.make_file_map({"image": stream}), mmap=False)
                return
    raise InputError("it holds no whole NIfTI header: the file is truncated, or something else")


def inspect(path: Path, form: formats.Format, request: formats.Request) -> Stored:
    with _opened(path) as image:
        header, shape, dtype = image.header, image.shape, image.get_data_dtype()
        scaled = (image.dataobj.slope, image.dataobj.inter) != (1, 0)
        geometry, proxy = _geometry(image), image.dataobj
        layout = (shape, dtype, proxy.offset, proxy.slope, proxy.inter)
        zipped = isinstance(proxy.file_like, gzip.GzipFile)
    ours = "intent_name" in header and header["intent_name"] == _CHANNELS.encode()
    axes = ("XYZCQQQ" if ours else "XYZTCQQ")[: len(shape)]
    colours = len(dtype.names or ())

    def decode(part: Part) -> Pixels:
        if part.frame is not None and zipped:
            data = _zipped_frame(path, layout, part.frame)
        else:
            with _opened(path) as image:
                at, proxy = part.frame, image.dataobj
                data = np.asarray(proxy if at is None else proxy[:, :, :, at : at + 1])
                if zipped:
                    proxy.file_like.read(1)  # Reaching the end verifies the checksum.
        if not colours:
            return Pixels(data)
        rgb = structured_to_unstructured(data)
        return Pixels(rgb[..., :3], rgb[..., 3:] > 0 if colours == 4 else None)

    pair = path.suffix.lower() in (".hdr", ".img")
    return Stored(
        (*shape, 3) if colours else shape,
        np.dtype(np.uint8 if colours else np.float64 if scaled else dtype),
        axes + "C" * bool(colours),
        decode,
        geometry,
        companions=(path.with_suffix(".hdr"), path.with_suffix(".img")) if pair else (),
        time_axis=3 if axes[3:4] == "T" else None,
    )


class _ByName(RawIOBase):
    """A file that is open only while it is being read."""

    def __init__(self, path: Path) -> None:
        self._path, self._position = path, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = SEEK_SET) -> int:
        self._position = offset if whence == SEEK_SET else self._position + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        with self._path.open("rb") as file:
            file.seek(self._position)
            self._position += (count := file.readinto(buffer))
        return count


@lru_cache(_MOST_FILMS_AT_ONCE)
def _film(path: Path, version: object) -> tuple[gzip.GzipFile, Any]:
    return gzip.GzipFile(fileobj=BufferedReader(_ByName(path), _READ_AHEAD_BYTES)), Lock()


def _zipped_frame(path: Path, layout: tuple[Any, ...], frame: int) -> np.ndarray:
    """Go on from the last frame that was read: to unzip from the start would take ever longer."""
    stream, lock = _film(path.absolute(), snapshot([path.resolve()])[path.resolve()])
    with lock:
        data = np.asarray(ArrayProxy(stream, layout, mmap=False)[:, :, :, frame : frame + 1])
        if frame == layout[0][3] - 1:
            stream.read(1)
    return data


def _geometry(image: Any) -> Geometry:
    header = image.header
    fields = {name: header[name].copy() for name in _SPATIAL_FIELDS if name in header}
    unit = _UNITS.get(int(fields.get("xyzt_units", 0)) & _SPACE_BITS, "mm")
    steps = np.abs(header["pixdim"][1:4])
    affine = qform = None
    to_millimetres = np.diag([MILLIMETRES[unit]] * 3 + [1])
    if "sform_code" not in fields or fields["sform_code"] or fields["qform_code"]:
        affine = to_millimetres @ image.affine
        lengths = np.linalg.norm(image.affine[:3, :3], axis=0)
        if lengths.all() and not np.allclose(lengths, steps, rtol=1e-4):
            steps = lengths
    if fields.get("sform_code") and fields["qform_code"]:
        with suppress(ValueError, HeaderDataError):  # The sform stands without a valid qform.
            if not np.allclose(header.get_qform(), image.affine, atol=1e-3):
                qform = to_millimetres @ header.get_qform()
    return Geometry(
        steps=known_steps(zip("XYZ", steps, strict=True)),
        unit=unit,
        affine=affine,
        itk_affine=qform,
        interval=_interval(header),
        nifti=fields | {"rank": min(len(image.shape), 3)} if "sform_code" in fields else {},
    )


def _interval(header: Any) -> tuple[float, str] | None:
    unit = _TIME_UNITS.get(int(header.get("xyzt_units", 0)) & ~_SPACE_BITS)
    step = float(str(header["pixdim"][4]))
    return (step, unit) if unit and header["dim"][0] > 3 and 0 < step < np.inf else None


def write(path: Path, result: formats.Output) -> None:
    geometry, fields = result.geometry, dict(result.geometry.nifti)
    rank = fields.pop("rank", 2 if geometry.affine is None else 3)
    axes = "XYZC" if "C" in result.axes else "XYZ"[: max(rank, len(result.axes))]
    if "T" in result.axes:
        axes = "XYZT" + "C" * ("C" in result.axes)
    array = arrange(result.array, result.axes, axes)
    wide = max(array.shape) > _LONGEST_NIFTI1_AXIS or (fields and fields["pixdim"].itemsize == 8)
    image = (nibabel.Nifti2Image if wide else nibabel.Nifti1Image)(array, None, dtype=array.dtype)
    header = image.header
    if fields:
        for name, value in fields.items():
            header[name] = value
        header["pixdim"][4:] = 1
        header["xyzt_units"] &= _SPACE_BITS
    else:
        unit = "um" if unit_ratio(geometry.unit, "mm") < 1 else "mm"
        affine = np.diag([*geometry.scaled(unit), 1])
        if geometry.affine is not None:
            affine = np.diag([unit_ratio("mm", unit)] * 3 + [1]) @ geometry.affine
        header["pixdim"][1:4] = np.linalg.norm(affine[:3, :3], axis=0)
        if geometry.unit in MILLIMETRES:
            header.set_xyzt_units("micron" if unit == "um" else "mm")
        if geometry.affine is not None:
            header.set_sform(affine, "scanner")
            header.set_qform(affine, "scanner")
            if not np.allclose(header.get_qform(), affine, atol=1e-3):
                header["qform_code"] = 0  # It cannot hold the shear of a tilted gantry.
    if "T" in axes and (seconds := in_seconds(geometry.interval)):
        header["pixdim"][4] = seconds
        header["xyzt_units"] |= _SECONDS_BIT
    if result.is_labels:
        header.set_intent("label")
    elif axes == "XYZC":
        header.set_intent("none", name=_CHANNELS)
    image.to_filename(path)
