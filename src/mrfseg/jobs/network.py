"""Small fitted functions, whose numbers the scripts in `benchmarks/` write beside their users."""

import json
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from mrfseg.compiled import flat, kernel, on_stack

_BATCH = 256


class Network(NamedTuple):
    """One score from named inputs: a weighted sum of them, and of one layer of rectified units."""

    inputs: list[str]
    first: np.ndarray
    """Shape `(1 + units, inputs)`. The first row is the plain sum."""
    biases: np.ndarray
    second: np.ndarray
    """Shape `(units,)`."""

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """From shape `(inputs, n)` to `(n,)`."""
        scores = np.empty(inputs.shape[1], np.float32)
        numbers = (np.ascontiguousarray(each, np.float32) for each in (inputs, *self[1:]))
        _score(*numbers, scores)
        return scores


@cache
def fitted(name: str) -> list[Network]:
    """The networks in the file of this name, such as "refine/strength"."""
    stored = json.loads((files(__package__) / f"{name}.json").read_text("utf-8"))
    return [
        Network(
            each["inputs"], *(np.array(each[field], np.float32) for field in Network._fields[1:])
        )
        for each in stored
    ]


@kernel
def _score(
    inputs: np.ndarray,
    first: np.ndarray,
    biases: np.ndarray,
    second: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Not a matrix product, since the threads that BLAS starts for it would hinder ours."""
    size, value, score = len(scores), flat(inputs), flat(scores)
    total = on_stack(np.float32, _BATCH)
    for start in range(0, size, _BATCH):
        count = min(_BATCH, size - start)
        for unit in range(len(first)):
            for at in range(count):
                total[at] = biases[unit]
            for row in range(len(inputs)):
                weight, base = first[unit, row], row * size + start
                for at in range(count):
                    total[at] += weight * value[base + at]
            if unit == 0:
                for at in range(count):
                    score[start + at] = total[at]
            else:
                weight = second[unit - 1]
                for at in range(count):
                    score[start + at] += weight * max(total[at], np.float32(0))
