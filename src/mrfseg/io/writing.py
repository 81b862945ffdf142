"""From an array to a file that lies on its input."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mrfseg.errors import InputError, SegmentationWarning
from mrfseg.io import formats
from mrfseg.io.atomic import check_target, identities, staging
from mrfseg.io.colours import colours_among
from mrfseg.io.geometry import Geometry
from mrfseg.io.reading import Location
from mrfseg.io.scan import Scan
from mrfseg.io.stored import Part
from mrfseg.io.windows import Lazy, Window, slabs

_CUT_SHORT = "it does not read back whole, so the disk is probably full"


def write(
    path: Location,
    array: np.ndarray,
    like: Scan | None = None,
    *,
    class_names: Mapping[int, str] | None = None,
    class_colours: Mapping[int, str] | None = None,
    band_names: Sequence[str] | None = None,
) -> None:
    """Write whole or not at all, in the format that the suffix names, with `like`'s geometry.

    `array` has the shape of `like`'s grid, plus an optional last axis of channels, or the shape of
    `like.data`. Integers without channels are labels: they get the smallest type that holds them
    and a colour table. Floats are written as float32. A file at `path` is replaced, unless `like`
    was read from it.
    """
    path = Path(path)
    check_target(path, identities(like.sources if like and path.exists() else ()))
    array, geometry = _on_grid(path, array if isinstance(array, Lazy) else np.asarray(array), like)
    planes = array.ndim > len(geometry.shape)
    form = formats.for_output(path, geometry, floats=array.dtype.kind == "f")
    if planes and form.labels_of:
        raise InputError(f"{path}: {form.name} holds labels only; use .tif for channels")
    if lost := [kind for kind in geometry.located_by if kind not in form.holds]:
        better = ".tif" if geometry.affine is None else ".nii.gz or .nrrd"
        message = f"{path.name}: {form.name} cannot hold the input's {lost[0]}; {better} can"
        warnings.warn(message, SegmentationWarning, stacklevel=2)
    geometry = geometry.named_like(form.axis_order)
    streamed = isinstance(array, Lazy) and form.streams
    names = {int(code): _valid(name) for code, name in (class_names or {}).items()}
    if class_colours and len(colours_among(class_colours)) < len(class_colours):
        raise InputError(f'class_colours must each be like "#00a000", not {class_colours}')
    result = formats.Result(
        array if streamed else _narrowed(path, np.asarray(array)),
        geometry.axes + "C" * planes,
        geometry,
        names,
        tuple(map(_valid, band_names or ())),
        colours_among(names) | dict(class_colours or {}),
    )
    with staging() as stage:
        # Libraries choose by the suffix, and some do not know it in capitals.
        lowered = stage(path).with_name(formats.stem(path) + formats.suffix(path))
        try:
            _write_checked(lowered, form, result)
            for file in list(lowered.parent.iterdir()) if lowered.name != path.name else ():
                file.rename(file.with_name(path.name + file.name[len(lowered.name) :]))
        except (OSError, RuntimeError, UnicodeEncodeError) as error:
            cause = getattr(error, "strerror", None) or error
            raise OSError(f"{path.name}: could not be written ({cause})") from error


def _write_checked(path: Path, form: formats.Format, result: formats.Result) -> None:
    """Write a file and read it back: libraries keep quiet about writes that fall short."""
    array: Any = result.array
    nonzero: dict[str, int] = {}

    def counted(window: Window) -> np.ndarray:
        nonzero[str(window)] = int(np.count_nonzero(values := array[window]))
        return values

    module = form.load()
    # A lazy array is counted on its way out, so that it need not be made twice.
    outgoing = replace(array, read=counted) if isinstance(array, Lazy) else array
    module.write(path, result._replace(array=outgoing))
    if not (form.reads_back and hasattr(module, "inspect")):
        return
    try:
        stored = module.inspect(path, form, formats.Request(painted=True))
        back = Lazy(
            stored.shape, stored.dtype, lambda at: stored.decode(Part(at)).data, stored.piece
        )
        windows = slabs(back) if stored.by_window else [()]
        found = sum(np.count_nonzero(back.read(window)) for window in windows)
    except MemoryError:
        raise
    except Exception as error:
        raise OSError(_CUT_SHORT) from error
    # What is lost reads as zeros. A picture's alpha band is not read as values.
    written = sum(nonzero.values()) if isinstance(array, Lazy) else np.count_nonzero(array)
    if back.size >= array.size and found != written:
        raise OSError(_CUT_SHORT)


def _valid(name: object) -> str:
    """Without the stand-ins for bytes of another encoding, which libraries cannot write."""
    return str(name).encode(errors="replace").decode()


def _on_grid(path: Path, array: np.ndarray, like: Scan | None) -> tuple[np.ndarray, Geometry]:
    if like and like.geometry.shape:
        grid = like.geometry.shape
        if grid in (array.shape, array.shape[:-1]):
            return array, like.geometry
        if array.shape == like.data.shape and like.channel_axis is not None:
            return np.moveaxis(array, like.channel_axis, -1), like.geometry
        raise InputError(f"{path}: an array of shape {array.shape} does not lie on the grid {grid}")
    if array.ndim not in (2, 3, 4) or not array.size:
        raise InputError(f"{path}: an array of shape {array.shape} is not an image")
    colour = array.shape[2:] == (3,) and array.dtype == np.uint8
    grid = array.shape[: 2 if colour else 3]
    return array, Geometry(grid, "ZYX"[-len(grid) :], bare=True)


def _narrowed(path: Path, array: np.ndarray) -> np.ndarray:
    if array.dtype.kind == "f":
        return array.astype(np.float32, copy=False)
    if array.dtype.kind not in "biu":
        raise InputError(f"{path}: an array of {array.dtype} cannot be written as an image")
    if array.dtype in (bool, np.uint8):
        return array.astype(np.uint8, copy=False)
    low, high = int(array.min()) if array.dtype.kind == "i" else 0, int(array.max())
    for dtype in (np.uint8, np.uint16, np.int16, np.int32, np.uint32):
        if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
            return array.astype(dtype, copy=False)
    raise InputError(f"{path}: values from {low} to {high} do not fit in 32 bits")
