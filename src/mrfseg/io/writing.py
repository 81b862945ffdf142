"""From an array to a file that lies on its input."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mrfseg.errors import InputError, warn
from mrfseg.io import formats
from mrfseg.io.atomic import check_target, identities, staging
from mrfseg.io.colours import colours_among
from mrfseg.io.geometry import Geometry
from mrfseg.io.labelled import from_xarray, is_xarray, values_on
from mrfseg.io.patterns import expanded, is_pattern
from mrfseg.io.reading import Location
from mrfseg.io.scan import Scan
from mrfseg.io.spooling import narrowed, spooled
from mrfseg.io.windows import Lazy


def write(
    path: Location,
    array: np.ndarray,
    like: Scan | None = None,
    *,
    class_names: Mapping[int, str] | None = None,
    class_colours: Mapping[int, str] | None = None,
    band_names: Sequence[str] | None = None,
    film: bool = False,
) -> None:
    """Write an array whole or not at all, so that it lies on the image that it came from.

    Parameters
    ----------
    path
        Its suffix names the format. A file there is replaced, unless `like` was read from it.
        With a placeholder (`{}`, `%02d`, `{index}` or `{name}`), each channel gets its own file.
    array
        Of the shape of `like`'s grid, with any channels last, or of the shape of `like.data`.
        Integers without channels are labels, which get a colour table and the smallest type that
        holds them. Floats are written as float32.
    like
        The `Scan` or xarray whose geometry the file gets. An xarray to write brings its own.
    class_names, class_colours
        The name and the "#rrggbb" of any labels.
    band_names
        The name of each channel.
    film
        The first axis is time, and `like` is one of the frames.

    Examples
    --------
    >>> write("labels.nii.gz", result.labels, like=scan)  # doctest: +SKIP
    >>> write("tissue_{}.nii.gz", result.probabilities, like=scan)  # doctest: +SKIP
    """
    path = Path(path)
    if is_xarray(array):
        like, array = from_xarray(array) if like is None else like, values_on(array, like, np.nan)
    like = from_xarray(like) if is_xarray(like) else like
    _check(path, like)
    names = class_names or {}, class_colours or {}, band_names or ()
    formats.for_output(path, like.geometry if like else Geometry(), film=film)  # Before any work.
    with spooled(array, path) as values, staging() as stage:
        form, result = _prepared(path, values, like, film, *names)
        split = is_pattern(path) and "C" in result.axes
        for target, each in (_by_channel(path, result) if split else {path: result}).items():
            _check(target, like)
            with _draft(stage(target)) as draft:
                form.load().write(draft, each)


def write_series(
    path: Location,
    series: Sequence[tuple[np.ndarray, Scan]],
    *,
    class_names: Mapping[int, str] | None = None,
    class_colours: Mapping[int, str] | None = None,
    band_names: Sequence[str] | None = None,
    film: bool = False,
) -> None:
    """Write one OME-TIFF with a series for each pair of `array` and `like`. See `write`."""
    path = Path(path)
    if not formats.holds_series(path):
        raise InputError(f"{path}: only .ome.tif holds several series")
    names = class_names or {}, class_colours or {}, band_names or ()
    for _, like in series:
        _check(path, like)
    results = [_prepared(path, array, like, film, *names)[1] for array, like in series]
    with staging() as stage, _draft(stage(path)) as draft:
        formats.FORMATS["TIFF"].load().write(draft, *results)


def _check(path: Path, like: Scan | None) -> None:
    check_target(path, identities(like.sources if like and path.exists() else ()))


def _prepared(
    path: Path,
    array: np.ndarray,
    like: Scan | None,
    film: bool,
    class_names: Mapping[int, str],
    class_colours: Mapping[int, str],
    band_names: Sequence[str],
) -> tuple[formats.Format, formats.Output]:
    """Choose the format, and give the array the type and axes that it is to have there."""
    array = array if isinstance(array, Lazy) else np.asarray(array)
    array, geometry = _on_grid(path, array, like, film)
    planes = array.ndim > len(geometry.shape) + film
    form = formats.for_output(path, geometry, floats=array.dtype.kind == "f", film=film)
    if planes and form.labels_of:
        raise InputError(f"{path}: {form.name} holds labels only; use .tif for channels")
    if lost := [kind for kind in geometry.located_by if kind not in form.holds]:
        better = ".tif" if geometry.affine is None else ".nii.gz or .nrrd"
        message = f"{path.name}: {form.name} cannot hold the input's {lost[0]}; {better} can"
        warn(message)
    geometry = geometry.named_like(form.axis_order)
    names = {int(code): _valid(name) for code, name in class_names.items()}
    if len(colours := colours_among(class_colours)) < len(class_colours):
        raise InputError(f'class_colours must each be like "#00a000", not {class_colours}')
    return form, formats.Output(
        array if isinstance(array, Lazy) and form.streams else narrowed(path, np.asarray(array)),
        "T" * film + geometry.axes + "C" * planes,
        geometry,
        names,
        tuple(map(_valid, band_names)),
        colours_among(names) | colours,
    )


def _by_channel(pattern: Path, result: formats.Output) -> dict[Path, formats.Output]:
    array: Any = result.array
    names = result.band_names or [str(band + 1) for band in range(array.shape[-1])]

    def plane(band: int) -> Any:
        if not isinstance(array, Lazy):
            return array[..., band]
        one = slice(band, band + 1)
        return Lazy(array.shape[:-1], array.dtype, lambda at: array[(*at, one)][..., 0])

    return {
        path: result._replace(array=plane(band), axes=result.axes[:-1], band_names=())
        for band, path in zip(range(array.shape[-1]), expanded(pattern, names), strict=True)
    }


@contextmanager
def _draft(path: Path) -> Iterator[Path]:
    """Give the name under which a library is to write this staged file, and word its errors."""
    # Libraries choose by the suffix, and some do not know it in capitals.
    lowered = path.with_name(formats.stem(path) + formats.suffix(path))
    try:
        yield lowered
        for file in list(lowered.parent.iterdir()) if lowered.name != path.name else ():
            file.rename(file.with_name(path.name + file.name[len(lowered.name) :]))
    except (OSError, RuntimeError, UnicodeEncodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise OSError(f"{path.name}: could not be written ({cause})") from error


def _valid(name: object) -> str:
    """Replace what XML and C libraries cannot hold: control codes and undecoded bytes."""
    return re.sub(r"[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "?", str(name))


def _on_grid(
    path: Path, array: np.ndarray, like: Scan | None, film: bool
) -> tuple[np.ndarray, Geometry]:
    shape = array.shape[film:]
    if like and like.geometry.shape:
        grid = like.geometry.shape
        if grid in (shape, shape[:-1]):
            return array, like.geometry
        if shape == like.data.shape and like.channel_axis is not None:
            axis = film + like.channel_axis % len(shape)
            order = sorted(range(array.ndim), key=lambda each: each == axis)
            return array.transpose(order), like.geometry
        raise InputError(f"{path}: an array of shape {shape} does not lie on the grid {grid}")
    if len(shape) not in (2, 3, 4) or not array.size:
        raise InputError(f"{path}: an array of shape {shape} is not an image")
    colour = shape[2:] == (3,) and array.dtype == np.uint8
    grid = shape[: 2 if colour else 3]
    return array, Geometry(grid, "ZYX"[-len(grid) :], bare=True)
