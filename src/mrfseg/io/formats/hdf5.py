"""HDF5, through h5py. Each dataset of two or more axes is a series, the largest first."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mrfseg.errors import InputError, require
from mrfseg.io import formats
from mrfseg.io.colours import Pixels
from mrfseg.io.geometry import Geometry, known_steps
from mrfseg.io.stored import Part, Stored
from mrfseg.io.windows import flat_file


def _opened(path: Path) -> Any:
    require("hdf5plugin", "hdf5")  # It registers the codecs that detectors use.
    return require("h5py", "hdf5").File(path, "r")


def inspect(path: Path, form: formats.Format, request: formats.Request) -> Stored:
    with _opened(path := path.absolute()) as file:
        found = dict(_images_in(file, "", {file}))
        if not found:
            raise InputError("it holds no dataset of numbers with two or more axes")
        names = sorted(found, key=lambda name: (-found[name].size, formats.natural_key(name)))
        listed = [f"{name} {found[name].shape}" for name in names]
        dataset = found[name := names[formats.choose_series(listed, request.series)]]
        axes, holder = _axes(dataset, file[name.rpartition("/")[0] or "/"]), dataset.file.filename

        offset = dataset.id.get_offset()  # Of a dataset that is stored as one plain run.
        plain = offset and dataset.id.get_storage_size() == dataset.nbytes
        values = flat_file(Path(holder), dataset.shape, dataset.dtype, offset) if plain else None

        def decode(part: Part) -> Pixels:
            if values is not None:
                return Pixels(values[part.window])
            with _opened(path) as file:
                return Pixels(file[name][part.window])

        return Stored(
            dataset.shape,
            dataset.dtype,
            axes,
            decode,
            _geometry(dataset, axes),
            companions=tuple({Path(holder), *_virtual_sources(dataset, Path(holder))} - {path}),
            by_window=True,
            piece=dataset.chunks or (),
            series_count=len(found),
        )


def _images_in(group: Any, name: str, seen: set[Any]) -> Iterator[tuple[str, Any]]:
    """Yield each once, with its name. Beamlines link to the files that their detectors wrote."""
    for key, node in group.items():
        if node is None and (lost := getattr(group.get(key, getlink=True), "filename", "")):
            raise InputError(f"{name}/{key} lies in {lost}, which is missing or truncated")
        if node is not None and node not in seen:
            seen.add(node)
            if hasattr(node, "items"):
                yield from _images_in(node, f"{name}/{key}", seen)
            elif _is_image(node):
                yield f"{name}/{key}", node


def _is_image(node: Any) -> bool:
    shape = getattr(node, "shape", None) or ()
    return sum(length > 1 for length in shape) > 1 and node.dtype.kind in "buif"


def _axes(dataset: Any, group: Any) -> str:
    """Return the letters from ilastik's tags, Data Exchange's or NeXus's list, or HDF5's labels."""
    names = [dimension.label for dimension in dataset.dims]
    if "axistags" in dataset.attrs:
        names = [axis["key"] for axis in json.loads(dataset.attrs["axistags"])["axes"]]
    elif (listed := dataset.attrs.get("axes", group.attrs.get("axes"))) is not None:
        names = re.split("[:,]", ":".join(np.ravel(listed).astype(str)))
    letters = "".join(name.upper() if name.upper() in (*"XYZCT",) else "Q" for name in names)
    return letters if len(letters) == dataset.ndim else "Q" * dataset.ndim


def _geometry(dataset: Any, axes: str) -> Geometry:
    bare = not axes.strip("Q")
    if (sizes := dataset.attrs.get("element_size_um")) is not None:  # Fiji's, as z, y and x.
        steps = zip("XYZ", np.ravel(sizes)[::-1], strict=False)
        return Geometry(bare=bare, steps=known_steps(steps), unit="um")
    tags = json.loads(dataset.attrs.get("axistags", "{}")).get("axes", ())
    stated = {axis["key"].upper(): axis.get("resolution") for axis in tags}
    return Geometry(bare=bare, steps={a: float(stated[a]) for a in "XYZ" if stated.get(a)})


def _virtual_sources(dataset: Any, path: Path) -> tuple[Path, ...]:
    """Return the other files that a virtual dataset is made of. HDF5 reads a lost one as zeros."""
    parts = dataset.virtual_sources() if dataset.is_virtual else ()
    files = {path.parent / part.file_name for part in parts if part.file_name != "."}
    for file in files:
        _opened(file).close()
    return tuple(files)
