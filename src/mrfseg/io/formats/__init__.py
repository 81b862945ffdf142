"""The table of formats. A new one is a line here, and a module with these functions:

inspect(path, form, request) -> Stored
write(path, result), if it can be written

`write` raises OSError if any byte is lost. Python's own files see to that, and C libraries do not.
"""

import os
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from mrfseg.errors import InputError, warn
from mrfseg.io.atomic import is_zarr
from mrfseg.io.geometry import Geometry
from mrfseg.io.stored import Stored


class Request(NamedTuple):
    """The options of `io.inspect` that formats need to see."""

    series: int | None = None
    shape: tuple[int, ...] = ()
    dtype: DTypeLike | None = None
    offset: int = 0
    painted: bool = False


class Output(NamedTuple):
    """An array on its way to a file."""

    array: np.ndarray
    axes: str
    geometry: Geometry
    class_names: dict[int, str]
    band_names: tuple[str, ...]
    class_colours: dict[int, str]

    @property
    def is_labels(self) -> bool:
        return self.array.dtype.kind != "f" and "C" not in self.axes


class Format(NamedTuple):
    name: str
    module: str
    signature: bytes | None = None
    """A pattern for the first bytes of a file."""
    suffixes: str = ""
    writes: str = ""
    """The suffixes of outputs."""
    holds: tuple[str, ...] = ()
    """What an output can take: "volumes", "floats", "films", kinds of `Geometry.located_by`."""
    streams: bool = False
    """Its `write` takes a `Lazy`, and never holds all of it."""
    label_suffix: str = ".tif"
    """What results are written as, if not under the input's own suffix."""
    axis_order: str = "ZYX"
    driver: str = ""
    """What the library calls it, where one module serves several formats."""
    zipped: bool = False
    """It may come in gzip, inside which its signature is then sought."""
    labels_of: Literal["plane", "volume", "DICOM image", None] = None
    """For an output that holds the shapes of labels and no pixels, what they must come from."""

    def load(self) -> ModuleType:
        """Its module, or an error that names the extra that it needs."""
        return import_module(f"{__name__}.{self.module}")


_ANY_ARRAY = ("volumes", "floats")
_MEDICAL = (*_ANY_ARRAY, "pixel size", "scanner position")
_MICROSCOPY = (*_ANY_ARRAY, "films", "pixel size", "stage position")
_EARTH = ("floats", "pixel size", "map position")
_POLYGONS = ("pixel size", "map position", "unit")
_SURFACES = ("volumes", "pixel size", "scanner position", "stage position", "unit")
_HDF5 = rb"(.{512})?\x89HDF\r\n\x1a\n"
_TIFFS = ".tif .tiff .ome.tif .ome.tiff"
_NIFTIS = ".nii .nii.gz"
_ZARRS = ".zarr .ome.zarr"

