"""The table of formats. A new one is a line here, and a module with these functions:

inspect(path, request) -> Stored
write(path, result), if it can be written
"""

import os
import re
import warnings
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from mrfseg.errors import InputError, SegmentationWarning
from mrfseg.io.atomic import is_zarr
from mrfseg.io.geometry import Geometry


class Request(NamedTuple):
    """The options of `inspect` that formats need to see."""

    series: int | None = None
    shape: tuple[int, ...] = ()
    dtype: DTypeLike | None = None
    offset: int = 0
    painted: bool = False


class Result(NamedTuple):
    """An array on its way to a file."""

    array: np.ndarray
    axes: str
    geometry: Geometry
    class_names: dict[int, str]
    band_names: tuple[str, ...]

    @property
    def is_labels(self) -> bool:
        return self.array.dtype.kind != "f" and "C" not in self.axes


class Format(NamedTuple):
    name: str
    module_name: str
    signature: bytes | None
    """A pattern for the first bytes of a file."""
    suffixes: str
    writes: str = ""
    holds: tuple[str, ...] = ()
    results: str = ".tif"
    """What results are written as, if not in this format."""
    axis_order: str = "ZYX"

    def load(self) -> ModuleType:
        """Its module, or an error that names the extra that it needs."""
        return import_module(f"{__name__}.{self.module_name}")

    def result_suffix(self, path: Path) -> str:
        return suffix(path) if suffix(path) in self.writes.split() else self.results


_ANY_ARRAY = ("volumes", "floats")
_MEDICAL = (*_ANY_ARRAY, "pixel size", "scanner position")
_MICROSCOPY = (*_ANY_ARRAY, "pixel size", "unit", "stage position", "orientation tag")
_EARTH = ("floats", "pixel size", "map position")
_TIFFS = ".tif .tiff .ome.tif .ome.tiff"
_NIFTIS = ".nii .nii.gz"
_ZARRS = ".zarr .ome.zarr"
STREAMED = ("TIFF", "GeoTIFF", "OME-Zarr", "NumPy")
"""The formats whose `write` takes a `Lazy`, and never holds all of it."""

