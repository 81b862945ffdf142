"""Labels that were stored as floats."""

import numpy as np

from mrfseg.errors import InputError

_SLACK = 0.1  # Scaled integer files store 1, 2, 3 as 0.988, 2.024, 3.012.


def whole_numbers(
    values: np.ndarray, name: str, dtype: type[np.integer] = np.int64, advice: str = ""
) -> np.ndarray:
    """Floats rounded to `dtype`, with 0 for NaN, which means no data. Others pass as they are."""
    if values.dtype.kind != "f":
        return values
    values = np.where(np.isnan(values), 0, values)
    whole = np.rint(values)
    with np.errstate(invalid="ignore", over="ignore"):
        fits = (np.abs(values - whole) <= _SLACK) & (np.abs(whole) < np.iinfo(dtype).max)
    if not fits.all():
        raise InputError(f"{name} must be whole numbers, but hold {values[~fits][0]:g}{advice}")
    return whole.astype(dtype)
