"""An image in memory, and the one-line errors of files that do not become one."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mrfseg.errors import InputError, MissingExtraError, TooLargeError
from mrfseg.io.geometry import Geometry
from mrfseg.io.windows import Lazy

_NOT_THE_CONTENT = (
    *(errno.ENOENT, errno.EACCES, errno.EPERM, errno.ELOOP, errno.ENOTDIR, errno.ENAMETOOLONG),
    *(errno.EMFILE, errno.EIO),
)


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
    class_colours: dict[int, str] = field(default_factory=dict)
    """For a file of labels, the "#rrggbb" in which its codes were painted."""
    empty_bands: tuple[int, ...] = ()
    """The bands that held no data at all and were left out, counted from 0."""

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
    except UnicodeEncodeError as error:
        raise InputError(f"{path}: this format needs a name in UTF-8; rename the file") from error
    except NotImplementedError as error:
        raise InputError(f"{path}: this form of its format cannot be read ({error})") from error
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _NOT_THE_CONTENT:
            other = f" ({error.filename})" if error.filename not in (None, str(path)) else ""
            raise InputError(f"{path}: {os.strerror(error.errno).lower()}{other}") from error
        lines = str(error.__cause__ or error).strip().splitlines() or [type(error).__name__]
        detail = " ".join(line.strip() for line in lines)[:300]
        raise InputError(f"{path}: the file is truncated or damaged ({detail})") from error
