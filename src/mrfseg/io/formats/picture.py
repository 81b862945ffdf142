"""PNG, JPEG, BMP, WebP and GIF, through Pillow."""

import json
from importlib import import_module
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from mrfseg.errors import InputError
from mrfseg.io import formats, orientation
from mrfseg.io.colours import Pixels, is_grey, is_label_table, label_colours, through_palette
from mrfseg.io.geometry import Geometry, arrange
from mrfseg.io.stored import Part, Stored

_CLASS_NAMES = "Class names"
_SAMPLE_STEP, _SUM_SLACK = 8, 0.03


def inspect(path: Path, form: formats.Format, request: formats.Request) -> Stored:
    placed, masked = formats.notes_beside(path, form)
    if masked:
        return formats.FORMATS["GDAL"].load().inspect(path, form, request)
    # `Image.open` would load every plugin, and apply a size limit of its own in place of ours.
    opened = getattr(import_module(f"PIL.{form.driver}ImagePlugin"), f"{form.driver}ImageFile")
    with opened(path) as image:
        if getattr(image, "n_frames", 1) > 1:
            raise InputError("it is an animation; save the frame that you want as a picture")
        mode, info, shape = image.mode, image.info, image.size[::-1]
        # PNG's own `getexif` decodes the pixels, to look behind them.
        turn = 1 if placed else Image.Image.getexif(image).get(orientation.TAG, 1)
        palette = _palette(image) if mode == "P" else None
        deep = form.name == "PNG" and ";16" in image.tile[0].args
    # Pillow cuts 16-bit colour to 8 bits, and leaves a transparent colour to the caller.
    use_libpng = (deep and mode != "I;16") or ("transparency" in info and palette is None)
    indexed = palette is not None and (request.painted or is_label_table(palette))
    grey = mode in ("1", "L", "LA", "I;16") or (
        palette is not None and (indexed or is_grey(palette))
    )

    def decode(_: Part) -> Pixels:
        if use_libpng:
            import imagecodecs

            data = imagecodecs.png_decode(path.read_bytes())
        else:
            with opened(path) as image:
                data = np.asarray(image.convert("RGB") if mode == "CMYK" else image)
        data = data.view(np.uint8) > 0 if data.dtype == bool else data
        data = orientation.upright(data, "YXC", turn)
        if palette is not None:
            return Pixels(data) if indexed else through_palette(data, palette)
        if data.ndim == 2 or data.shape[2] == 3:
            return Pixels(data)
        if grey:
            return Pixels(data[..., 0], data[..., -1] > 0)
        if not request.painted and data.shape[-1] == 4 and _holds_probabilities(data):
            raise InputError(
                "its four channels add up to a whole, as probabilities do, but in this format the "
                "fourth is transparency; save them as TIFF or .npy"
            )
        return Pixels(data[..., :-1], data[..., -1:] > 0)

    shape = orientation.upright_shape(shape, turn)
    return Stored(
        shape if grey else (*shape, 3),
        np.dtype(np.uint16 if deep else bool if mode == "1" else np.uint8),
        "YX" if grey else "YXC",
        decode,
        placed or orientation.turned(Geometry(dpi=_dpi(info)), turn),
        palette=palette if indexed else None,
        class_names={int(c): n for c, n in json.loads(info.get(_CLASS_NAMES, "{}")).items()},
        lossy=request.painted and _is_lossy(path, form.name),
    )


def _holds_probabilities(rgba: np.ndarray) -> bool:
    """Tell whether colour and alpha are all used, and add up to a whole in a grid of pixels."""
    sample, whole = rgba[::_SAMPLE_STEP, ::_SAMPLE_STEP], np.iinfo(rgba.dtype).max
    totals = sample @ np.full(4, 1 / whole, np.float32)
    return bool(np.all(np.abs(totals[totals > 0] - 1) < _SUM_SLACK) and sample.any((0, 1)).all())


def _is_lossy(path: Path, name: str) -> bool:
    return name == "JPEG" or (name == "WebP" and b"VP8L" not in path.read_bytes())


def _palette(image: Any) -> np.ndarray:
    holder = Image.new("P", (1, 1))  # Asking the file itself would decode it.
    holder.putpalette(image.palette.palette, image.palette.rawmode or image.palette.mode)
    if "transparency" in image.info:
        holder.info["transparency"] = image.info["transparency"]
        holder.apply_transparency()
    return np.array(holder.getpalette("RGBA"), np.uint8).reshape(-1, 4)


def _dpi(info: dict[str, Any]) -> tuple[float, float] | None:
    across, down = map(float, info.get("dpi", (0, 0)))
    return (across, down) if 0 < across < 1e7 and 0 < down < 1e7 else None


def write(path: Path, result: formats.Output) -> None:
    array = arrange(result.array, result.axes, "YX" if result.is_labels else "YXC")
    wide = result.is_labels and array.dtype == np.uint16 and formats.suffix(path) == ".png"
    if not (wide or (array.dtype == np.uint8 and array.shape[2:] in ((), (3,), (4,)))):
        raise InputError(
            f"{path.name}: this format cannot hold values from {array.min()} to {array.max()} "
            f"in shape {array.shape}; use .tif"
        )
    image = Image.fromarray(array)
    if image.mode == "L":
        image.putpalette(label_colours(result.class_colours).tobytes())
    notes = PngInfo()
    if result.class_names:
        notes.add_text(_CLASS_NAMES, json.dumps(result.class_names))
    resolution = {"dpi": result.geometry.dpi} if result.geometry.dpi else {}
    file = BytesIO()  # Pillow's own BMP writer keeps quiet about a full disk.
    image.save(file, path.suffix[1:], pnginfo=notes, compress_level=3, **resolution)
    path.write_bytes(file.getbuffer())
