"""An image before it is decoded: as its file stores it, and as it will be read."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mrfseg.errors import InputError
from mrfseg.io.colours import Pixels, is_alpha, without_alpha
from mrfseg.io.geometry import Geometry
from mrfseg.io.scan import Scan, naming
from mrfseg.io.windows import Lazy, Window, extent
from mrfseg.resources import check_memory

COPIES_WHILE_DECODING = 3
_ALPHA_PROBES = 16


class Part(NamedTuple):
    """Some of a stored array; by default, all of it."""

    window: Window = ()
    """Only for formats that decode `by_window`."""
    bands: list[int] | None = None
    """Only for formats that decode `by_band`."""
    alpha: bool | None = None
    """Whether a band that is flagged as transparency really is that. None: let its pixels tell."""


@dataclass(frozen=True, eq=False)
class Stored:
    """What a format finds in a header, and how to decode the rest. It holds no open file."""

    shape: tuple[int, ...]
    dtype: np.dtype
    axes: str
    """A letter for each axis: X, Y, Z, C for channels, T for time, Q where the file is silent."""
    decode: Callable[[Part], Pixels]
    geometry: Geometry = field(default_factory=Geometry)
    band_names: tuple[str, ...] | None = None
    class_names: dict[int, str] = field(default_factory=dict)
    palette: np.ndarray | None = None
    """RGBA rows, when the pixels are indices into them."""
    lossy: bool = False
    alpha: bool = False
    """The last channel is flagged as transparency."""
    companions: tuple[Path, ...] = ()
    """Other files that hold part of the image."""
    by_window: bool = False
    """`decode` takes windows, and can be pickled for other machines."""
    piece: tuple[int, ...] = ()
    """The blocks that it must then decode whole."""
    by_band: bool = False
    """`decode` takes bands, and sees to transparency itself."""
    label_suffix: str = ".tif"
    """The format that suits results of this image."""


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
        if by_window and self.stored.by_window:
            shape, how = self.stored.piece or (1,), " in one compressed block"
        elif self.bands and self.stored.by_band:
            shape = (len(self.bands), *self.geometry.shape)
        check_memory(
            COPIES_WHILE_DECODING * prod(shape) * self.stored.dtype.itemsize,
            f"{self.path}: too large: its header claims {' x '.join(map(str, shape))} values{how}, "
            "and reading them",
        )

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

    def lazy(self) -> Scan:
        """With a `Lazy` for its data, channels last. Formats that allow no windows are read now."""
        self.check_size(by_window=True)
        grid, alpha = self.geometry.shape, self._has_alpha()
        whole = None if self.stored.by_window else self.read()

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
        """Judged from a few rows, once for all windows."""
        if not (self.stored.alpha and self.stored.by_window and "C" in self.axes):
            return False
        *outer, width = self.geometry.shape
        rows = np.linspace(0, np.subtract(outer, 1), _ALPHA_PROBES + 2, dtype=int)[1:-1].tolist()
        windows = [(*(slice(at, at + 1) for at in row), slice(0, width)) for row in rows]
        lines = (replace(self, bands=None).read(window, False) for window in windows)
        return is_alpha(np.array([line.channels_last[..., -1] for line in lines]))

    def _decode(self, window: Window, alpha: bool | None) -> Pixels:
        stored, index = self.stored, self.index
        if window:
            spans = dict(zip(self.geometry.axes, window, strict=True))
            window = tuple(
                spans.get(axis, slice(0, length)) if isinstance(at, slice) else slice(at, at + 1)
                for axis, length, at in zip(stored.axes, stored.shape, index, strict=True)
            )
            index = tuple(at if isinstance(at, slice) else 0 for at in index)
        data, valid = stored.decode(Part(window, self.bands if stored.by_band else None, alpha))
        data = data[index].astype(data.dtype.newbyteorder("="), copy=False)
        valid = None if valid is None else valid[index]
        if "C" not in self.axes or stored.by_band:
            return Pixels(data, valid)
        axis = self.axes.index("C")
        if stored.alpha:
            data, valid = without_alpha(data, axis, alpha)
        if self.bands and max(self.bands) >= data.shape[axis]:
            raise InputError(f"band {max(self.bands) + 1} is transparency, not data")
        if valid is not None and valid.shape[axis] > 1:
            valid = np.asarray(valid.all(axis, keepdims=True))
        return Pixels(data.take(self.bands, axis) if self.bands else data, valid)
