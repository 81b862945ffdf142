"""NRRD and MetaImage, through SimpleITK."""

import bz2
import os
import re
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mrfseg.errors import InputError, require
from mrfseg.io import formats
from mrfseg.io.colours import Pixels, hex_colour, label_colour
from mrfseg.io.geometry import SWAP_RAS_AND_LPS, Geometry, arrange
from mrfseg.io.stored import Part, Stored
from mrfseg.io.units import MILLIMETRES, unit_named, unit_ratio

sitk = require("SimpleITK", "medical")

_DETACHED_SUFFIXES = (".raw", ".zraw", ".raw.gz", ".raw.bz2")
_stderr_lock = threading.Lock()


@contextmanager
def _complaints_raised() -> Iterator[None]:
    """MetaIO reports damage only on the C-level stderr, and may then return garbage."""
    with _stderr_lock, tempfile.TemporaryFile() as log:
        stderr, failure = os.dup(2), ""
        os.dup2(log.fileno(), 2)
        try:
            yield
        except RuntimeError as error:
            failure = str(error).strip().splitlines()[-1]
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
        log.seek(0)
        lines = log.read().decode(errors="replace").splitlines()
        own = [line for line in lines if re.match("Meta|MET_|Uncompress|.*required and not", line)]
        if others := [line for line in lines if re.match("error:|warning:|mrfseg", line)]:
            os.write(2, "".join(f"{line}\n" for line in others).encode())
    if own or failure:
        raise InputError(f"the file is truncated or damaged ({own[0] if own else failure})")


def _name(path: Path) -> str:
    return str(path).encode().decode()  # This raises where SimpleITK would abort the process.


class _Segment(NamedTuple):
    """Of a 3D Slicer segmentation, in which those that overlap lie in separate layers."""

    name: str
    layer: int
    value: int
    colour: str
    """As "#rrggbb", or empty."""


def _segments(notes: dict[str, str]) -> dict[int, _Segment]:
    """By their codes: their own values, unless two share one."""
    found: list[_Segment] = []
    while (name := notes.get((key := f"Segment{len(found)}_") + "Name")) is not None:
        layer, value = notes.get(key + "Layer", len(found)), notes.get(key + "LabelValue", 1)
        rgb = np.array(notes.get(key + "Color", "").split(), float).clip(0, 1)
        colour = hex_colour(255 * rgb) if len(rgb) == 3 else ""
        found.append(_Segment(name, int(layer), int(value), colour))
    by_value = {segment.value: segment for segment in found}
    return by_value if len(by_value) == len(found) else dict(enumerate(found, 1))


def _flattened(layers: np.ndarray, segments: dict[int, _Segment]) -> np.ndarray:
    codes = np.zeros(layers.shape[:-1], np.min_scalar_type(max(segments)))
    for code, segment in segments.items():
        codes[layers[..., segment.layer] == segment.value] = code
    return codes


def _nrrd_header(path: Path) -> bytes:
    """The lines before the first empty one."""
    with path.open("rb") as file:
        lines: Iterator[bytes] = takewhile(bytes.strip, file)
        return b"".join(lines)


def _field(header: bytes, name: str) -> str:
    found = re.search(rf"^(?:{name}):=? *(.*?)\s*$", header.decode(errors="replace"), re.M | re.I)
    return found[1] if found else ""


@contextmanager
def _readable(path: Path, header: bytes, pixels: bool) -> Iterator[str]:
    """The file's name for ITK, or that of a plain copy, since ITK is built without bzip2."""
    if _field(header, "encoding").lower() not in ("bz2", "bzip2"):
        yield _name(path)
        return
    detached = _field(header, "data ?file")
    with (
        tempfile.TemporaryDirectory() as folder,
        (path.parent / detached if detached else path).open("rb") as packed,
    ):
        if not detached:
            packed.seek(len(header))
            packed.readline()
        for _ in range(int(_field(header, "line ?skip") or 0)):
            packed.readline()
        with (copy := Path(folder, "plain.nrrd")).open("wb") as plain:
            kept = re.sub(rb"(?im)^(encoding|data ?file|line ?skip):.*\n?", b"", header)
            plain.write(kept.rstrip() + b"\nencoding: raw\n\n")
            if pixels:
                shutil.copyfileobj(bz2.BZ2File(packed), plain)
        yield _name(copy)


