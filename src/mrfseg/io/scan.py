"""An image at three stages: as its file stores it, as it will be read, and in memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mrfseg.errors import InputError, MissingExtraError, TooLargeError
from mrfseg.io.colours import Pixels, is_alpha, without_alpha
from mrfseg.io.geometry import Geometry
from mrfseg.io.windows import Lazy, Window, extent
from mrfseg.resources import check_memory

COPIES_WHILE_DECODING = 3
_ALPHA_PROBES = 16


@dataclass(frozen=True, eq=False)
class Scan:
    """A 2-D or 3-D image, with its axes in the order of its format's own library."""

    data: np.ndarray
    channel_axis: int | None = None
    mask: np.ndarray | None = None
    """True where a pixel holds data, without the channel axis; None if all of them do."""
    band_names: tuple[str, ...] | None = None
    geometry: Geometry = field(default_factory=Geometry)
    class_names: dict[int, str] = field(default_factory=dict)
    """For a file of labels, the names that it gives to its codes."""
    sources: tuple[Path, ...] = ()
    """The path that was read, then any other files behind it."""

    @property
    def spacing(self) -> tuple[float, ...] | None:
        """Pixel size along each spatial axis, in `unit`."""
        return self.geometry.spacing

    @property
    def unit(self) -> str | None:
        return self.geometry.unit

    @property
    def channels_last(self) -> np.ndarray:
        """A view of shape `(*grid, C)`, where C is 1 for a grey image."""
        if self.channel_axis is None:
            return self.data.reshape((*self.data.shape, 1))
        return np.moveaxis(self.data, self.channel_axis, -1)


def is_lazy(scan: Scan | None) -> bool:
    return scan is not None and isinstance(scan.data, Lazy)


class Part(NamedTuple):
    """Some of a stored array."""

    window: Window
    bands: list[int] | None = None
    """For formats that have `decode_bands`."""
    alpha: bool | None = None
    """Whether a band that is flagged as transparency really is that."""


@dataclass(frozen=True, eq=False)
class Stored:
    """What a format finds in a header, and how to decode the rest. It holds no open file."""

    shape: tuple[int, ...]
    dtype: np.dtype
    axes: str
    """A letter for each axis: X, Y, Z, C for channels, T for time, Q where the file is silent."""
    decode: Callable[[], Pixels]
    geometry: Geometry = field(default_factory=Geometry)
    band_names: tuple[str, ...] | None = None
    decode_bands: Callable[[list[int]], Pixels] | None = None
    """From formats that can decode some bands and leave the others."""
    palette: np.ndarray | None = None
    """RGBA rows, when the pixels are indices into them."""
    class_names: dict[int, str] = field(default_factory=dict)
    lossy: bool = False
    alpha: bool = False
    """The last channel is flagged as transparency."""
    companions: tuple[Path, ...] = ()
    """Other files that hold part of the image."""
    decode_part: Callable[[Part], Pixels] | None = None
    """From formats that can be read by window. It can be pickled, for other machines."""
    piece: tuple[int, ...] = ()
    """The blocks that `decode_part` must decode whole."""


