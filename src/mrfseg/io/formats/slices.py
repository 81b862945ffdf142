"""A folder of pictures as the slices of one volume, in natural order."""

import re
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from mrfseg.errors import InputError, warn
from mrfseg.io import formats
from mrfseg.io.axes import resolve_axes
from mrfseg.io.colours import Pixels
from mrfseg.io.header import Header
from mrfseg.io.scan import naming
from mrfseg.io.stored import Part, Stored
from mrfseg.resources import in_parallel

_BATCH_HINT = "to segment its files one by one, name them (FOLDER/*)"


def inspect(path: Path, form: formats.Format, request: formats.Request) -> Stored:
    if linked := _linked_planes(path, request):
        return linked
    files = _in_order(path)
    slices = [_slice(file, request) for file in files]
    first, palettes = slices[0], [each.stored.palette for each in slices]
    palette = max(palettes, key=lambda rows: 0 if rows is None else len(rows))
    if request.painted and palette is not None and not all(_begins(palette, p) for p in palettes):
        # An index means another colour in each slice, so only the colours can be compared.
        return inspect(path, form, request._replace(painted=False))
    dtype = first.stored.dtype.newbyteorder("=")
    for other in slices:
        if other.geometry.shape != first.geometry.shape or other.channels != first.channels:
            raise InputError(
                f"{other.path.name} has shape {other.stored.shape} and {first.path.name} has "
                f"{first.stored.shape}, so they are not slices of one volume; {_BATCH_HINT}"
            )
        if other.stored.dtype.newbyteorder("=") != dtype:
            raise InputError(f"its slices mix the types {dtype} and {other.stored.dtype}")
    shape = (len(slices), *first.geometry.shape, first.channels)

    def decode(part: Part) -> Pixels:
        depths, *spans, channels = part.window or [slice(None)] * 4
        wanted, window = slices[depths], tuple(spans)

        def read(each: Header) -> Pixels:
            direct = part.window and each.stored.by_window and not each.stored.alpha
            (values, valid), at = (each.decode(window), ()) if direct else (each.decode(), window)
            return Pixels(
                values[at][..., channels], None if valid is None else np.asarray(valid[at].all(-1))
            )

        top = read(wanted[0])
        volume = np.empty((len(wanted), *top.data.shape), top.data.dtype)

        def fill(depth: int) -> np.ndarray | None:
            volume[depth], mask = read(wanted[depth]) if depth else top
            return mask

        masks = in_parallel(fill, range(len(wanted)))
        if all(mask is None for mask in masks):
            return Pixels(volume)
        whole = np.ones(volume.shape[1:3], bool)
        return Pixels(volume, np.stack([whole if m is None else m for m in masks])[..., None])

    # A single slice's own depth is a default, not the distance to the next one.
    steps = {axis: step for axis, step in first.geometry.steps.items() if axis != "Z" or step != 1}
    return replace(
        first.stored,
        shape=shape,
        dtype=dtype,
        axes=f"Z{first.geometry.axes}C",
        decode=decode,
        by_band=False,
        by_window=True,
        piece=(1, *shape[1:]),
        alpha=False,
        palette=palette,
        time_axis=None,
        geometry=replace(first.geometry, steps=steps),
        companions=tuple(files),
    )


def _begins(palette: np.ndarray, start: np.ndarray | None) -> bool:
    return start is not None and np.array_equal(palette[: len(start)], start)


def _linked_planes(folder: Path, request: formats.Request) -> Stored | None:
    """Return the image that the folder's OME-TIFFs make up, if they or a companion link them."""
    tiff, present = formats.FORMATS["TIFF"], formats.files_in(folder)
    files = [file for file in present if file.suffix == ".ome"]
    files += [file for file in present if formats.by_suffix(file) == tiff]
    if len(files) < 2:
        return None
    with naming(files[0]):
        if not tiff.load().names_all(files):
            return None
        stored = formats.inspect(files[0], request)
    return replace(stored, companions=tuple(files))


def _slice(file: Path, request: formats.Request) -> Header:
    with naming(file):
        header = resolve_axes(file, formats.inspect(file, request))
    if len(header.geometry.shape) != 2:
        raise InputError(f"{file.name} is a volume, not a slice; {_BATCH_HINT}")
    if header.geometry.earth:
        raise InputError(
            f"{file.name} is a map, not a slice; {_BATCH_HINT}, and add --stack if they are bands"
        )
    return header


def _in_order(folder: Path) -> list[Path]:
    families = defaultdict(list)
    for file in formats.files_in(folder):
        if formats.by_suffix(file):
            families[re.sub(r"\d+", "#", file.stem.lower()) + file.suffix.lower()].append(file)
    if not families:
        raise InputError("the folder holds no images")
    runs = [name for name, files in families.items() if len(files) > 1]
    if len(runs) > 1 or (not runs and len(families) > 1):
        listed = ", ".join((runs or list(families))[:4])
        raise InputError(f"its files are not one numbered run of slices ({listed}); {_BATCH_HINT}")
    files = families.pop(runs[0] if runs else next(iter(families)))
    if families:
        strays = ", ".join(each[0].name for each in families.values())
        message = f"{folder}: left out, as not numbered like the slices: {strays}"
        warn(message)
    numbers = {file: [int(n) for n in re.findall(r"\d+", file.stem)] for file in files}
    files.sort(key=numbers.__getitem__)
    if len(files) == 1:
        return files
    columns = zip(*(numbers[file] for file in files), strict=True)
    counter = next((column for column in columns if len(set(column)) == len(files)), None)
    if counter is None:
        raise InputError(
            f"no one number in its names counts the slices ({files[0].name} to {files[-1].name}); "
            "give each channel or time point its own folder"
        )
    gaps = [after - before for before, after in pairwise(counter)]
    if max(gaps) != min(gaps):
        at = gaps.index(max(gaps))
        raise InputError(f"slices are missing between {files[at].name} and {files[at + 1].name}")
    return files
