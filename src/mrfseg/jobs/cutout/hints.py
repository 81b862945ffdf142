"""The strokes and the box of `cutout`, checked."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mrfseg.checks import whole_number
from mrfseg.errors import InputError
from mrfseg.io.scan import Scan
from mrfseg.io.windows import Window, extent
from mrfseg.jobs.inputs import whole_codes

OBJECT, BACKGROUND = 1, 2
"""The codes where strokes give none."""

_BOX_FORMS = {2: ("four", "x0, y0, x1, y1"), 3: ("six", "x0, y0, z0, x1, y1, z1")}
_MOST_CODES = 64
_SLIP = 0.25  # An object's stroke may stray this far out of the box, as a share of its pixels.


class Hints(NamedTuple):
    shape: tuple[int, ...]
    places: tuple[np.ndarray, ...]
    """The indices, along each axis, of the marked pixels that hold data."""
    marks: np.ndarray
    """Their codes."""
    box: Window | None

    @property
    def drawn(self) -> list[int]:
        return np.unique(self.marks).tolist()

    def seeds(self, codes: list[int]) -> np.ndarray:
        """For each pixel, the index of its mark among `codes`, or -1."""
        seeds = np.full(self.shape, -1, np.int8)
        seeds[self.places] = np.argsort(codes)[np.searchsorted(sorted(codes), self.marks)]
        return seeds

    def drawn_outside(self, box: Window) -> int:
        """The code with the largest share of its marks outside the box, if that is no mere slip."""
        spans = zip(self.places, box, strict=True)
        outside = np.any([(at < span.start) | (at >= span.stop) for at, span in spans], axis=0)
        shares = {code: outside[self.marks == code].mean() for code in self.drawn}
        shares[BACKGROUND] = max(shares.get(BACKGROUND, 0), _SLIP)
        return max(shares, key=lambda code: (shares[code], code == BACKGROUND))


def hinted_ndim(scribbles: ArrayLike | Scan | None, box: Sequence[float] | None) -> int | None:
    """How many axes the image has beside its channels, if the strokes or the box settle that."""
    if scribbles is not None:
        return np.ndim(scribbles.data if isinstance(scribbles, Scan) else scribbles)
    return 3 if box is not None and np.size(box) == 6 else None


def checked_hints(
    scribbles: ArrayLike | Scan | None,
    box: Sequence[float] | None,
    background: int | None,
    shape: tuple[int, ...],
    mask: np.ndarray | None,
) -> Hints:
    if scribbles is None and box is None:
        raise InputError("cutout needs scribbles, a box, or both")
    if background is not None:
        whole_number("background", background, 1)
    window = None if box is None else box_window(box, shape, mask)
    hints = Hints(shape, *_marks(scribbles, shape, mask), window)
    drawn = hints.drawn
    if not window and len(drawn) < 2:
        raise InputError(
            f"the scribbles hold {f'only the code {drawn[0]}' if drawn else 'no strokes'}: "
            "mark the object and the background with a code each, or give a box"
        )
    if not window and background and background not in drawn:
        raise InputError(f"background is {background}, but the scribbles' codes are {drawn}")
    return hints


def _marks(
    scribbles: ArrayLike | Scan | None, shape: tuple[int, ...], mask: np.ndarray | None
) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    """The indices of the marked pixels that hold data, and their codes."""
    if scribbles is None:
        return (np.empty(0, int),) * len(shape), np.empty(0, np.int32)
    given = whole_codes(scribbles, shape)
    places = np.unravel_index(np.flatnonzero(given != 0), shape)
    marks = given[places]
    codes = np.unique(marks)
    if len(codes) > _MOST_CODES:
        raise InputError(
            f"the scribbles hold {len(codes)} codes, and the limit is {_MOST_CODES}: "
            "if a soft brush has blurred them, use a pencil"
        )
    usable = slice(None) if mask is None else mask[places]
    if len(lost := np.setdiff1d(codes, marks[usable])):
        raise InputError(f"every stroke of code {lost[0]} lies on masked or transparent pixels")
    return tuple(place[usable] for place in places), marks[usable]


def box_window(
    box: Sequence[float], shape: tuple[int, ...], mask: np.ndarray | None = None
) -> Window:
    """The slices between a box's corners, which are checked, and clipped to the grid."""
    corners, (count, form) = np.asarray(box), _BOX_FORMS[len(shape)]
    numbers = corners.dtype.kind in "uif" and np.isfinite(corners).all()
    if corners.shape != (2 * len(shape),) or not numbers:
        raise InputError(f"the box must be {count} numbers, {form}, not {box!r}")
    starts, stops = np.rint(corners).reshape(2, -1)[:, ::-1].clip(0, shape).astype(int).tolist()
    window = tuple(map(slice, starts, stops))
    if min(extent(window)) < 1 or (mask is not None and not mask[window].any()):
        sizes = ", ".join(map("{} {}".format, shape[::-1], ("wide", "high", "deep")))
        raise InputError(
            f"the box {tuple(corners.tolist())} holds no pixel of an image {sizes}: "
            f"give its corners as {form}"
        )
    return window