@dataclass(frozen=True, eq=False)
class Header:
    """A file that has been inspected and its axes settled, with no pixel decoded yet."""

    path: Path
    stored: Stored
    index: tuple[int | slice, ...]
    """Takes the chosen time point from the stored array, and drops its axes of length 1."""
    axes: str
    """Of what `index` leaves."""
    bands: list[int] | None
    band_names: tuple[str, ...] | None
    geometry: Geometry
    label_suffix: str
    """The format that suits results of this image."""

    @property
    def sources(self) -> tuple[Path, ...]:
        return (self.path, *self.stored.companions)

    @property
    def channels(self) -> int:
        """At most this many: a TIFF's alpha band counts until its pixels show it to be one."""
        if self.bands:
            return len(self.bands)
        return self.stored.shape[self.stored.axes.index("C")] if "C" in self.axes else 1

    @property
    def piece(self) -> tuple[int, ...]:
        """On the grid."""
        lengths = dict(zip(self.stored.axes, self.stored.piece, strict=False))
        return tuple(lengths.get(axis, 1) for axis in self.geometry.axes)

    def check_size(self, by_window: bool = False) -> None:
        shape, how = self.stored.shape, ""
        if by_window and self.stored.decode_part:
            shape, how = self.stored.piece or (1,), " in one compressed block"
        elif self.bands and self.stored.decode_bands:
            shape = (len(self.bands), *self.geometry.shape)
        check_memory(
            COPIES_WHILE_DECODING * prod(shape) * self.stored.dtype.itemsize,
            f"{self.path}: too large: its header claims {' x '.join(map(str, shape))} values{how}, "
            "and reading them",
        )

    def lazy(self) -> Scan:
        """With a `Lazy` for its data, channels last. Formats that allow no windows are read now."""
        self.check_size(by_window=True)
        grid, alpha = self.geometry.shape, self._has_alpha()
        whole = None if self.stored.decode_part else self.read()

        def values(window: Window) -> np.ndarray:
            scan, at = (whole, window[:-1]) if whole else (self.read(window[:-1], alpha), ())
            data = scan.channels_last[at][..., window[-1]]
            if scan.mask is None:
                return data
            return np.ma.masked_array(data, np.broadcast_to(~scan.mask[at][..., None], data.shape))

        first = whole or self.read((slice(0, 1),) * len(grid), alpha)
        count = first.channels_last.shape[-1]
        piece = (1, *grid[1:]) if whole else self.piece
        data: Any = Lazy((*grid, count), first.data.dtype, values, (*piece, count))
        return replace(first, data=data, channel_axis=len(grid), mask=None)

    def _has_alpha(self) -> bool:
        if not (self.stored.alpha and self.stored.decode_part and "C" in self.axes):
            return False
        *outer, width = self.geometry.shape
        rows = np.linspace(0, np.subtract(outer, 1), _ALPHA_PROBES + 2, dtype=int)[1:-1].tolist()
        windows = [(*(slice(at, at + 1) for at in row), slice(0, width)) for row in rows]
        lines = (replace(self, bands=None).read(window, False) for window in windows)
        return is_alpha(np.array([line.channels_last[..., -1] for line in lines]))

    def read(self, window: Window = (), alpha: bool | None = None) -> Scan:
        """A window's values come with the geometry of the whole."""
        if not window:
            self.check_size()
        with naming(self.path):
            data, valid = self._decode(window, alpha)
        axis = self.axes.index("C") if "C" in self.axes else None
        names = self.band_names
        if axis is not None:
            names = names and names[: data.shape[axis]]
            valid = None if valid is None else valid.squeeze(axis)
            if data.shape[axis] == 1:
                data, axis = data.squeeze(axis), None
        mask = None
        if valid is not None and not valid.all():
            mask = np.broadcast_to(valid, extent(window) or self.geometry.shape).copy()
        return Scan(data, axis, mask, names, self.geometry, self.stored.class_names, self.sources)

    def _decode(self, window: Window, alpha: bool | None) -> Pixels:
        stored, bands, index = self.stored, self.bands, self.index
        if window and stored.decode_part:
            spans = dict(zip(self.geometry.axes, window, strict=True))
            wanted = tuple(
                spans.get(axis, slice(0, length)) if isinstance(at, slice) else slice(at, at + 1)
                for axis, length, at in zip(stored.axes, stored.shape, index, strict=True)
            )
            index = tuple(at if isinstance(at, slice) else 0 for at in index)
            picked, bands = (bands, None) if stored.decode_bands else (None, bands)
            data, valid = stored.decode_part(Part(wanted, picked, alpha))
        elif bands and stored.decode_bands:
            (data, valid), bands = stored.decode_bands(bands), None
        else:
            data, valid = stored.decode()
        data = data[index].astype(data.dtype.newbyteorder("="), copy=False)
        valid = None if valid is None else valid[index]
        if "C" not in self.axes:
            return Pixels(data, valid)
        axis = self.axes.index("C")
        if stored.alpha and not stored.decode_bands:
            data, valid = without_alpha(data, axis, alpha)
        if bands and max(bands) >= data.shape[axis]:
            raise InputError(f"band {max(bands) + 1} is transparency, not data")
        if valid is not None and valid.shape[axis] > 1:
            valid = np.asarray(valid.all(axis, keepdims=True))
        return Pixels(data.take(bands, axis) if bands else data, valid)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turn whatever a format's library raises into one line that names the file and the cause."""
    try:
        yield
    except (InputError, MissingExtraError) as error:
        if str(error).startswith(str(path)):
            raise
        raise type(error)(f"{path}: {error}") from error
    except MemoryError as error:
        raise TooLargeError(f"{path}: too large to read into the memory available") from error
    except (FileNotFoundError, PermissionError) as error:
        other = f" ({error.filename})" if error.filename not in (None, str(path)) else ""
        raise InputError(f"{path}: {(error.strerror or str(error)).lower()}{other}") from error
    except Exception as error:
        lines = str(error.__cause__ or error).strip().splitlines() or [type(error).__name__]
        detail = " ".join(line.strip() for line in lines)[:300]
        raise InputError(f"{path}: the file is truncated or damaged ({detail})") from error
