"""NRRD and MetaImage, through SimpleITK."""

import os
import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mrfseg.errors import InputError, require
from mrfseg.io import formats
from mrfseg.io.colours import Pixels, label_colour
from mrfseg.io.geometry import SWAP_RAS_AND_LPS, Geometry, arrange, unit_named
from mrfseg.io.header import Part, Stored

sitk = require("SimpleITK", "medical")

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


def _segments(notes: dict[str, str]) -> dict[int, _Segment]:
    """By their codes: their own values, unless two share one."""
    found: list[_Segment] = []
    while (name := notes.get((key := f"Segment{len(found)}_") + "Name")) is not None:
        layer, value = notes.get(key + "Layer", len(found)), notes.get(key + "LabelValue", 1)
        found.append(_Segment(name, int(layer), int(value)))
    by_value = {segment.value: segment for segment in found}
    return by_value if len(by_value) == len(found) else dict(enumerate(found, 1))


def _flattened(layers: np.ndarray, segments: dict[int, _Segment]) -> np.ndarray:
    codes = np.zeros(layers.shape[:-1], np.min_scalar_type(max(segments)))
    for code, segment in segments.items():
        codes[layers[..., segment.layer] == segment.value] = code
    return codes


def inspect(path: Path, form: formats.Format, request: formats.Request) -> Stored:
    reader = sitk.ImageFileReader()
    reader.SetImageIO(form.driver)
    reader.SetFileName(_name(path))
    with _complaints_raised():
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
        with _complaints_raised():
            data = sitk.GetArrayFromImage(reader.Execute())
        return Pixels(_flattened(data, segments) if layered else data)

    return Stored(
        reader.GetSize()[::-1] + (channels,) * vector,
        sitk.GetArrayViewFromImage(sitk.Image([1, 1], reader.GetPixelID())).dtype,
        axes[::-1] + "C" * vector,
        decode,
        _geometry(reader, _unit(path)),
        companions=tuple(path.with_suffix(end) for end in (".raw", ".zraw", ".raw.gz")),
        class_names={code: segment.name for code, segment in segments.items()},
    )


def _unit(path: Path) -> str:
    """ITK drops NRRD's units, and takes every number for millimetres."""
    with path.open("rb") as file:
        start = file.read(4096).decode(errors="replace")
    found = re.search(r'[\r\n](?:space )?units:=? *(?:"" +)?"([^"]+)"', start)
    return (found and unit_named(found[1])) or "mm"


def _geometry(reader: Any, unit: str) -> Geometry:
    rank = reader.GetDimension()
    space = min(rank, 3)
    steps = np.array(reader.GetSpacing()[:space])
    lps = np.eye(4)
    lps[:space, :space] = np.reshape(reader.GetDirection(), (rank, rank))[:space, :space] * steps
    lps[:space, 3] = reader.GetOrigin()[:space]
    return Geometry(
        steps=dict(zip("XYZ", np.abs(steps).tolist(), strict=False)),
        unit=unit,
        affine=SWAP_RAS_AND_LPS @ lps,
    )


def write(path: Path, result: formats.Result) -> None:
    geometry, vector = result.geometry, "C" in result.axes
    lps = np.diag([*geometry.scaled("mm"), 1])
    if geometry.affine is not None:
        lps = SWAP_RAS_AND_LPS @ geometry.affine
    # A single slice stays 3-D if that is what it takes to say where it lies.
    flat = "Z" not in geometry.axes and np.array_equal(lps[2], [0, 0, 1, 0])
    rank = 2 if flat else 3
    array = arrange(result.array, result.axes, "ZYX"[-rank:] + "C" * vector)
    image = sitk.GetImageFromArray(array, isVector=vector)
    steps = np.linalg.norm(lps[:rank, :rank], axis=0)
    image.SetSpacing(steps.tolist())
    image.SetDirection((lps[:rank, :rank] / steps).ravel().tolist())
    image.SetOrigin(lps[:rank, 3].tolist())
    if formats.suffix(path) == ".nrrd":
        if geometry.affine is not None and not geometry.nifti and geometry.unit != "mm":
            image.SetMetaData("space units", " ".join([f'"{geometry.unit}"'] * rank))
        # The fields of 3D Slicer's segmentations.
        for number, (code, name) in enumerate(result.class_names.items()):
            colour = " ".join(f"{part / 255:.4f}" for part in label_colour(code))
            segment = {"ID": f"Segment_{code}", "Name": " ".join(name.split()), "Color": colour}
            for key, value in (segment | {"LabelValue": code, "Layer": 0}).items():
                image.SetMetaData(f"Segment{number}_{key}", str(value))
    sitk.WriteImage(image, _name(path))
