"""Which pixels of an image are shown, which way up, and in what colours."""

from base64 import b64encode
from collections.abc import Callable, Sequence
from functools import cache
from io import BytesIO
from typing import NamedTuple

import numpy as np
from PIL import Image

from mrfseg.features.colour import value_range
from mrfseg.io.colours import label_colours
from mrfseg.io.geometry import Geometry
from mrfseg.jobs.regions.pictures import boundaries

Layers = Callable[[int], dict[str, Image.Image]]

_PAGE_BYTES = 4_200_000
_MOST_SLICES = 256
_LOSSLESS_PIXELS = 160**2
_DISTINCT_COLOURS = 7
_COLOUR_BANDS = (("red", "green", "blue"), ("b4", "b3", "b2"), ("b04", "b03", "b02"))
_DIRECTIONS = ("left", "back", "feet")


class Frame(NamedTuple):
    place: int
    pictures: dict[str, str]


class View:
    """Slices of a grid, thinned to `side` pixels. Each pixel shown is one of the image's own."""

    def __init__(
        self,
        bands: Sequence[np.ndarray],
        labels: np.ndarray,
        geometry: Geometry,
        side: int,
        band_names: Sequence[str] | None = None,
        strides: tuple[int, int] = (1, 1),
    ) -> None:
        self.remarks: list[str] = []
        across, down, flips = self._laid_out(geometry)
        self._order = [geometry.axes.index(a) for a in ("Z", down, across) if a in geometry.axes]
        labels = self._stacked(labels)
        height, width = labels.shape[1:]
        self.depth = geometry.shape[self._order[0]] if "Z" in geometry.axes else 1
        self.stride = strides[0]
        tall, wide = (geometry.steps.get(axis, 1.0) for axis in (down, across))
        self.aspect = width * wide / (height * tall)
        step = max(height / side, width / side, 1)
        self._rows, self._columns = (
            np.linspace(0, length - 1, max(round(length / step), 1)).round().astype(int)[::way]
            for length, way in zip((height, width), flips, strict=True)
        )
        self.is_small = max(height, width) < side / 2
        if (shrunk := step * strides[1]) > 1:
            self.remarks.append(f"Shown at {min(100 / shrunk, 99):.2g}% of its resolution.")
        self.places = np.flatnonzero(labels.any(axis=(1, 2))).tolist() or [0]
        self.middle = self.places[len(self.places) // 2]
        self._bands = [bands[index] for index in self._chosen(len(bands), band_names)]
        self._ranges = [(0.0, 255.0)] * 3
        if len(bands) != 3 or bands[0].dtype != np.uint8:
            few = tuple(slice(None, None, length // 100 + 1) for length in labels.shape)
            self._ranges = [_range(self._stacked(b)[few], labels[few]) for b in self._bands]

    def cut(self, array: np.ndarray, place: int) -> np.ndarray:
        plane = self._stacked(array)[place]
        return plane[self._rows][:, self._columns]

    def image(self, place: int) -> Image.Image:
        planes = []
        for band, (low, high) in zip(self._bands, self._ranges, strict=False):
            levels = (self.cut(band, place) - np.float64(low)) * (255 / (high - low or 1)) + 0.5
            planes.append(Image.fromarray(np.fmin(np.fmax(levels, 0), 255).astype(np.uint8)))
        return Image.merge("RGB" if len(planes) == 3 else "L", planes)

    def overlay(self, labels: np.ndarray, place: int, count: int = 0) -> Image.Image:
        """In the colours of label files. More classes than stay distinct get outlines too."""
        codes = self.cut(labels, place)
        indices = np.where(codes > 0, (codes - 1) % np.uint8(255) + 1, 0).astype(np.uint8)
        picture = paletted(indices, label_colours())
        picture.info["transparency"] = 0
        if count > _DISTINCT_COLOURS:
            picture = picture.convert("RGBA")
            picture.paste("white", mask=Image.fromarray(boundaries(codes)))
        return picture

    def frames(self, layers: Layers) -> list[Frame]:
        """As many evenly spaced slices as fit in a page."""

        @cache
        def frame(place: int) -> Frame:
            pictures = {name: encoded(each) for name, each in layers(place).items()}
            return Frame(place * self.stride, pictures)

        def room_for(places: list[int]) -> int:
            weight = sum(len(url) + 80 for at in places for url in frame(at).pictures.values())
            return min(max(_PAGE_BYTES * len(places) // weight, 1), _MOST_SLICES)

        places = _spread(self.places, room_for(_spread(self.places, 5)))
        while (room := room_for(places)) < len(places):
            places = _spread(places, room)
        frames = [frame(place) for place in places]
        if len(frames) < self.depth:
            self.remarks.append(f"The page holds {len(frames)} of the {self.depth} slices.")
        return frames

    def _stacked(self, array: np.ndarray) -> np.ndarray:
        turned = array.transpose(self._order)
        return turned if turned.ndim == 3 else turned[None]

    def _laid_out(self, geometry: Geometry) -> tuple[str, str, list[int]]:
        """The axes across and down, and the steps down and across: as radiologists read scans."""
        if geometry.affine is None or len(geometry.shape) < 3:
            return "X", "Y", [1, 1]
        heading = dict(zip("XY", np.abs(geometry.affine[:3, :2]).argmax(axis=0), strict=True))
        across, down = sorted("XY", key=heading.__getitem__)
        self.remarks.append(
            f"Rightwards is towards the subject's {_DIRECTIONS[heading[across]]}, "
            f"downwards towards the {_DIRECTIONS[heading[down]]}."
        )
        signs = [geometry.affine[heading[axis], "XY".index(axis)] for axis in (down, across)]
        return across, down, [-1 if sign > 0 else 1 for sign in signs]

    def _chosen(self, count: int, names: Sequence[str] | None) -> list[int]:
        names = names if names and len(names) == count else [str(n + 1) for n in range(count)]
        lowered = [name.lower() for name in names]
        chosen = [0, 1, 2] if count > 2 else [0]
        for colours in _COLOUR_BANDS:
            if {*colours} <= {*lowered}:
                chosen = [lowered.index(colour) for colour in colours]
        if len(chosen) < count:
            self.remarks.append(f"Bands shown: {', '.join(names[index] for index in chosen)}.")
        return chosen


def paletted(indices: np.ndarray, colours: np.ndarray) -> Image.Image:
    picture = Image.fromarray(indices)
    picture.putpalette(colours.tobytes())
    return picture


def encoded(picture: Image.Image) -> str:
    """A data URL. Labels and maps are never blurred by lossy coding."""
    lossy = picture.mode in ("L", "RGB") and picture.width * picture.height > _LOSSLESS_PIXELS
    file, form = BytesIO(), "jpeg" if lossy else "png"
    picture.save(file, form, quality=80, compress_level=3)
    return data_url(f"image/{form}", file.getvalue())


def data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{b64encode(content).decode()}"


def printable(text: str) -> str:
    """Control codes and undecodable bytes in a name would break a chart."""
    return "".join(sign if sign.isprintable() else "?" for sign in text)


def _spread(places: list[int], count: int) -> list[int]:
    return sorted({places[int((n + 0.5) * len(places) / count)] for n in range(count)})


def _range(values: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    shown = labels > 0 if labels.any() else np.isfinite(values)
    return value_range(values[None], shown) if shown.any() else (0.0, 1.0)
