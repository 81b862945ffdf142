"""A user's photograph, checked and brought to one form."""

import numpy as np
from numpy.typing import ArrayLike

from mrfseg.errors import InputError
from mrfseg.io.scan import Scan
from mrfseg.jobs.inputs import checked_scene


def planes_and_mask(
    image: ArrayLike | Scan, mask: np.ndarray | None, job: str
) -> tuple[np.ndarray, np.ndarray | None]:
    """A float32 copy `(1 or 3, height, width)` that is 0 where masked, and the mask if any."""
    if isinstance(image, Scan):
        # Reading has turned transparency into the mask, so there a fourth band is data.
        scene, has_alpha = checked_scene(image, mask=mask), False
    else:
        scene = checked_scene(image, -1 if np.ndim(image) > 2 else None, mask)
        has_alpha = len(scene.bands) in (2, 4)
    bands, inside = scene.bands, scene.mask
    if has_alpha:
        bands, inside = bands[:-1], inside & (bands[-1] > 0)
    if inside.ndim != 2 or len(bands) not in (1, 3):
        raise InputError(
            f"{job} needs one grey or RGB picture with its channels last, not {len(bands)} "
            f"channels of shape {inside.shape}: choose a slice and 1 or 3 bands, or use segment"
        )
    with np.errstate(over="ignore"):
        planes = np.array(bands, np.float32)
    if bands[0].dtype.kind == "f":  # A wider float may have overflowed.
        inside &= np.isfinite(planes).all(0)
    if inside.all():
        return planes, None
    if not inside.any():
        raise InputError("every pixel is masked, transparent or not a number")
    np.copyto(planes, 0, where=~inside)
    return planes, inside