def inspect(path: Path, form: formats.Format, request: formats.Request) -> Stored:
    header = _nrrd_header(path) if form.name == "NRRD" else b""
    reader = sitk.ImageFileReader()
    reader.SetImageIO(form.driver)
    with _readable(path, header, pixels=False) as name, _complaints_raised():
        reader.SetFileName(name)
        reader.ReadImageInformation()
    rank, channels = reader.GetDimension(), reader.GetNumberOfComponents()
    notes = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
    axes = "".join(
        "T" if notes.get(f"NRRD_kinds[{axis}]") == "time" else "XYZTQ"[axis] for axis in range(rank)
    )
    segments = _segments(notes)
    layered = request.painted and channels > 1 and segments
    vector = channels > 1 and not layered

    def decode(_: Part) -> Pixels:
        with _readable(path, header, pixels=True) as name, _complaints_raised():
            reader.SetFileName(name)
            data = sitk.GetArrayFromImage(reader.Execute())
        return Pixels(_flattened(data, segments) if layered else data)

    return Stored(
        reader.GetSize()[::-1] + (channels,) * vector,
        sitk.GetArrayViewFromImage(sitk.Image([1, 1], reader.GetPixelID())).dtype,
        axes[::-1] + "C" * vector,
        decode,
        _geometry(reader, _units(header)),
        companions=tuple(path.with_suffix(end) for end in _DETACHED_SUFFIXES),
        class_names={code: segment.name for code, segment in segments.items()},
        class_colours={code: each.colour for code, each in segments.items() if each.colour},
    )


def _units(header: bytes) -> list[str]:
    """Those of x, y and z. ITK drops NRRD's units, and takes every number for millimetres."""
    spelt = re.findall(r'"([^"]*)"', _field(header, "space ?units") or _field(header, "units"))
    units = [unit_named(text) or "mm" for text in spelt if text] or ["mm"]
    return (units + units[-1:] * 2)[:3]


def _geometry(reader: Any, units: list[str]) -> Geometry:
    rank = reader.GetDimension()
    space = min(rank, 3)
    direction = np.reshape(reader.GetDirection(), (rank, rank))[:space, :space]
    lps = np.eye(4)
    lps[:space, :space] = direction * reader.GetSpacing()[:space]
    lps[:space, 3] = reader.GetOrigin()[:space]
    unit, as_stored = units[0], SWAP_RAS_AND_LPS @ lps
    steps = np.abs(reader.GetSpacing()[:space])
    if len(set(units)) > 1:
        in_one_unit = np.diag([unit_ratio(each, unit) for each in units]) @ lps[:3, :space]
        steps = np.linalg.norm(in_one_unit, axis=0)
    return Geometry(
        steps=dict(zip("XYZ", steps.tolist(), strict=False)),
        unit=unit,
        affine=np.diag([*(unit_ratio(each, "mm") for each in units), 1]) @ as_stored,
        itk_affine=None if set(units) == {"mm"} else as_stored,
    )


def write(path: Path, result: formats.Output) -> None:
    geometry, vector = result.geometry, "C" in result.axes
    nrrd = formats.suffix(path) == ".nrrd"
    # ITK ignores a NRRD's unit, so only a result in its input's own unit lies on that input.
    own_unit = nrrd and geometry.itk_affine is not None and not geometry.nifti
    unit = str(geometry.unit) if own_unit else "mm"
    lps = np.diag([*geometry.scaled(unit), 1])
    if geometry.affine is not None:
        lps = np.diag([unit_ratio("mm", unit)] * 3 + [1]) @ SWAP_RAS_AND_LPS @ geometry.affine
    # A single slice stays 3-D if that is what it takes to say where it lies, or for 3D Slicer.
    flat = "Z" not in geometry.axes and not lps[2, [0, 1, 3]].any() and "Z" not in geometry.steps
    flat = flat and not path.name.lower().endswith(".seg.nrrd")
    rank = 2 if flat else 3
    array = arrange(result.array, result.axes, "ZYX"[-rank:] + "C" * vector)
    image = sitk.GetImageFromArray(array, isVector=vector)
    steps = np.linalg.norm(lps[:rank, :rank], axis=0)
    image.SetSpacing(steps.tolist())
    image.SetDirection((lps[:rank, :rank] / steps).ravel().tolist())
    image.SetOrigin(lps[:rank, 3].tolist())
    states_unit = (
        nrrd and geometry.unit not in (None, "mm") and (own_unit or geometry.unit in MILLIMETRES)
    )
    if states_unit:
        image.SetMetaData("space units", " ".join([f'"{unit}"'] * rank))
    if nrrd:
        # The fields of 3D Slicer's segmentations.
        for number, (code, name) in enumerate(result.class_names.items()):
            colour = " ".join(
                f"{part / 255:.4f}" for part in label_colour(code, result.class_colours)
            )
            segment = {"ID": f"Segment_{code}", "Name": " ".join(name.split()), "Color": colour}
            for key, value in (segment | {"LabelValue": code, "Layer": 0}).items():
                image.SetMetaData(f"Segment{number}_{key}", str(value))
    sitk.WriteImage(image, _name(path))
    with path.open("r+b") as file:
        # ITK keeps quiet if the end is lost. The header then seems to stop short.
        header = file.read(max(path.stat().st_size - array.nbytes, 0))
        if not header.endswith((b"\n\n", b"= LOCAL\n")):
            raise OSError("it is shorter than its pixels, so the disk is probably full")
        if states_unit:  # ITK can only write it as a free key. The field takes as many bytes.
            file.seek(header.index(b"\nspace units:="))
            file.write(b"\nspace units: ")
