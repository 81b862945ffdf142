"""The files that GDAL and QGIS keep beside a file, and lay on whatever has its name."""

import zlib
from itertools import count
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

_ENDINGS = dict.fromkeys((".tif", ".tiff", ".png", ".bmp"), (".aux.xml", ".ovr", ".msk")) | {
    ".gpkg": ("-wal", "-shm", "-journal")
}


def beside(output: Path) -> list[Path]:
    """Return those that would lay their names, overviews, mask or edits on a new file here."""
    endings = _ENDINGS.get(output.suffix.lower(), ())
    return [path for end in endings if (path := Path(f"{output}{end}")).is_file()]


def spare_name(sidecar: Path) -> Path:
    names = (Path(f"{sidecar}.old{number or ''}") for number in count())
    return next(name for name in names if not name.exists())


def write_class_names(image: Path, names: dict[int, str]) -> None:
    """GDAL, and so QGIS's legend, takes class names from this file. rasterio cannot set them."""
    root = Element("PAMDataset")
    categories = SubElement(SubElement(root, "PAMRasterBand", band="1"), "CategoryNames")
    for code in range(max(names) + 1):
        SubElement(categories, "Category").text = names.get(code, "")
    Path(f"{image}.aux.xml").write_bytes(_signed(tostring(root, "utf-8") + b"\n"))


def is_ours(sidecar: Path) -> bool:
    """Tell whether it is as `write_class_names` left it, and so holds nobody's work."""
    content = sidecar.read_bytes() if sidecar.suffix == ".xml" else b""
    return content == _signed(content.rpartition(b"<!--")[0])


def _signed(content: bytes) -> bytes:
    return content + b"<!-- mrfseg %08x -->\n" % zlib.crc32(content)
