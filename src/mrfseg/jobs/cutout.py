"""`cutout`: objects from a few strokes, a box, or both."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from mrfseg.errors import InputError, SegmentationWarning
from mrfseg.io.scan import Scan
from mrfseg.jobs import cutting
from mrfseg.jobs.display import Displayed
from mrfseg.jobs.inputs import whole_codes, whole_number
from mrfseg.jobs.loop import Progress
from mrfseg.jobs.photograph import planes_and_mask
from mrfseg.photo.colour import stretch, to_lab, value_range
from mrfseg.photo.resample import snap_to
from mrfseg.photo.shrinking import fitted, shrunk, shrunk_seeds

Window = tuple[slice, ...]

_OBJECT, _BACKGROUND = 1, 2
_MOST_CODES = 64
_FINDING_PIXELS = 16_000
_TRACING_PIXELS = 500_000
_ZOOM_BELOW = 0.15  # Of the picture: objects whose surroundings are smaller get a closer look.


@dataclass(frozen=True, eq=False)
class Cutout(Displayed):
    labels: np.ndarray
    """Shape `(height, width)`, int32: the strokes' codes, and 0 where there is no data."""
    classes: np.ndarray
    """The codes in rising order, the background's among them."""
    background: int
    """The code that was taken for the background."""
    _planes: np.ndarray = field(repr=False)

    @property
    def foreground(self) -> np.ndarray:
        """True on every object."""
        return (self.labels != self.background) & (self.labels != 0)


def cutout(
    rgb: ArrayLike | Scan,
    scribbles: ArrayLike | Scan | None = None,
    *,
    box: Sequence[float] | None = None,
    background: int | None = None,
    mask: np.ndarray | None = None,
    progress: Progress | None = None,
) -> Cutout:
    """Cut one or several objects out of a photograph.

    Parameters
    ----------
    rgb : shape `(height, width)`, or with 1 to 4 channels last, of any real dtype and range; or
        what `io.read` returned. Transparent, masked and NaN pixels get label 0.
    scribbles : shape `(height, width)`. 0 is unmarked; each object and the background has a code
        of its own, which comes back as its label. Marked pixels keep their code.
    box : `(x0, y0, x1, y1)`, for `rgb[y0:y1, x0:x1]`. Unmarked pixels outside it are background.
        With a box alone, 1 is the object and 2 the background.
    background : the background's code. Left out, it is the code nearest to most of the picture's
        frame; with a box, the one drawn outside it, or else 2.

    Examples
    --------
    >>> picture = np.zeros((60, 80, 3))
    >>> picture[20:40, 30:60] = 0.9, 0.4, 0.1
    >>> int(cutout(picture, box=(20, 10, 70, 50)).foreground.sum())
    600
    """
    planes, mask = planes_and_mask(rgb, mask, "cutout")
    shape = planes.shape[1:]
    if scribbles is None and box is None:
        raise InputError("cutout needs scribbles, a box, or both")
    if background is not None:
        whole_number("background", background, 1)
    places, marks = _marks(scribbles, shape, mask)
    drawn = np.unique(marks).tolist()
    inside_box = None if box is None else _checked_box(box, shape, mask)
    if inside_box:
        background = background or _drawn_outside(inside_box, places, marks)
    elif len(drawn) < 2:
        raise InputError(
            f"the scribbles hold {f'only the code {drawn[0]}' if drawn else 'no strokes'}: "
            "mark the object and the background with a code each, or give a box"
        )
    elif background and background not in drawn:
        raise InputError(f"background is {background}, but the scribbles' codes are {drawn}")

    def seeds_for(codes: list[int]) -> np.ndarray:
        seeds = np.full(shape, -1, np.int8)
        seeds[places] = np.argsort(codes)[np.searchsorted(sorted(codes), marks)]
        return seeds

    if not inside_box:
        view = _View(planes, mask, seeds_for(drawn))
        background = background or drawn[cutting.holder_of_frame(*view.small, len(drawn))]
    assert background
    objects = [code for code in drawn if code != background]
    codes = [background, *(objects or [_BACKGROUND if background == _OBJECT else _OBJECT])]
    seeds = seeds_for(codes)

    window: Window = np.s_[:, :]
    boxed = box is not None
    if not inside_box:
        view.seeds = seeds
        rough = cutting.find(*view.small, len(codes), boxed, progress).labelling.labels
        inside_box, progress = _closer_look(rough, shape), None
    if inside_box:
        window = _widened(inside_box, 0.25, 2)
        outside = np.ones(shape, bool)
        outside[inside_box] = False
        held = np.where(outside[window] & (seeds[window] < 0), np.int8(0), seeds[window])
        view = _View(planes[:, *window], None if mask is None else mask[window], held)
        rough = cutting.find(*view.small, len(codes), boxed, progress).labelling.labels

    labels = np.full(shape, background, np.int32 if max(codes) < 2**31 else np.int64)
    labels[window] = np.array(codes, labels.dtype)[view.outlines(rough, len(codes), boxed)]
    labels[places] = marks
    if mask is not None:
        labels *= mask
    if not objects and not np.any(labels == codes[1]):
        message = "no object stands out in the box: add a stroke on it"
        warnings.warn(message, SegmentationWarning, stacklevel=2)
    return Cutout(labels, np.sort(codes), int(background), planes)