# fmt: off
FORMATS = {form.name: form for form in (
    Format("DICOM", "dicom", rb".{128}DICM", ".dcm .dicom .ima", results=".nii.gz"),
    Format("PNG", "picture", rb"\x89PNG", ".png", ".png", results=".png"),
    Format("JPEG", "picture", rb"\xff\xd8\xff", ".jpg .jpeg .jpe .jfif", results=".png"),
    Format("BMP", "picture", rb"BM.{12}[\x0c-\x7c]\0\0\0", ".bmp", ".bmp", results=".png"),
    Format("WebP", "picture", rb"RIFF....WEBP", ".webp", results=".png"),
    Format("TIFF", "tiff", rb"II[*+]\0|MM\0[*+]", f"{_TIFFS} .btf .tf8", _TIFFS, _MICROSCOPY),
    Format("GeoTIFF", "earth", None, "", holds=_EARTH),
    Format("JPEG 2000", "earth", rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51", ".jp2 .j2k"),
    Format("ENVI", "earth", rb"(\xef\xbb\xbf)?\s*ENVI", ""),
    Format("NIfTI", "nifti", rb"\x1f\x8b|\x5c\x01\0\0|\0\0\x01\x5c|....n[+i]2\0", _NIFTIS, _NIFTIS,
           _MEDICAL, ".nii.gz", "XYZ"),
    Format("NRRD", "itk", rb"NRRD000", ".nrrd .nhdr", ".nrrd", _MEDICAL, ".nrrd"),
    Format("MetaImage", "itk", rb"([^\0]*\n)?\W*(ObjectType|NDims)\s*=", ".mha .mhd", ".mha",
           _MEDICAL, ".mha"),
    Format("NumPy", "array", rb"\x93NUMPY", ".npy", ".npy", _ANY_ARRAY, ".npy"),
    Format("OME-Zarr", "ome_zarr", None, _ZARRS, _ZARRS,
           (*_ANY_ARRAY, "pixel size", "unit", "stage position"), ".ome.zarr"),
    Format("raw", "array", None, ""),
    Format("slices", "slices", None, ""),
)}
# fmt: on
_BY_SUFFIX = {end: form for form in FORMATS.values() for end in form.suffixes.split()}


def suffix(path: Path) -> str:
    double = "".join(path.suffixes[-2:]).lower()
    return double if double in _BY_SUFFIX else path.suffix.lower()


def stem(path: Path) -> str:
    name = Path(os.path.abspath(path)).name  # noqa: PTH100 - a link keeps its own name.
    plain_folder = path.is_dir() and suffix(path) not in _ZARRS.split()
    return name if plain_folder else name[: len(name) - len(suffix(path))]


def by_suffix(path: Path) -> Format | None:
    return _BY_SUFFIX.get(suffix(path))


def by_content(path: Path) -> Format | None:
    with path.open("rb") as file:
        start = file.read(512)
    signed = (form for form in FORMATS.values() if form.signature)
    return next((f for f in signed if re.match(f.signature or b"", start, re.DOTALL)), None)


def files_in(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if not p.name.startswith(".") and p.is_file())


def dicom_files(folder: Path) -> Iterator[Path]:
    """Those in the folder; or all below it, as on a scanner's disc, if it has no images itself."""
    found = False
    for file in files_in(folder):
        named = by_suffix(file)
        if (named or by_content(file)) == FORMATS["DICOM"] and "DICOMDIR" not in file.name.upper():
            found = True
            yield file
        found = found or named is not None
    if not found:
        for inner in sorted(folder.iterdir()):
            if inner.is_dir() and not inner.is_symlink() and not inner.name.startswith("."):
                yield from dicom_files(inner)


def identify(path: Path, request: Request) -> Format:
    """The format of an input. What the file holds counts for more than its name."""
    if is_zarr(path):
        return FORMATS["OME-Zarr"]
    if path.is_dir():
        return FORMATS["DICOM" if any(dicom_files(path)) else "slices"]
    if not path.stat().st_size:
        raise InputError("the file is empty")
    named = by_suffix(path)
    if request.shape or request.dtype:
        return FORMATS["raw"]
    if not named:
        for header in (path.with_suffix(".hdr"), path.with_name(path.name + ".hdr")):
            if header.is_file() and (described := by_content(header)):
                return described
    if found := by_content(path):
        if named and named != found:
            message = f"{path}: it is named as {named.name} but holds {found.name}, and is read so"
            warnings.warn(message, SegmentationWarning, stacklevel=4)
        return found
    if named == FORMATS["DICOM"]:  # Its signature is optional.
        return named
    if named:
        raise InputError(f"it is named as {named.name}, but holds no image format that is known")
    raise InputError(
        "it is not in a known image format; for raw pixels, give --shape and --dtype "
        "(shape=, dtype=)"
    )


def for_output(path: Path, geometry: Geometry) -> Format:
    form = by_suffix(path)
    if form is None or suffix(path) not in form.writes.split():
        known = " ".join(form.writes for form in FORMATS.values() if form.writes)
        reason = "a lossy format would change the labels; " if form == FORMATS["JPEG"] else ""
        raise InputError(f"{path}: {reason}an output's name must end in one of {known}")
    on_a_map = form.name == "TIFF" and geometry.earth and len(geometry.shape) == 2
    return FORMATS["GeoTIFF"] if on_a_map else form


def choose_series(descriptions: list[str], series: int | None) -> int:
    if (series is None and len(descriptions) == 1) or series in range(len(descriptions)):
        return series or 0
    listed = "; ".join(f"{number}: {text}" for number, text in enumerate(descriptions[:12]))
    raise InputError(
        f"it holds {len(descriptions)} series: choose one with --series N (series=N), from {listed}"
    )


def has_map_sidecar(path: Path) -> bool:
    """Whether a world file, or GDAL's own notes, lie beside a picture."""
    end = path.suffix.lower()
    worlds = (f"{end[:2]}{end[-1:]}w", f"{end}w", ".wld", ".rpb", "_rpc.txt")
    ends = [*worlds, *(each.upper() for each in worlds), f"{path.suffix}.aux.xml"]
    start = str(path.with_suffix(""))
    return any(os.access(start + each, os.F_OK) for each in ends)
