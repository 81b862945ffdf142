"""Opening rasters with GDAL, which is kept to files on this computer."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from mrfseg.errors import InputError, require
from mrfseg.io.windows import SLAB_BYTES

rasterio = require("rasterio", "geo")
# Whether a file is georeferenced is found out here, and is no cause for a warning.
warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)

LOCAL_DRIVERS = """
    GTiff JP2OpenJPEG PNG JPEG BMP WEBP GIF PNM TGA HFA ENVI EHdr AAIGrid GRASSASCIIGrid AIG RST
    SAGA RRASTER PCRaster PCIDSK ILWIS GSAG GSBG GS7BG BT DTED SRTMHGT USGSDEM GRIB netCDF GPKG
    MBTiles NITF LAN ROI_PAC ISCE VICAR KEA FITS
""".split()  # noqa: SIM905 - a table reads better than 37 lines.
"""Those that read pixels from files. Others describe web services, or point to other datasets."""
# Sidecars such as .msk are opened with any driver, so connections are barred too.
_OFFLINE = {"CPL_VSIL_CURL_ALLOWED_FILENAME": "none", "GDAL_HTTP_PROXY": "offline://none"}
_NAMES_A_SOURCE = re.compile("sourcefilename|sourcedataset|dempath|.*_dataset|.*filename.*", re.I)


@contextmanager
def opened(source: Path | str, driver: str, by_window: bool = False) -> Iterator[Any]:
    """Open a raster with this driver, or if that is empty, with any that reads local files."""
    cache = {"GDAL_CACHEMAX": SLAB_BYTES} if by_window else {}
    drivers = [driver] if driver else LOCAL_DRIVERS
    with (
        rasterio.Env(**_OFFLINE, **cache),
        rasterio.io.DatasetReader(source, driver=drivers) as dataset,
    ):
        yield dataset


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
