"""The arguments of `regions`, checked, and the method that suits them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mrfseg import checks
from mrfseg.errors import InputError
from mrfseg.io.scan import Scan
from mrfseg.jobs.inputs import ChannelAxis, Scene, checked_scene
from mrfseg.jobs.picture import visible_part

_MAP_ML_SETTINGS = {"n_labels", "constants", "smoothness", "max_iter", "rng"}
_SETTINGS = {
    "merge": {"scale", "features", "backbone"},
    "scene": {"scale", "size"},
    "mapml": _MAP_ML_SETTINGS,
    "mapml-original": _MAP_ML_SETTINGS,
}


class Picture(NamedTuple):
    planes: np.ndarray
    """Shape `(C, height, width)`, float32: a copy that is 0 where masked."""
    mask: np.ndarray | None
    scene: Scene
    """Its bands are those planes."""


def checked_picture(
    image: ArrayLike | Scan, mask: np.ndarray | None, channel_axis: ChannelAxis
) -> Picture:
    if channel_axis is ... and not isinstance(image, Scan):
        shape = np.shape(image)
        channel_axis = -1 if len(shape) > 2 else None
        if len(shape) == 3 and shape[-1] > 4 and 2 * shape[0] <= min(shape[1:]):
            raise InputError(
                f"an array of shape {shape} does not seem to have its channels last: "
                "pass channel_axis=0, or -1 if it has"
            )
    scene = checked_scene(image, channel_axis, mask)
    if scene.mask.ndim != 2:
        raise InputError(
            f"regions needs one picture, not a volume of shape {scene.mask.shape}: choose a "
            "slice, name its axis of bands (--channel-axis, channel_axis=), or use segment"
        )
    scene = visible_part(scene, isinstance(image, Scan))
    with np.errstate(over="ignore"):
        planes, inside = np.array(scene.bands, np.float32), scene.mask
    if not inside.all():
        np.copyto(planes, 0, where=~inside)
    return Picture(planes, None if inside.all() else inside, replace(scene, bands=list(planes)))


def chosen_method(method: str | None, picture: Picture, settings: dict) -> str:
    """Photographs are merged as people outline them. Maps and other bands are scenes."""
    is_photograph = len(picture.planes) in (1, 3)
    if method is None:
        as_scene = picture.scene.geometry.earth or not is_photograph or "size" in settings
        method = "scene" if as_scene and settings.keys() <= _SETTINGS["scene"] else "merge"
    if method != "scene" and not is_photograph:
        raise InputError(
            f"the method {method} is for grey or RGB pictures, not {len(picture.planes)} bands: "
            "choose 1 or 3 bands, or the method scene"
        )
    return method


def check_settings(method: str | None, min_size: int | None, **settings: object) -> dict:
    """The settings that were given, once each is known to suit the method."""
    if method is not None:
        checks.one_of("method", method, _SETTINGS)
    if min_size is not None:
        checks.whole_number("min_size", min_size, 0)
    given = {name: value for name, value in settings.items() if value is not None}
    method = method or ("scene" if "size" in given else "merge")
    for name, value in given.items():
        if name not in _SETTINGS[method]:
            raise InputError(f"{name} is not a setting of the method {method}")
        if name in ("n_labels", "max_iter"):
            checks.whole_number(name, value, 1)
        if name == "constants":
            checks.one_of(name, value, ("calibrated", "paper"))
        if name == "features":
            checks.one_of(name, value, ("pretrained",))
        if name in ("scale", "size") and not checks.is_positive(value):
            raise InputError(f"{name} must be a positive number, not {value!r}")
        if name == "smoothness":
            checks.strength(name, value)
    if "backbone" in given and "features" not in given:
        raise InputError('a backbone needs features="pretrained" (--features pretrained)')
    if {"scale", "size"} <= given.keys():
        raise InputError("scale and size both say how large the regions are: give one")
    return given
