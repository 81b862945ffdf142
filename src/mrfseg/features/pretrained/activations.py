"""The transformer's two costly elementwise steps, each in one vectorised pass."""

import math

import numpy as np

from mrfseg.compiled import flat, inlined, kernel

_F = np.float32
_LOG2_E = _F(math.log2(math.e))
_EXP2_SERIES = tuple(_F(math.log(2) ** power / math.factorial(power)) for power in range(5, -1, -1))
# Half of erfc, after formula 7.1.26 of Abramowitz and Stegun.
_TAIL_SCALE = _F(0.3275911 / math.sqrt(2))
_TAIL_SERIES = tuple(
    _F(term / 2) for term in (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)
)


@inlined
def _exp(exponent: np.float32) -> np.float32:
    """The exponential of a number up to 0, to five digits. It avoids slow subnormals."""
    power = max(exponent * _LOG2_E, _F(-60))
    whole = np.rint(power)
    value = _F(0)
    for term in _EXP2_SERIES:
        value = value * (power - whole) + term
    return value * np.int32((np.int32(whole) + 127) << 23).view(np.float32)


@kernel
def exponentiate_columns(scores: np.ndarray, peaks: np.ndarray, totals: np.ndarray) -> None:
    """Replace `scores` with `exp(scores - peaks)`, and add up each column in `totals`."""
    rows, columns = scores.shape
    score, peak, total = flat(scores), flat(peaks), flat(totals)
    for row in range(rows):
        for column in range(columns):
            value = _exp(score[row * columns + column] - peak[column])
            score[row * columns + column] = value
            total[column] += value


@kernel
def gelu(values: np.ndarray, biases: np.ndarray) -> None:
    """Add a bias to each column, and multiply each value by the normal distribution function."""
    rows, columns = values.shape
    value, bias = flat(values), flat(biases)
    for row in range(rows):
        for column in range(columns):
            x = value[row * columns + column] + bias[column]
            fraction, tail = _F(1) / (_F(1) + _TAIL_SCALE * abs(x)), _F(0)
            for term in _TAIL_SERIES:
                tail = (tail + term) * fraction
            value[row * columns + column] = max(x, _F(0)) - abs(x) * tail * _exp(_F(-0.5) * x * x)
