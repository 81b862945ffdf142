"""From the pixels that people paint to whole-number codes."""

from dataclasses import replace
from typing import Literal

import numpy as np

from mrfseg.checks import rounded_labels
from mrfseg.errors import InputError
from mrfseg.io.colours import is_grey
from mrfseg.io.header import Header
from mrfseg.io.scan import Scan

_MOST_COLOURS = 64
_FEW_COLOURS, _SAME_TO_THE_EYE = 6, 4
_CANVAS_SHARE = 0.9
_SOFT_EDGES = "its strokes have soft edges, which blur their codes: use a pencil"
_CLEAR, _BLACK, _WHITE = -1, 0, 0xFFFFFF
_DARK, _MIDDLE, _BRIGHT = 64, 127, 192

Role = Literal["labels", "seeds", "mask"]
Codes = tuple[np.ndarray, dict[int, str]]
"""An image of codes, which is 0 where unmarked, and the names of the codes."""


def codes_of(scan: Scan, header: Header, role: Role) -> Codes:
    """Turn the palette indices, colours or grey values of a painted file into codes."""
    values, marked, palette = scan.channels_last, scan.mask, header.stored.palette
    if palette is not None:
        indices = values[..., 0]
        if _indices_are_codes(indices, palette, role):
            return indices * (palette[:, 3] > 0)[indices], {}
        values, marked = palette[indices, :3], palette[indices, 3] > 0
        marked = None if marked.all() else marked
    if values.shape[-1] not in (1, 3):
        raise InputError(f"it has {values.shape[-1]} channels, and must have one, or RGB colours")
    if header.stored.lossy:
        return _two_tones(values), {}
    if values.shape[-1] == 3 and not is_grey(values):
        return _numbered_colours(values, marked, role)
    grey = values[..., 0]
    if marked is not None and grey.dtype.kind == "u" and not header.geometry.earth:
        # On a transparent layer, black is a paint like any other.
        if not grey[marked].any():
            return marked.astype(np.uint8), {}
        if role == "seeds" and marked.mean() < 0.5 and not grey[marked].all():
            return _numbered_colours(np.stack([grey] * 3, -1), marked, role)
    if marked is not None:
        grey = np.where(marked, grey, grey.dtype.type(0))
    if role == "seeds" and grey.dtype == np.uint8:
        _check_grey_strokes(np.bincount(grey.ravel(), minlength=256))
    return plain_codes(grey), {}


def known_pixels(scan: Scan) -> np.ndarray | None:
    """False where a file of labels declares no data, unless that is only its word for 0."""
    if scan.channel_axis is not None:
        return None  # A transparent layer is empty where nothing was painted.
    known = ~np.isnan(scan.data) if scan.data.dtype.kind == "f" else np.True_
    if scan.mask is not None and scan.geometry.earth:
        known = known & (scan.mask | (scan.data == 0))
    return None if known.all() else np.asarray(known)


def plain_codes(values: np.ndarray) -> np.ndarray:
    if values.dtype == bool:
        return values.astype(np.uint8)
    advice = "; class probabilities belong in --priors (priors=)"
    return rounded_labels(values, "its values", np.int32, advice)


def holds_plain_codes(header: Header) -> bool:
    """Whether each window can be understood without the others."""
    stored, palette = header.stored, header.stored.palette
    indexed = palette is None or (not palette[0, :3].any() and palette[:, 3].all())
    return bool(stored.by_window and header.channels == 1 and indexed and not stored.lossy)


def numbered_like(reference: Scan, labels: Scan) -> np.ndarray:
    """Renumber `labels` so that a colour or class name has the code that `reference` gives it."""
    codes = {name: code for code, name in reference.class_names.items()}
    if not codes.keys() & labels.class_names.values():
        return labels.data
    own = np.unique(labels.data)
    spare = _unused([*np.unique(reference.data), *codes.values()], len(own))
    numbers = [
        code and codes.get(labels.class_names.get(code, ""), other)
        for code, other in zip(own.tolist(), spare, strict=True)
    ]
    return np.array(numbers, np.int32)[own.searchsorted(labels.data)]


