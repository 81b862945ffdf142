"""What a job asks of memory, and whether it can be tiled."""

from mrfseg.jobs.segment.methods import METHODS

PROGRAM_BYTES = 300_000_000
"""What Python, the libraries and Numba's compiler take."""
LEAST_SHARE = 1 / 3
"""Of an estimate, what even the lightest run takes."""
UNKNOWN_CLASSES = 12
"""Allowed for where only the pixels can tell."""


def segment_bytes(
    ndim: int, bands: int, classes: int, method: str | None, connectivity: int | None
) -> int:
    """For each pixel at the peak, with probabilities and fractions."""
    needed = 28 * classes + 8 * bands + 64
    if method in METHODS and METHODS[method].flows:
        edges = ndim if (connectivity or 1) == 1 else 3**ndim // 2
        needed += 4 * (classes + 2) * (edges + 1)
    return needed


def refine_bytes(bands: int, classes: int) -> int:
    """For each pixel at the peak, when every class keeps its flow."""
    return 40 * max(classes, 2) + 8 * bands + 120


def untileable(method: str | None, bias_field: bool, min_size: int) -> str | None:
    """Why these options cannot be tiled, if they cannot."""
    asked = {
        f"method {method}": method in METHODS and not METHODS[method].potts,
        "a bias field (--bias-field, bias_field=)": bias_field,
        "a smallest region (--min-size, min_size=)": min_size > 1,
    }
    return next((f"{name} needs the whole image in memory" for name in asked if asked[name]), None)
