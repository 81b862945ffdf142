"""`cutout`: objects from a few strokes, a box, or both."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from mrfseg.errors import SegmentationWarning
from mrfseg.io.scan import Scan
from mrfseg.jobs.cutout.cutting import find, trace
from mrfseg.jobs.cutout.hints import BACKGROUND, OBJECT, checked_hints
from mrfseg.jobs.cutout.placement import holder_of_frame
from mrfseg.jobs.cutout.pyramid import Pyramid, Window, closer_look, widened
from mrfseg.jobs.photograph import planes_and_mask
from mrfseg.jobs.result import Displayed
from mrfseg.loop import Progress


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
    hints = checked_hints(scribbles, box, background, planes.shape[1:], mask)
    drawn, surroundings, boxed = hints.drawn, hints.box, box is not None
    if surroundings:
        background = background or hints.drawn_outside(surroundings)
    else:
        pyramid = Pyramid(planes, mask, seeds := hints.seeds(drawn))
        background = background or drawn[holder_of_frame(pyramid.small, seeds, len(drawn))]
    objects = [code for code in drawn if code != background]
    codes = [background, *(objects or [BACKGROUND if background == OBJECT else OBJECT])]
    seeds = hints.seeds(codes)

    window: Window = np.s_[:, :]
    if not surroundings:
        rough = find(pyramid.small, seeds, len(codes), boxed, progress)
        surroundings, progress = closer_look(rough, hints.shape), None
    if surroundings:
        window = widened(surroundings, share=0.25, pixels=2)
        held = np.maximum(seeds, 0)  # What is unmarked outside is background.
        held[surroundings] = seeds[surroundings]
        seeds = held[window]
        pyramid = Pyramid(planes[:, *window], None if mask is None else mask[window], seeds)
        rough = find(pyramid.small, seeds, len(codes), boxed, progress)
    outlined = pyramid.carried_back(trace(pyramid.medium, seeds, len(codes), boxed, rough))

    labels = np.full(hints.shape, background, np.int32 if max(codes) < 2**31 else np.int64)
    labels[window] = np.array(codes, labels.dtype)[np.where(seeds < 0, outlined, seeds)]
    labels[hints.places] = hints.marks
    if mask is not None:
        labels *= mask
    if not objects and not np.any(labels == codes[1]):
        message = "no object stands out in the box: add a stroke on it"
        warnings.warn(message, SegmentationWarning, stacklevel=2)
    return Cutout(labels, np.sort(codes), int(background), planes)
