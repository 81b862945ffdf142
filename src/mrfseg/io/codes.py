"""From the pixels that people paint to whole-number codes."""

import numpy as np

from mrfseg.errors import InputError
from mrfseg.io.colours import is_grey
from mrfseg.io.header import Header
from mrfseg.io.scan import Scan
from mrfseg.rounding import whole_numbers

_MOST_COLOURS = 64
_CLEAR, _BLACK, _WHITE = -1, 0, 0xFFFFFF
_DARK, _MIDDLE, _BRIGHT = 64, 127, 192

Codes = tuple[np.ndarray, dict[int, str]]
"""0 where unmarked; and the names of the codes."""


def codes_of(scan: Scan, header: Header, strokes: bool) -> Codes:
    """`strokes` are sparse, so the commonest colour is their canvas."""
    values, marked, palette = scan.channels_last, scan.mask, header.stored.palette
    if palette is not None:
        indices = values[..., 0]
        if _indices_are_codes(indices, palette):
            return indices * (palette[:, 3] > 0)[indices], {}
        values, marked = palette[indices, :3], palette[indices, 3] > 0
        marked = None if marked.all() else marked
    if values.shape[-1] not in (1, 3):
        raise InputError(f"it has {values.shape[-1]} channels, and must have one, or RGB colours")
    if header.stored.lossy:
        return _two_tones(values), {}
    if values.shape[-1] == 3 and not is_grey(values):
        return _numbered_colours(values, marked, strokes)
    grey = values[..., 0]
    if marked is not None:
        grey = np.where(marked, grey, grey.dtype.type(0))
        if not grey.any() and not header.geometry.earth and grey.dtype.kind == "u":
            return marked.astype(np.uint8), {}  # Black strokes on a transparent layer.
    if strokes and grey.dtype == np.uint8:
        counts = np.bincount(grey.ravel())[1:]
        if np.count_nonzero(counts) > _MOST_COLOURS and counts.max() > 50 * np.median(counts):
            raise InputError("its strokes have soft edges, which blur their codes: use a pencil")
    return plain_codes(grey), {}


def plain_codes(values: np.ndarray) -> np.ndarray:
    if values.dtype == bool:
        return values.astype(np.uint8)
    advice = "; class probabilities belong in --priors (priors=)"
    return whole_numbers(values, "its values", np.int32, advice)


def holds_plain_codes(header: Header) -> bool:
    """Whether each window can be understood without the others."""
    stored, palette = header.stored, header.stored.palette
    indexed = palette is None or (not palette[0, :3].any() and palette[:, 3].all())
    return bool(stored.by_window and header.channels == 1 and indexed and not stored.lossy)


def numbered_like(reference: Scan, labels: Scan) -> np.ndarray:
    """Each file numbers its own colours or class names, so shared names outrank the numbers."""
    codes = {name: code for code, name in reference.class_names.items()}
    if not codes.keys() & labels.class_names.values():
        return labels.data
    own = np.unique(labels.data)
    spare = max(int(reference.data.max()), *codes.values()) + 1
    numbers = [
        code and codes.get(labels.class_names.get(code, ""), spare + index)
        for index, code in enumerate(own.tolist())
    ]
    return np.array(numbers, np.int32)[own.searchsorted(labels.data)]


def _indices_are_codes(indices: np.ndarray, palette: np.ndarray) -> bool:
    """False where an optimiser has moved the background away from index 0."""
    used = np.flatnonzero(np.bincount(indices.ravel()))
    entries = palette[used]
    if used[0] != 0 or palette[0, 3] == 0 or not palette[0, :3].any():
        return True
    clear, black = entries[:, 3] == 0, ~entries[:, :3].any(1)
    return not (clear.any() or (black.any() and is_grey(entries)))


def _two_tones(values: np.ndarray) -> np.ndarray:
    """White on black, which alone survives lossy compression."""
    grey = values.max(-1)
    lit = grey > _DARK
    coloured = (grey - values.min(-1)).max() > _DARK
    shaded = np.count_nonzero(lit & (grey < _BRIGHT)) > 0.2 * np.count_nonzero(lit)
    if coloured or shaded or 0 < grey.max() < _BRIGHT:
        raise InputError("lossy compression has blurred its codes; save it as PNG or TIFF")
    return (grey > _MIDDLE) * np.uint8(255)


def _numbered_colours(rgb: np.ndarray, marked: np.ndarray | None, strokes: bool) -> Codes:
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
    on_white = strokes and colours[counts.argmax()] == _WHITE
    canvas = _CLEAR if marked is not None else _WHITE if on_white else _BLACK
    painted = colours != canvas
    codes = (np.cumsum(painted) * painted).astype(np.uint8)
    names = {code: f"#{colour:06x}" for code, colour in enumerate(colours[painted], 1)}
    return codes[np.searchsorted(colours, packed)], names
