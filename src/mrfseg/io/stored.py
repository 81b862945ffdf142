"""An image as its file stores it: what each format finds in a header."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mrfseg.io.colours import Pixels
from mrfseg.io.geometry import Geometry
from mrfseg.io.windows import Window


class Part(NamedTuple):
    """Some of a stored array; by default, all of it."""

    window: Window = ()
    """Only for formats that decode `by_window`."""
    bands: list[int] | None = None
    """Only for formats that decode `by_band`."""
    alpha: bool | None = None
    """Whether a band that is flagged as transparency really is that. None: let its pixels tell."""
    frame: int | None = None
    """The one index to take along the `time_axis`, which stays with length 1."""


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
    """As the file has them. They count only if each band has one of its own."""
    class_names: dict[int, str] = field(default_factory=dict)
    class_colours: dict[int, str] = field(default_factory=dict)
    """The "#rrggbb" in which the file shows its codes, where that does not decide the codes."""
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
    time_axis: int | None = None
    """Where `decode` takes no windows, the axis along which it can take one frame."""
    series_count: int = 1
    """How many images the file holds, of which this is one."""
    label_suffix: str = ".tif"
    """The format that suits results of this image."""