# fmt: off
FORMATS = {form.name: form for form in (
    Format("DICOM", "dicom", rb".{128}DICM", ".dcm .dicom .ima", label_suffix=".nii.gz"),
    Format("PNG", "picture", rb"\x89PNG", ".png", ".png", label_suffix=".png", driver="Png"),
    Format("JPEG", "picture", rb"\xff\xd8\xff", ".jpg .jpeg .jpe .jfif", label_suffix=".png",
           driver="Jpeg"),
    Format("BMP", "picture", rb"BM.{12}[\x0c-\x7c]\0\0\0", ".bmp", ".bmp", label_suffix=".png",
           driver="Bmp"),
    Format("WebP", "picture", rb"RIFF....WEBP", ".webp", label_suffix=".png", driver="WebP"),
    Format("GIF", "picture", rb"GIF8[79]a", label_suffix=".png", driver="Gif"),
    Format("TIFF", "tiff", rb"II[*+]\0|MM\0[*+]", f"{_TIFFS} .btf .tf8", _TIFFS,
           (*_MICROSCOPY, "unit"), streams=True, driver="GTiff"),
    Format("OME companion", "tiff", rb"[^\0]*<OME\s", ".ome", driver="GTiff"),
    Format("GeoTIFF", "geotiff", holds=_EARTH, streams=True, driver="GTiff"),
    Format("JPEG 2000", "gdal", rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51", ".jp2 .j2k",
           driver="JP2OpenJPEG"),
    Format("ENVI", "gdal", rb"(\xef\xbb\xbf)?\s*ENVI", driver="ENVI"),
    Format("VRT", "gdal", rb"[^\0]*<VRTDataset", ".vrt", driver="VRT"),
    Format("ERDAS Imagine", "gdal", rb"EHFA_HEADER_TAG", driver="HFA"),
    Format("GDAL", "gdal"),
    Format("NIfTI", "nifti", rb"\x5c\x01\0\0|\0\0\x01\x5c|....n[+i]2\0", _NIFTIS, _NIFTIS,
           (*_MEDICAL, "films"), label_suffix=".nii.gz", axis_order="XYZ", zipped=True),
    Format("MGH", "freesurfer", rb"\0\0\0\x01(\0\0..){4}\0\0\0", ".mgz .mgh .mgh.gz",
           label_suffix=".nii.gz", zipped=True),
    Format("HDF5", "hdf5", _HDF5, ".h5 .hdf5 .hdf .nxs"),
    Format("netCDF", "gdal", rb"CDF[\x01\x02\x05]|" + _HDF5, ".nc", driver="netCDF"),
    Format("MRC", "mrc", rb".{208}MAP", ".mrc .mrcs .ccp4", zipped=True),
    Format("CZI", "zeiss", rb"ZISRAWFILE", ".czi"),
    Format("LIF", "leica", rb"\x70\0\0\0.{4}\x2a", ".lif"),
    Format("ND2", "nikon", rb"\xda\xce\xbe\x0a|\0\0\0\x0cjP  ", ".nd2"),
    Format("NRRD", "itk", rb"NRRD000", ".nrrd .nhdr", ".nrrd", _MEDICAL, label_suffix=".nrrd",
           driver="NrrdImageIO"),
    Format("MetaImage", "itk", rb"([^\0]*\n)?\W*(ObjectType|NDims)\s*=", ".mha .mhd", ".mha",
           _MEDICAL, label_suffix=".mha", driver="MetaImageIO"),
    Format("NumPy", "array", rb"\x93NUMPY", ".npy", ".npy", (*_ANY_ARRAY, "films"), streams=True,
           label_suffix=".npy"),
    Format("OME-Zarr", "ome_zarr", None, _ZARRS, _ZARRS, _MICROSCOPY, streams=True,
           label_suffix=".ome.zarr"),
    Format("a polygon file", "outlines", writes=".gpkg .geojson", holds=_POLYGONS,
           labels_of="plane"),
    Format("a surface", "surfaces", writes=".stl .vtk", holds=_SURFACES, labels_of="volume"),
    Format("DICOM SEG", "dicom_writing", writes=".dcm", holds=_SURFACES, labels_of="DICOM image"),
    Format("raw", "array"),
    Format("slices", "slices"),
)}
# fmt: on
_BY_SUFFIX = {end: form for form in FORMATS.values() for end in form.suffixes.split()}
_MOST_SERIES_LISTED, _SIGNATURE_BYTES = 12, 1024


def inspect(path: Path, request: Request) -> Stored:
    form = _identify(path, request)
    stored = form.load().inspect(path, form, request)
    if request.series and stored.series_count == 1:
        raise InputError(f"it holds one series, number 0, and no {request.series}")
    results = suffix(path) if suffix(path) in form.writes.split() else form.label_suffix
    return replace(stored, label_suffix=".tif" if stored.geometry.earth else results)


def _identify(path: Path, request: Request) -> Format:
    """What a file holds counts for more than its name."""
    if is_zarr(path):
        return FORMATS["OME-Zarr"]
    if path.is_dir():
        return FORMATS["DICOM" if any(dicom_files(path)) else "slices"]
    if not path.stat().st_size:
        raise InputError("the file is empty")
    named = by_suffix(path)
    if request.shape or request.dtype:
        return FORMATS["raw"]
    found = _by_content(path)
    # Raw pixels may look like a short signature. ENVI also leaves headers beside ERDAS's files.
    if not named and found != FORMATS["ERDAS Imagine"]:
        for header in (path.with_suffix(".hdr"), path.with_name(path.name + ".hdr")):
            if header.is_file() and (described := _by_content(header)):
                return described
    if found:
        if named and named != found:
            message = f"{path}: it is named as {named.name} but holds {found.name}, and is read so"
            warn(message)
        return found
    if named and named.name in ("DICOM", "MRC"):  # Older files have no signature.
        return named
    if named:
        raise InputError(f"it is named as {named.name}, but holds no image format that is known")
    has_gdal = find_spec("rasterio") is not None
    if has_gdal and import_module(f"{__name__}.gdal_sources").can_open(path):
        return FORMATS["GDAL"]
    more = "" if has_gdal else "; the geo extra reads more kinds of map"
    raise InputError(
        "its format is unknown, or it holds no image format at all; for raw pixels, give --shape "
        f"and --dtype (shape=, dtype=){more}"
    )


