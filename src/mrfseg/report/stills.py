"""One slice as a plain picture, for notebooks, plots and the cards of a batch."""

from base64 import b64encode
from collections.abc import Mapping
from io import BytesIO

import numpy as np
from PIL import Image, ImageColor

from mrfseg.io.colours import label_colours
from mrfseg.jobs.regions.pictures import boundaries
from mrfseg.report.legend import DISTINCT_COLOURS, Key
from mrfseg.report.view import View

_LOSSLESS_PIXELS = 160**2


def image(view: View) -> Image.Image:
    """The picture of a view that has one slice."""
    return Image.fromarray(view.colours()[0])


def overlay(view: View, labels: np.ndarray, keys: Mapping[int, Key]) -> Image.Image:
    """The labels of that slice in colour, and clear where they are 0."""
    codes = view.cut(labels)[0]
    colours = label_colours()[np.where(codes > 0, (codes - 1) % np.uint8(255) + 1, 0)]
    for code, key in keys.items():
        colours[codes == code] = ImageColor.getrgb(key.colour)
    picture = Image.fromarray(np.dstack([colours, (codes > 0) * np.uint8(255)]))
    if len(keys) > DISTINCT_COLOURS:
        picture.paste("white", mask=Image.fromarray(boundaries(codes)))
    return picture


def blended(view: View, labels: np.ndarray, keys: Mapping[int, Key]) -> str:
    """The labels over the image, as a data URL."""
    picture, colours = image(view), overlay(view, labels, keys)
    picture.paste(colours, mask=colours.getchannel("A").point(lambda alpha: alpha // 2))
    return encoded(picture)


def encoded(picture: Image.Image) -> str:
    """A data URL. An overlay is never blurred by lossy coding."""
    lossy = picture.mode == "RGB" and picture.width * picture.height > _LOSSLESS_PIXELS
    file, form = BytesIO(), "jpeg" if lossy else "png"
    picture.save(file, form, quality=80, compress_level=3)
    return data_url(f"image/{form}", file.getvalue())


def data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{b64encode(content).decode()}"
