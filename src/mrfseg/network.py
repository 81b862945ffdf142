"""Small fitted networks. `benchmarks/training.py` fits them, and writes each beside its user."""

import json
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from mrfseg.compiled import flat, kernel, on_stack

_BATCH = 256


class Network(NamedTuple):
    """A perceptron with rectifiers between its layers."""

    layers: list[np.ndarray]
    """Each is float32 of shape `(outputs, inputs + 1)`, with the biases in its last column."""
    skip: np.ndarray | None = None
    """One more such layer, from the inputs straight to the outputs."""
    inputs: tuple[str, ...] = ()
    """The names of the inputs, if they have any."""

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """From shape `(inputs, n)` to float32 of shape `(outputs, n)`."""
        values = inputs = np.require(inputs, np.float32, ["C", "W"])
        for layer in self.layers[:-1]:
            values = _applied(layer, values, floor=0)
        values = _applied(self.layers[-1], values)
        return values if self.skip is None else values + _applied(self.skip, inputs)


@cache
def networks_in(name: str) -> list[Network]:
    """The networks in the package's JSON file of this name, such as "jobs/refine/strength"."""
    return [
        Network(
            [np.array(layer, np.float32) for layer in each["layers"]],
            each["skip"] and np.array(each["skip"], np.float32),
            tuple(each["inputs"]),
        )
        for each in json.loads((files("mrfseg") / f"{name}.json").read_bytes())
    ]


def _applied(layer: np.ndarray, values: np.ndarray, floor: float = -np.inf) -> np.ndarray:
    if layer.shape[1] != len(values) + 1:
        raise ValueError(f"the layer takes {layer.shape[1] - 1} inputs, not {len(values)}")
    outputs = np.empty((len(layer), values.shape[1]), np.float32)
    _weigh(np.require(layer, np.float32, ["C", "W"]), values, np.float32(floor), outputs)
    return outputs


@kernel
def _weigh(layer: np.ndarray, values: np.ndarray, floor: np.float32, outputs: np.ndarray) -> None:
    """Not a matrix product, since the threads that BLAS starts for it would hinder ours."""
    size, value, output = values.shape[1], flat(values), flat(outputs)
    total = on_stack(np.float32, _BATCH)
    for start in range(0, size, _BATCH):
        count = min(_BATCH, size - start)
        for unit in range(len(layer)):
            for at in range(count):
                total[at] = layer[unit, len(values)]
            for row in range(len(values)):
                weight, base = layer[unit, row], row * size + start
                for at in range(count):
                    total[at] += weight * value[base + at]
            for at in range(count):
                output[unit * size + start + at] = max(total[at], floor)