def zero_where_unscored(truth: Scan, unscored: int | None) -> Scan:
    """A truth in which 0 marks only the pixels that are not scored, as it does in labels.

    Where its own 0 is a class, that becomes the lowest unused code, named "background". The other
    codes stay.
    """
    codes, names = truth.data.astype(np.int64), dict(truth.class_names)
    if unscored != 0 and not codes.all():
        (background,) = _unused(np.unique(codes).tolist(), 1)
        codes[codes == 0], names[background] = background, "background"
    codes[truth.data == unscored] = 0
    if truth.mask is not None:
        codes[~truth.mask] = 0
    return replace(truth, data=codes, mask=None, class_names=names)


def _unused(codes: list[int], count: int) -> list[int]:
    return np.setdiff1d(np.arange(1, len(codes) + count + 1), codes)[:count].tolist()


def _indices_are_codes(indices: np.ndarray, palette: np.ndarray, role: Role) -> bool:
    """False where a paint program or an optimiser has moved the background from index 0."""
    counts = np.bincount(indices.ravel())
    commonest = counts.argmax()
    if role == "seeds" and commonest and (palette[commonest] == 255).all():
        return False
    if not counts[0] or palette[0, 3] == 0 or not palette[0, :3].any():
        return True
    entries = palette[np.flatnonzero(counts)]
    clear, black = entries[:, 3] == 0, ~entries[:, :3].any(1)
    return not (clear.any() or (black.any() and is_grey(entries)))


def _check_grey_strokes(counts: np.ndarray) -> None:
    if counts[255] > _CANVAS_SHARE * counts.sum():
        raise InputError(
            "it is nearly all 255, which could be a class or an empty white canvas: "
            "paint in colours, or give that class another code"
        )
    marks = counts[1:]
    if np.count_nonzero(marks) > _MOST_COLOURS and marks.max() > 50 * np.median(marks):
        raise InputError(_SOFT_EDGES)


def _two_tones(values: np.ndarray) -> np.ndarray:
    """Read white on black, which alone survives lossy compression, and refuse all else."""
    grey = values.max(-1)
    lit = grey > _DARK
    coloured = (grey - values.min(-1)).max() > _DARK
    shaded = np.count_nonzero(lit & (grey < _BRIGHT)) > 0.2 * np.count_nonzero(lit)
    if coloured or shaded or 0 < grey.max() < _BRIGHT:
        raise InputError("lossy compression has blurred its codes; save it as PNG or TIFF")
    return (grey > _MIDDLE) * np.uint8(255)


def _numbered_colours(rgb: np.ndarray, marked: np.ndarray | None, role: Role) -> Codes:
    if rgb.dtype not in (np.uint8, np.uint16):
        raise InputError(f"it has 3 channels of {rgb.dtype}, and must have one, or RGB colours")
    rgb = rgb >> 8 if rgb.dtype == np.uint16 else rgb
    packed = rgb[..., 0].astype(np.int32) << 16 | rgb[..., 1].astype(np.int32) << 8 | rgb[..., 2]
    if marked is not None:
        packed[~marked] = _CLEAR
    colours, counts = np.unique(packed, return_counts=True)
    if len(colours) > _MOST_COLOURS:
        raise InputError(
            f"it has {len(colours)} colours, too many for painted classes: paint with a hard "
            "pencil on an empty layer, and save that layer alone as PNG"
        )
    if role == "seeds" and len(colours) > _FEW_COLOURS and _has_lookalikes(colours[colours >= 0]):
        raise InputError(_SOFT_EDGES)
    on_white = {
        "labels": False,
        "seeds": colours[counts.argmax()] == _WHITE,
        "mask": _BLACK not in colours,
    }[role]
    canvas = _CLEAR if marked is not None else _WHITE if on_white else _BLACK
    painted = colours != canvas
    codes = (np.cumsum(painted) * painted).astype(np.uint8)
    names = {code: f"#{colour:06x}" for code, colour in enumerate(colours[painted], 1)}
    return codes[np.searchsorted(colours, packed)], names


def _has_lookalikes(colours: np.ndarray) -> bool:
    rgb = colours[:, None] >> np.array([16, 8, 0]) & 255
    gaps = np.abs(rgb[:, None] - rgb).max(-1)
    return bool(np.any((gaps > 0) & (gaps <= _SAME_TO_THE_EYE)))