class _View:
    """A picture at three sizes: its own, one for tracing and one for finding."""

    def __init__(self, planes: np.ndarray, mask: np.ndarray | None, seeds: np.ndarray) -> None:
        self.planes, self.seeds = planes, seeds
        medium = shrunk(planes, fitted(seeds.shape, _TRACING_PIXELS), mask)
        small = shrunk(medium, fitted(seeds.shape, _FINDING_PIXELS))
        # A small object may be all that the range would clip.
        marked = small[:, shrunk_seeds(seeds, small.shape[1:]) >= 0]
        low, high = value_range(medium[:, ::2, ::2])
        self.range = float(marked.min(initial=low)), float(marked.max(initial=high))
        self.medium, self.small_lab = (
            stretch(medium, *self.range),
            to_lab(stretch(small, *self.range)),
        )

    @property
    def small(self) -> tuple[np.ndarray, np.ndarray]:
        return self.small_lab, shrunk_seeds(self.seeds, self.small_lab.shape[1:])

    def outlines(self, rough: np.ndarray, count: int, boxed: bool) -> np.ndarray:
        seeds = shrunk_seeds(self.seeds, self.medium.shape[1:])
        labels = cutting.trace(to_lab(self.medium), seeds, count, boxed, rough)
        if labels.shape != self.seeds.shape:
            labels = snap_to(stretch(self.planes, *self.range), labels, self.medium)
            np.copyto(labels, self.seeds, where=self.seeds >= 0)
        return labels


def _closer_look(rough: np.ndarray, shape: tuple[int, ...]) -> Window | None:
    """A roomy box around the objects, if they are too small to be found well at this size."""
    if rough.shape == shape or not rough.any():
        return None
    extent = tuple(slice(at.min(), at.max() + 1) for at in np.nonzero(rough))
    roomy = _widened(extent, 0.5, 3)
    if rough[roomy].size > _ZOOM_BELOW * rough.size:
        return None
    return tuple(
        slice(span.start * size // small, math.ceil(span.stop * size / small))
        for span, size, small in zip(roomy, shape, rough.shape, strict=True)
    )


def _widened(window: Window, share: float, pixels: int) -> Window:
    margins = (int(share * (span.stop - span.start)) + pixels for span in window)
    return tuple(
        slice(max(span.start - margin, 0), span.stop + margin)
        for span, margin in zip(window, margins, strict=True)
    )


def _marks(
    scribbles: ArrayLike | Scan | None, shape: tuple[int, ...], mask: np.ndarray | None
) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    """The rows and columns of the marked pixels that hold data, and their codes."""
    if scribbles is None:
        return (np.empty(0, int),) * 2, np.empty(0, np.int32)
    given = whole_codes(scribbles, shape)
    places = np.divmod(np.flatnonzero(given != 0), shape[1])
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


def _checked_box(box: Sequence[float], shape: tuple[int, ...], mask: np.ndarray | None) -> Window:
    corners = np.asarray(box)
    if corners.shape != (4,) or corners.dtype.kind not in "uif" or not np.isfinite(corners).all():
        raise InputError(f"the box must be four numbers, x0, y0, x1, y1, not {box!r}")
    left, top, right, bottom = np.rint(corners).clip(0, shape[::-1] * 2).astype(int).tolist()
    window = np.s_[top:bottom, left:right]
    if left >= right or top >= bottom or (mask is not None and not mask[window].any()):
        raise InputError(
            f"the box {tuple(corners.tolist())} holds no pixel of a picture {shape[1]} wide and "
            f"{shape[0]} high: give its corners as x0, y0, x1, y1"
        )
    return window


def _drawn_outside(box: Window, places: tuple[np.ndarray, ...], marks: np.ndarray) -> int:
    """The code with the largest share of its marks outside the box, if that is no mere slip."""
    within = [(at >= span.start) & (at < span.stop) for at, span in zip(places, box, strict=True)]
    outside = ~(within[0] & within[1])
    shares = {code: outside[marks == code].mean() for code in np.unique(marks).tolist()}
    shares[_BACKGROUND] = max(shares.get(_BACKGROUND, 0), 0.25)
    return max(shares, key=lambda code: (shares[code], code == _BACKGROUND))