def for_output(path: Path, geometry: Geometry, floats: bool = False, film: bool = False) -> Format:
    """The format that this name asks for, or an error if it cannot take such an array."""
    form = next((form for form in FORMATS.values() if suffix(path) in form.writes.split()), None)
    if form is None:
        known = " ".join(form.writes for form in FORMATS.values() if form.writes)
        is_lossy = by_suffix(path) == FORMATS["JPEG"]
        reason = "a lossy format would change the labels; " if is_lossy else ""
        raise InputError(f"{path}: {reason}an output's name must end in one of {known}")
    if "volumes" not in form.holds and len(geometry.shape) > 2:
        raise InputError(f"{path}: {form.name} cannot hold a volume; use .tif, .nii.gz or .nrrd")
    if "floats" not in form.holds and floats:
        raise InputError(f"{path}: {form.name} cannot hold fractions; use .tif, .nii.gz or .npy")
    lacks = {"volume": len(geometry.shape) < 3, "DICOM image": not geometry.dicom_slices}
    if geometry.shape and lacks.get(str(form.labels_of)):
        raise InputError(f"{path}: {form.name} needs the labels of a {form.labels_of}")
    if form.name == "TIFF" and geometry.earth and len(geometry.shape) == 2:
        form = FORMATS["GeoTIFF"]
    if "films" not in form.holds and film:
        raise InputError(f"{path}: {form.name} has no time axis; use .ome.zarr, .nii.gz or .npy")
    return form


def holds_series(path: Path) -> bool:
    return suffix(path) in (".ome.tif", ".ome.tiff")


def suffix(path: Path) -> str:
    double = "".join(path.suffixes[-2:]).lower()
    return double if double in _BY_SUFFIX else path.suffix.lower()


def stem(path: Path) -> str:
    name = Path(os.path.abspath(path)).name  # noqa: PTH100 - a link keeps its own name.
    plain_folder = path.is_dir() and suffix(path) not in _ZARRS.split()
    return name if plain_folder else name[: len(name) - len(suffix(path))]


def by_suffix(path: Path) -> Format | None:
    return _BY_SUFFIX.get(suffix(path))


def _by_content(path: Path) -> Format | None:
    with path.open("rb") as file:
        start = file.read(_SIGNATURE_BYTES)
    # Where formats share a signature, the name decides.
    forms = [*filter(None, [by_suffix(path)]), *FORMATS.values()]
    if start.startswith(b"\x1f\x8b"):
        forms = [form for form in forms if form.zipped]
        with suppress(zlib.error):
            start = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(start, _SIGNATURE_BYTES)
    return next((f for f in forms if f.signature and re.match(f.signature, start, re.DOTALL)), None)


def natural_key(name: str) -> str:
    """Return what sorts names with their numbers in order, 2 before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def files_in(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if not p.name.startswith(".") and p.is_file())


def dicom_files(folder: Path) -> Iterator[Path]:
    """Those in the folder; or all below it, if it is a scanner's disc or has no images itself."""
    has_dicom = has_others = is_disc = False
    for file in files_in(folder):
        if "DICOMDIR" in file.name.upper():
            is_disc = True
        elif ((named := by_suffix(file)) or _by_content(file)) == FORMATS["DICOM"]:
            has_dicom = True
            yield file
        elif named:
            has_others = True
    if not has_dicom and (is_disc or not has_others):
        for inner in sorted(folder.iterdir()):
            if inner.is_dir() and not inner.is_symlink() and not inner.name.startswith("."):
                yield from dicom_files(inner)


def choose_series(descriptions: list[str], series: int | None) -> int:
    if (series is None and len(descriptions) == 1) or series in range(len(descriptions)):
        return series or 0
    listed = "; ".join(f"{n}: {text}" for n, text in enumerate(descriptions[:_MOST_SERIES_LISTED]))
    raise InputError(
        f"it holds {len(descriptions)} series: choose one with --series N (series=N), from {listed}"
    )


def notes_beside(path: Path, form: Format) -> tuple[Geometry | None, bool]:
    """Return the place on a map that files beside a picture give it, and whether they mask it."""
    end = path.suffix.lower()
    worlds = (f"{end[:2]}{end[-1:]}w", f"{end}w", ".wld", ".rpb", "_rpc.txt")
    own = (f"{path.suffix}.aux.xml", f"{path.suffix}.msk")
    start = str(path.with_suffix(""))
    ends = [*worlds, *(each.upper() for each in worlds), *own]
    if not (found := [each for each in ends if os.access(start + each, os.F_OK)]):
        return None, False
    geometry, masked = FORMATS["GDAL"].load().notes(path, form)
    if not geometry.earth and found[0] not in own:
        message = f"{path}: {start}{found[0]} cannot be read, so results get no place on the map"
        warn(f"{message}; save it as plain ASCII")
    return geometry if geometry.earth else None, masked and found[-1] in own
