"""From a `Scan` to layers, from layers to a `Scan`, and labels that lie on an image."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Image, Labels, Layer, Shapes
from napari.utils import CyclicLabelColormap
from pint import get_application_registry

from mrfseg.errors import InputError
from mrfseg.io import Geometry, Scan
from mrfseg.io import read as read_file
from mrfseg.io.colours import label_colours
from mrfseg.resources import check_memory

OWN, FIRST_AXIS, LAYERS = CHANNELS = ("this layer", "its first axis", "all layers on its grid")
CHANNELS_KEY, SCAN_KEY, BAND_KEY = "mrfseg_channels", "mrfseg_scan", "mrfseg_band"
_MOST_LAYERS = 4


def add_scan(viewer: Viewer, scan: Scan) -> None:
    """Colour as one layer, a few channels as a layer each, and many behind a slider."""
    geometry, pixels = scan.geometry, scan.channels_last
    count, name = pixels.shape[-1], scan.sources[0].name
    place: dict[str, Any] = {"axis_labels": tuple(geometry.axes.lower())}
    if scan.spacing:
        place["scale"] = scan.spacing
        place["translate"] = tuple(geometry.origin.get(axis, 0) for axis in geometry.axes)
        place["units"] = (_viewer_unit(scan.unit),) * len(scan.spacing)
    channels, rgb = OWN, count == 3 and pixels.dtype == np.uint8 and not scan.band_names
    shown: dict[str, Any] = {"name": name, "rgb": rgb}
    if count == 1:
        pixels = pixels[..., 0]
    elif count > _MOST_LAYERS:
        channels, pixels = FIRST_AXIS, np.moveaxis(pixels, -1, 0)
        extra = {"axis_labels": "band", "scale": 1, "translate": 0, "units": "pixel"}
        place = {key: (extra[key], *values) for key, values in place.items()}
    elif not rgb:
        channels = LAYERS
        names = [f"{name} {band}" for band in scan.band_names or range(1, count + 1)]
        shown |= {"name": names, "channel_axis": -1}
    metadata = {CHANNELS_KEY: channels, SCAN_KEY: scan}
    added = viewer.add_image(pixels, metadata=metadata, **shown, **place)
    if isinstance(added, list):
        for layer, band in zip(added, scan.band_names or (), strict=False):
            layer.metadata = metadata | {BAND_KEY: band}
    if scan.mask is not None and scan.mask.any() and not rgb:
        # A no-data value such as -9999 would leave the image one flat shade.
        valid = scan.channels_last[scan.mask]
        pairs = zip(added, valid.T, strict=True) if isinstance(added, list) else [(added, valid)]
        for layer, values in pairs:
            if (low := float(np.nanmin(values))) < (high := float(np.nanmax(values))):
                layer.contrast_limits_range = layer.contrast_limits = (low, high)
    if geometry.axes == "XYZ":
        viewer.dims.order = (*range(viewer.dims.ndim - 3), *range(viewer.dims.ndim)[:-4:-1])


def _viewer_unit(unit: str | None) -> str:
    """The name by which napari knows a unit. One that it does not know is shown as pixels."""
    name = {"US survey foot": "survey_foot"}.get(unit or "", unit or "")
    return name if name.isidentifier() and name in get_application_registry() else "pixel"


class Source:
    """An image layer with its channels, and the grid that seeds and labels share with it."""

    def __init__(self, viewer: Viewer, image: Image | None, channels: str) -> None:
        if image is None:
            raise InputError("there is no image: drop a file on the window")
        self.image, self.first_axis = image, channels == FIRST_AXIS
        self.ndim = image.ndim - self.first_axis
        if self.ndim not in (2, 3) or (self.first_axis and image.rgb):
            raise InputError(
                f"the image must have 2 or 3 axes beside its channels, but this layer has "
                f"{image.ndim}{' and colour' * image.rgb}: check the choice under Channels"
            )
        self.shape = _shape(image)[-self.ndim :]
        self.layers = [image]
        if channels == LAYERS:
            self.layers = [each for each in viewer.layers if isinstance(each, Image)]
            self.layers = [each for each in self.layers if self.holds(each)]

    def reader(self) -> Callable[[], Scan]:
        """What the layers hold now. Any thread may make the call, which loads lazy arrays."""
        arrays = [each.data[0] if each.multiscale else each.data for each in self.layers]
        geometry, opened = self._geometry(), self.image.metadata.get(SCAN_KEY)
        mask = opened.mask if opened else None
        bands = opened.band_names if opened and (self.first_axis or len(arrays) > 1) else None
        in_order = [each.metadata.get(BAND_KEY) for each in self.layers] == [*(bands or ())]

        def read() -> Scan:
            size = sum(int(np.prod(each.shape)) * each.dtype.itemsize for each in arrays)
            check_memory(size, "loading the image")
            parts = [np.asarray(each) for each in arrays]
            if self.first_axis:
                return Scan(parts[0], 0, mask, bands, geometry)
            parts, valid = [part.reshape(*self.shape, -1) for part in parts], mask
            if parts[0].shape[-1] == 4:
                opaque = parts[0][..., 3] > 0
                valid = opaque if mask is None else opaque & mask
            parts = [part[..., :3] for part in parts]
            data = np.concatenate(parts, -1) if len(parts) > 1 else parts[0]
            return Scan(data, self.ndim, valid, bands if in_order else None, geometry)

        return read

    def original(self) -> Scan:
        """What saved labels lie on: the file that the layer came from, or else the layer."""
        scan, path = self.image.metadata.get(SCAN_KEY), self.image.source.path
        if scan is None and path:
            with suppress(InputError):  # Another plugin may have read it.
                scan = read_file(path)
        if scan is not None and scan.geometry.shape == self.shape:
            return scan
        return Scan(np.broadcast_to(np.uint8(0), self.shape), geometry=self._geometry())

    def _geometry(self) -> Geometry:
        """A layer that was never scaled does not say what size its pixels are."""
        steps = np.linalg.norm(self._corners(self.image)[1:] - self._corners(self.image)[0], axis=1)
        axes = "ZYX"[-self.ndim :]
        known = dict(zip(axes, steps.tolist(), strict=True)) if np.any(steps != 1) else {}
        return Geometry(self.shape, axes, steps=known)

    def strokes(self, seeds: Labels | None) -> np.ndarray | None:
        """A copy, so that painting may go on during a run."""
        if seeds is not None and (seeds.multiscale or not self.holds(seeds)):
            raise InputError("the seeds do not lie on the image's pixels: press New seeds")
        return None if seeds is None else np.array(seeds.data)

    def box(self, shapes: Shapes | None) -> tuple[float, ...] | None:
        """Around the shape drawn last, as `cutout` takes it."""
        if shapes is None or not shapes.data:
            return None
        corners = [self.image.world_to_data(shapes.data_to_world(at)) for at in shapes.data[-1]]
        edges = np.array(corners)[:, :-3:-1] + 0.5  # napari counts from a pixel's centre.
        return (*edges.min(axis=0), *edges.max(axis=0))

    def labels_layer(self, data: np.ndarray, name: str, **options: Any) -> Labels:
        colours = np.c_[label_colours() / 255, np.arange(256) > 0]
        colormap = CyclicLabelColormap(colors=colours)
        return Labels(data, name=name, colormap=colormap, **self.placement(), **options)

    def placement(self) -> dict[str, Any]:
        image, last = self.image, slice(-self.ndim, None)
        place = {
            key: getattr(image, key)[last] for key in ("scale", "translate", "units", "axis_labels")
        }
        return place | {
            "rotate": image.rotate[last, last],
            "shear": image.shear[-(self.ndim * (self.ndim - 1) // 2) :],
            "affine": image.affine.affine_matrix[-self.ndim - 1 :, -self.ndim - 1 :],
        }

    def holds(self, layer: Layer) -> bool:
        if _shape(layer) != self.shape:
            return False
        own, other = self._corners(self.image), self._corners(layer)
        return np.allclose(own, other, rtol=0, atol=1e-4 * np.abs(own[1:] - own[0]).max())

    def _corners(self, layer: Layer) -> np.ndarray:
        """Where the first pixel lies, and the next one along each axis."""
        places = np.vstack([np.zeros(layer.ndim), np.eye(layer.ndim)[-self.ndim :]])
        return np.array([layer.data_to_world(at) for at in places])[:, -self.ndim :]


def _shape(layer: Any) -> tuple[int, ...]:
    return tuple(layer.data.shape[: layer.ndim])
