"""An image before it is decoded, with its axes settled, and its way from there to a `Scan`."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from mrfseg.errors import InputError, warn
from mrfseg.io.colours import Pixels, is_alpha, without_alpha
from mrfseg.io.geometry import Geometry, arrange
from mrfseg.io.scan import Scan, naming
from mrfseg.io.stored import Part, Stored
from mrfseg.io.windows import Lazy, Window, slabs
from mrfseg.resources import check_memory
from mrfseg.wording import sides

COPIES_WHILE_DECODING = 3
_PROBES = 16


@dataclass(frozen=True, eq=False)
class Header:
    """A file that has been inspected and its axes settled, with no pixel decoded yet."""

    path: Path
    stored: Stored
    index: tuple[int | slice, ...]
    """Takes the chosen time point from the stored array, and drops its axes of length 1."""
    axes: str
    """A letter for each axis that `index` leaves."""
    bands: list[int] | None
    band_names: tuple[str, ...] | None
    geometry: Geometry
    frames: int = 1
    """The length of the axis from which a time point was taken."""
    other_frame: Callable[[int], "Header"] | None = None
    keeps_empty_bands: bool = False
    """Bands that are wholly no-data are read as zeros, and are not left out."""

    def at_time(self, time: int) -> "Header":
        """Return another time point of the same image, without a second look at the file."""
        assert self.other_frame, "only io.inspect gives the headers of films"
        return self.other_frame(time)

    @property
    def series_count(self) -> int:
        return self.stored.series_count

    @property
    def sources(self) -> tuple[Path, ...]:
        return (self.path, *self.stored.companions)

    @property
    def channels(self) -> int:
        """How many there are, counting a band that may turn out to be transparency."""
        if self.bands:
            return len(self.bands)
        return self.stored.shape[self.stored.axes.index("C")] if "C" in self.axes else 1

    @property
    def piece(self) -> tuple[int, ...]:
        """The shape, on the grid, of the blocks that can only be decoded whole."""
        lengths = dict(zip(self.stored.axes, self.stored.piece, strict=False))
        return tuple(lengths.get(axis, 1) for axis in self.geometry.axes)

    def check_size(self, by_window: bool = False) -> None:
        """Refuse the image if it, or with `by_window` one block of it, would not fit in memory."""
        shape, how = self.stored.shape, ""
        if by_window and self.stored.by_window:
            shape, how = self.stored.piece or (1,), " in one compressed block"
        elif self.bands and self.stored.by_band:
            shape = (len(self.bands), *self.geometry.shape)
        elif self.stored.by_window or self.stored.time_axis is not None:
            shape = tuple(n for n, at in zip(shape, self.index, strict=True) if at == slice(None))
        check_memory(
            COPIES_WHILE_DECODING * prod(shape) * self.stored.dtype.itemsize,
            f"{self.path}: too large: its header claims {sides(shape)} values{how}, "
            "and reading them",
        )

    def read(self, window: Window = ()) -> Scan:
        """Decode the image, or a window of it, which comes with the geometry of the whole."""
        if window:
            return self._scan(self.decode(window), self._empty_bands)
        self.check_size()
        pixels = self.decode()
        return self._scan(pixels, self._find_empty([pixels]))

    def lazy(self) -> Scan:
        """Give a scan whose data is `Lazy`, channels last. Formats without windows are read now."""
        self.check_size(by_window=True)
        grid = self.geometry.shape
        whole = None if self.stored.by_window else self.read()

        def values(window: Window) -> np.ndarray:
            scan, at = (whole, window[:-1]) if whole else (self.read(window[:-1]), ())
            data = scan.channels_last[at][..., window[-1]]
            if scan.mask is None:
                return data
            return np.ma.masked_array(data, np.broadcast_to(~scan.mask[at][..., None], data.shape))

        first = whole or self.read((slice(0, 1),) * len(grid))
        count = first.channels_last.shape[-1]
        piece = (1, *grid[1:]) if whole else self.piece
        data: Any = Lazy((*grid, count), first.data.dtype, values, (*piece, count))
        return replace(first, data=data, channel_axis=len(grid), mask=None)

    def decode(self, window: Window = ()) -> Pixels:
        """Decode all the chosen bands, empty ones too, with an axis of channels last."""
        with naming(self.path):
            return self._decode(window, self.has_alpha if window else None)

    @cached_property
    def has_alpha(self) -> bool:
        """Whether the last band is transparency. A few rows tell, once for all windows."""
        if not (self.stored.alpha and "C" in self.axes):
            return False
        every_band = replace(self, bands=None)
        with naming(self.path):
            rows = np.array([every_band._decode(window, False).data for window in self._probes()])
            # The rows can miss a narrow swath, which is then sought.
            rest = (every_band._decode(window, False).data for window in self._slabs())
            shown = next((part for part in chain([rows], rest) if part[..., -1].any()), rows)
        return is_alpha(shown)

    def _probes(self) -> Iterator[Window]:
        if not self.stored.by_window:
            yield ()
            return
        *outer, width = self.geometry.shape
        for row in np.linspace(0, np.subtract(outer, 1), _PROBES + 2, dtype=int)[1:-1].tolist():
            yield (*(slice(at, at + 1) for at in row), slice(0, width))

    def _slabs(self) -> Iterable[Window]:
        pixel = np.dtype((np.void, self.channels * self.stored.dtype.itemsize))
        grid = Lazy(self.geometry.shape, pixel, np.asarray, self.piece)
        return slabs(grid) if self.stored.by_window else ()

    @cached_property
    def _empty_bands(self) -> tuple[int, ...]:
        """Those of the whole image. All of it is read only if a band is empty in a few rows."""
        return self._find_empty(map(self.decode, chain(self._probes(), self._slabs())))

    def _find_empty(self, parts: Iterable[Pixels]) -> tuple[int, ...]:
        """Return the bands that hold no data in any of these parts, if some others do."""
        empty = list(range(self.channels))
        for data, valid in parts if len(empty) > 1 else ():
            bands, known = np.broadcast_arrays(data, True if valid is None else valid)
            count = data.shape[-1]
            empty = [n for n in empty if n < count and _is_empty(bands[..., n], known[..., n])]
            if not empty:
                break
        if len(empty) in (0, self.channels) or len(empty) == self.channels - self.has_alpha:
            return ()
        if not self.keeps_empty_bands:
            listed = ", ".join(self._names()[band] for band in empty)
            message = f"{self.path}: left out, as wholly no-data: {listed}"
            warn(message)
        return tuple(empty)

    def _names(self) -> tuple[str, ...]:
        return self.band_names or tuple(f"band {n + 1}" for n in self.bands or range(self.channels))

    def _scan(self, pixels: Pixels, empty: tuple[int, ...]) -> Scan:
        data, valid = pixels
        names = self.band_names and self.band_names[: data.shape[-1]]
        kept = [band for band in range(data.shape[-1]) if band not in empty]
        if empty and valid is not None and valid.shape[-1] > 1:
            valid = valid[..., kept]
        if empty and self.keeps_empty_bands:
            data, empty = data.copy(), ()
            data[..., np.setdiff1d(range(data.shape[-1]), kept)] = 0
        elif empty:
            # The rest get names, so that a model fitted to them is never laid on other bands.
            data, names = data[..., kept], tuple(self._names()[band] for band in kept)
        mask = None
        if valid is not None and not valid.all():
            mask = np.broadcast_to(valid.all(-1), data.shape[:-1]).copy()
        axis = self.axes.index("C") if data.shape[-1] > 1 else None
        data = data[..., 0] if axis is None else np.moveaxis(data, -1, axis)
        classes = self.stored.class_names
        return Scan(
            data, axis, mask, names, self.geometry, classes, self.sources, empty_bands=empty
        )

    def _part(self, window: Window, alpha: bool | None) -> tuple[Part, tuple[int | slice, ...]]:
        """Return what to ask of the format, and the index that then leaves our axes."""
        stored, index = self.stored, self.index
        part = Part(bands=self.bands if stored.by_band else None, alpha=stored.alpha and alpha)
        if window or (stored.by_window and self.frames > 1):
            spans = dict(zip(self.geometry.axes, window, strict=False))
            window = tuple(
                spans.get(axis, slice(0, length)) if isinstance(at, slice) else slice(at, at + 1)
                for axis, length, at in zip(stored.axes, stored.shape, index, strict=True)
            )
            index = tuple(at if isinstance(at, slice) else 0 for at in index)
            return part._replace(window=window), index
        if (axis := stored.time_axis) is not None and isinstance(frame := index[axis], int):
            return part._replace(frame=frame), (*index[:axis], 0, *index[axis + 1 :])
        return part, index

    def _decode(self, window: Window, alpha: bool | None) -> Pixels:
        stored = self.stored
        part, index = self._part(window, alpha)
        data, valid = stored.decode(part)
        data = self._channels_last(data[index].astype(data.dtype.newbyteorder("="), copy=False))
        valid = None if valid is None else self._channels_last(valid[index])
        if "C" not in self.axes or stored.by_band:
            return Pixels(data, valid)
        if stored.alpha:
            data, valid = without_alpha(data, -1, alpha)
        if not self.bands:
            return Pixels(data, valid)
        if max(self.bands) >= data.shape[-1]:
            raise InputError(f"band {max(self.bands) + 1} is transparency, not data")
        if valid is not None and valid.shape[-1] > 1:
            valid = valid[..., self.bands]
        return Pixels(data[..., self.bands], valid)

    def _channels_last(self, array: np.ndarray) -> np.ndarray:
        return arrange(array, self.axes, self.geometry.axes + "C")


def _is_empty(band: np.ndarray, valid: np.ndarray) -> bool:
    if valid.flat[0] and not np.isnan(band.flat[0]):
        return False
    return not valid.any() or (band.dtype.kind == "f" and bool(np.isnan(band).all()))
