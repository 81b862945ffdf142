"""An image at three stages: as its file stores it, as it will be read, and in memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import prod
from pathlib import Path

import numpy as np

from mrfseg.errors import InputError, MissingExtraError, TooLargeError
from mrfseg.io.colours import Pixels, without_alpha
from mrfseg.io.geometry import Geometry
from mrfseg.resources import check_memory

_COPIES_WHILE_DECODING = 3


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
            return self.data[..., None]
        return np.moveaxis(self.data, self.channel_axis, -1)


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

    def check_size(self) -> None:
        shape = self.stored.shape
        if self.bands and self.stored.decode_bands:
            shape = (len(self.bands), *self.geometry.shape)
        check_memory(
            _COPIES_WHILE_DECODING * prod(shape) * self.stored.dtype.itemsize,
            f"{self.path}: too large: its header claims {' x '.join(map(str, shape))} values, "
            "and reading them",
        )

    def read(self) -> Scan:
        self.check_size()
        with naming(self.path):
            data, valid = self._decode()
        axis = self.axes.index("C") if "C" in self.axes else None
        names = self.band_names
        if axis is not None:
            names = names and names[: data.shape[axis]]
            valid = None if valid is None else valid.squeeze(axis)
            if data.shape[axis] == 1:
                data, axis = data.squeeze(axis), None
        mask = None
        if valid is not None and not valid.all():
            mask = np.broadcast_to(valid, self.geometry.shape).copy()
        return Scan(data, axis, mask, names, self.geometry, self.stored.class_names, self.sources)

    def _decode(self) -> Pixels:
        stored, bands = self.stored, self.bands
        if bands and stored.decode_bands:
            (data, valid), bands = stored.decode_bands(bands), None
        else:
            data, valid = stored.decode()
        data = data[self.index].astype(data.dtype.newbyteorder("="), copy=False)
        valid = None if valid is None else valid[self.index]
        if "C" not in self.axes:
            return Pixels(data, valid)
        axis = self.axes.index("C")
        if stored.alpha:
            data, valid = without_alpha(data, axis)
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
