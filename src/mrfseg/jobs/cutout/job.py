"""`cutout`: objects from a few strokes, a box, or both."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from mrfseg.checks import one_of
from mrfseg.errors import InputError, warn
from mrfseg.features.colour import displayed
from mrfseg.features.pretrained import load_backbone
from mrfseg.io.scan import Scan
from mrfseg.jobs.cutout import pictures, volumes
from mrfseg.jobs.cutout.hints import BACKGROUND, OBJECT, checked_hints, hinted_ndim
from mrfseg.jobs.cutout.matte import Matte, soft_matte
from mrfseg.jobs.cutout.subject import Subject, scene_to_cut
from mrfseg.jobs.inputs import ChannelAxis
from mrfseg.jobs.result import Result
from mrfseg.loop import Progress
from mrfseg.resources import serial_blas


@dataclass(eq=False, repr=False, kw_only=True)
class Cutout(Result):
    """The objects that `cutout` found. Its int32 labels are the strokes' codes."""

    background: int
    """The code that was taken for the background."""
    _marked: tuple[np.ndarray, ...]

    @property
    def foreground(self) -> np.ndarray:
        """True on every object."""
        return (self.labels != self.background) & (self.labels != 0)

    @property
    def matte(self) -> np.ndarray:
        """`foreground` with a soft edge: the share of each pixel that objects cover, as float32."""
        return self._soft.opacity

    def rgba(self) -> np.ndarray:
        """The objects alone, as an 8-bit picture `(height, width, 4)` whose alpha is the `matte`.

        The background's colour is taken out of the edge, so that it leaves no halo on another one.
        """
        if self.labels.ndim != 2:
            raise InputError("only a picture can be made transparent, not a volume")
        planes = Subject.of(self.scene).planes
        values = planes.astype(np.float32)
        for plane, colour in zip(values, self._soft.colours, strict=True):
            plane[self._soft.places] = colour
        alpha = np.rint(255 * self.matte).astype(np.uint8)
        return np.dstack([displayed(values, planes) * (alpha > 0)[..., None], alpha])

    @cached_property
    def _soft(self) -> Matte:
        return soft_matte(Subject.of(self.scene), self.foreground, self._marked)


@serial_blas
def cutout(
    rgb: ArrayLike | Scan,
    scribbles: ArrayLike | Scan | None = None,
    *,
    box: Sequence[float] | None = None,
    background: int | None = None,
    features: str | None = None,
    backbone: str | os.PathLike[str] | None = None,
    mask: np.ndarray | None = None,
    channel_axis: ChannelAxis = ...,
    spacing: ArrayLike | None = None,
    progress: Progress | None = None,
) -> Cutout:
    """Cut one or several objects out of a picture or a volume.

    Parameters
    ----------
    rgb : a picture or a volume of any real type and range, with any channels last; or what
        `io.read` returned. Transparent, masked and NaN pixels get label 0.
    scribbles : shape `grid`. 0 is unmarked; each object and the background has a code of its own,
        which comes back as its label. Marked pixels keep their code. In a volume, one or two
        slices are enough.
    box : `(x0, y0, x1, y1)`, for `rgb[y0:y1, x0:x1]`; in a volume `(x0, y0, z0, x1, y1, z1)`, for
        `rgb[z0:z1, y0:y1, x0:x1]`. Unmarked pixels outside it are background. With a box alone, 1
        is the object and 2 the background.
    background : the background's code. Left out, it is the code nearest to most of the image's
        frame; with a box, the one drawn outside it, or else 2.
    features : `"pretrained"` adds what a pretrained network knows of objects. It needs the extra
        of that name, and downloads the network on first use.
    backbone : the name or folder of the network for `"pretrained"`, in place of the default.
    mask : shape `grid`. Pixels where it is false get label 0.
    channel_axis : needed if the channels are not last; `None` says that there are none.
    spacing : the size of a pixel along each axis.
    progress : called with the steps done, and the most that there can be.

    Returns
    -------
    A `Cutout`, with `labels`, the objects' `foreground`, its soft `matte`, and `rgba()`.

    Examples
    --------
    >>> picture = np.zeros((60, 80, 3))
    >>> picture[20:40, 30:60] = 0.9, 0.4, 0.1
    >>> int(cutout(picture, box=(20, 10, 70, 50)).foreground.sum())
    600
    """
    if features is not None:
        one_of("features", features, ["pretrained"])
    elif backbone is not None:
        raise InputError('a backbone is used only with features="pretrained"')
    scene = scene_to_cut(rgb, channel_axis, mask, spacing, hinted_ndim(scribbles, box))
    subject = Subject.of(scene)
    hints = checked_hints(scribbles, box, background, subject.shape, subject.mask)
    network = load_backbone(backbone) if features else None
    cutter, drawn = pictures if len(subject.shape) == 2 else volumes, hints.drawn

    if not background and hints.box:
        background = hints.drawn_outside(hints.box)
    elif not background:
        background = drawn[cutter.background_of(subject, hints.seeds(drawn), len(drawn))]
    objects = [code for code in drawn if code != background]
    codes = [background, *(objects or [BACKGROUND if background == OBJECT else OBJECT])]
    window, found = cutter.cut(
        subject, hints.seeds(codes), len(codes), hints.box, network, progress
    )

    labels = np.full(hints.shape, background, np.int32 if max(codes) < 2**31 else np.int64)
    labels[window] = np.array(codes, labels.dtype)[found]
    labels[hints.places] = hints.marks
    if subject.mask is not None:
        labels *= subject.mask
    if not objects and not np.any(labels == codes[1]):
        warn("no object stands out in the box: add a stroke on it")
    return Cutout(
        labels=labels,
        classes=np.sort(codes),
        scene=scene,
        class_names=scribbles.class_names if isinstance(scribbles, Scan) else {},
        background=int(background),
        _marked=hints.places,
    )
