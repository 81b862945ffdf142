"""Opening rasters with GDAL, which is kept to files on this computer."""

import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from mrfseg.errors import InputError, require
from mrfseg.io.windows import SLAB_BYTES

rasterio = require("rasterio", "geo")
# Whether a file is georeferenced is found out here, and is no cause for a warning.
warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)

LOCAL_DRIVERS = [
    *("GTiff", "JP2OpenJPEG", "PNG", "JPEG", "BMP", "WEBP", "GIF", "PNM", "HFA", "ENVI", "EHdr"),
    *("AAIGrid", "GRASSASCIIGrid", "AIG", "RST", "SAGA", "RRASTER", "GSAG", "GSBG", "GS7BG", "BT"),
    *("DTED", "SRTMHGT", "USGSDEM", "GRIB", "netCDF", "GPKG", "NITF", "LAN", "ISCE", "VICAR"),
]
"""Others describe web services, point to other datasets, or read a truncated file as sound."""
# Sidecars such as .msk are opened with any driver, so connections are barred too.
_OFFLINE = {"CPL_VSIL_CURL_ALLOWED_FILENAME": "none", "GDAL_HTTP_PROXY": "offline://none"}
_SQLITE_PAGE_UNIT, _ERDAS_ENTRY_BYTES = 512, 120
_NAMES_A_SOURCE = re.compile("sourcefilename|sourcedataset|dempath|.*_dataset|.*filename.*", re.I)


@contextmanager
def opened(source: Path | str, driver: str, by_window: bool = False) -> Iterator[Any]:
    """Open a raster with this driver, or if that is empty, with any that reads local files."""
    cache = {"GDAL_CACHEMAX": SLAB_BYTES} if by_window else {}
    # In one big read, GDAL fills what a raw file lacks with zeros. ENVI's size is checked below.
    careful = {} if driver == "ENVI" else {"GDAL_ONE_BIG_READ": "NO"}
    drivers = [driver] if driver else LOCAL_DRIVERS
    with (
        rasterio.Env(**_OFFLINE, **cache, **careful),
        rasterio.io.DatasetReader(source, driver=drivers) as dataset,
    ):
        _check_whole(dataset)
        yield dataset


def _check_whole(dataset: Any) -> None:
    """Refuse the short files that GDAL would fill with zeros, or read without their notes."""
    path = Path(dataset.name)
    if dataset.driver not in ("ENVI", "GPKG", "HFA", "netCDF") or not path.is_file():
        return
    if dataset.driver == "ENVI":
        start = int(dataset.tags(ns="ENVI").get("header_offset", 0))
        sizes = (np.dtype(each.replace("complex_int16", "i4")).itemsize for each in dataset.dtypes)
        whole = path.stat().st_size >= start + sum(sizes) * dataset.width * dataset.height
    elif dataset.driver == "GPKG":
        whole = path.stat().st_size % _SQLITE_PAGE_UNIT == 0
    else:
        whole = _is_whole_erdas(path) if dataset.driver == "HFA" else _is_whole_netcdf(path)
    if not whole:
        raise InputError(f"{path.name} is truncated: it is shorter than its header says")


def _is_whole_erdas(path: Path) -> bool:
    """Follow its tree of entries. The last of them hold the map position, no-data and palette."""
    size, seen = path.stat().st_size, {0}
    with path.open("rb") as file:

        def numbers(place: int, count: int) -> tuple[int, ...]:
            file.seek(place)
            return struct.unpack(f"<{count}I", file.read(4 * count))

        (header,) = numbers(len(b"EHFA_HEADER_TAG\0"), 1)
        waiting = {numbers(header, 3)[2]}
        while waiting := waiting - seen:
            seen.add(place := waiting.pop())
            if place + _ERDAS_ENTRY_BYTES > size:
                return False
            sibling, _, _, child, start, length = numbers(place, 6)
            if start + length > size:
                return False
            waiting |= {sibling, child}
    return True


def _is_whole_netcdf(path: Path) -> bool:
    """HDF5 checks the newer kind itself. SciPy maps all of the classic kind, or fails."""
    from scipy.io import netcdf_file

    with path.open("rb") as file:
        if file.read(4) not in (b"CDF\1", b"CDF\2"):
            return True
    try:
        netcdf_file(path, mmap=True).close()
    except ValueError:
        return False
    return True


def can_open(path: Path) -> bool:
    try:
        with opened(path.absolute(), ""):
            return True
    except rasterio.errors.RasterioIOError:
        return False


def vrt_sources(path: Path, parents: tuple[Path, ...] = ()) -> list[Path]:
    """Return all the files behind a VRT. Refuse one that names anything but local rasters."""
    if any(path.samefile(parent) for parent in parents):
        raise InputError(f"{path.name} is its own source")
    root, found = ElementTree.parse(path).getroot(), []
    for holder in root.iter():
        notes = {key.lower(): text for key, text in holder.attrib.items()}
        raw = notes.get("subclass", "").lower() == "vrtrawrasterband"
        for source in _sources_in(holder, path.parent):
            if not source.is_file() or source.as_posix().startswith("/vsi"):
                raise InputError(
                    f"its source {source} is not a file on this computer, and nothing is fetched; "
                    "gdal_translate makes a local copy of a remote scene"
                )
            found.append(source)
            if _is_vrt(source) and not raw:
                found += vrt_sources(source, (*parents, path))
            elif not (raw or can_open(source)):
                raise InputError(f"its source {source} is not a raster that can be read")
    return list(dict.fromkeys(found))


def _sources_in(holder: ElementTree.Element, folder: Path) -> Iterator[Path]:
    """GDAL takes a name from an attribute or a child alike, in any letter case."""
    for key, text in holder.attrib.items():
        if _NAMES_A_SOURCE.fullmatch(key):
            yield Path(text)
    for child in holder:
        notes = {key.lower(): text for key, text in child.attrib.items()}
        role = notes.get("key") or notes.get("name") or ""
        if child.tag.lower() == "mdi" and holder.get("domain", "").upper() != "GEOLOCATION":
            role = ""  # A remark, which GDAL does not follow.
        if any(map(_NAMES_A_SOURCE.fullmatch, (child.tag.rpartition("}")[2], role))):
            name = child.text or ""
            relative = notes.get("relativetovrt", "0") != "0" and ":" not in name
            yield folder / name if relative else Path(name)


def _is_vrt(path: Path) -> bool:
    with path.open("rb") as file:
        return b"<VRTDataset" in file.read(1024).partition(b"\0")[0]
