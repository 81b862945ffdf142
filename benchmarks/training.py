"""Fit the small networks of `mrfseg.jobs.network`, and write them into the source."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np

import mrfseg.jobs
from mrfseg.jobs.network import Network

FOLDER = Path(mrfseg.jobs.__file__).parent


def trained(
    names: list[str],
    units: int,
    batches: Callable[[np.random.Generator], tuple[np.ndarray, Callable]],
    steps: int,
    decay: float,
    seed: int = 0,
) -> Network:
    """By Adam. A batch is inputs `(F, n)`, and a function from scores to the slope of the loss."""
    rng = np.random.default_rng(seed)
    seen = np.hstack([batches(rng)[0] for _ in range(100)])
    means, spreads = seen.mean(1, keepdims=True), seen.std(1, keepdims=True)
    first = np.float32(rng.normal(0, len(names) ** -0.5, (1 + units, len(names))))
    first[0] = 0
    numbers = [first, np.zeros(1 + units, np.float32), np.float32(rng.normal(0, 0.1, units))]
    network, moments = Network(names, *numbers), [np.zeros((2, *n.shape)) for n in numbers]
    for step in range(1, steps + 1):
        inputs, slope_of = batches(rng)
        inputs = (inputs - means) / spreads
        slope = np.float32(slope_of(network(inputs)))
        hidden = np.maximum(first[1:] @ inputs + network.biases[1:, None], 0)
        back = np.vstack([slope, network.second[:, None] * slope * (hidden > 0)])
        gradients = (
            back @ inputs.T + decay * first,
            back.sum(1),
            hidden @ slope + decay * numbers[2],
        )
        for values, gradient, (mean, square) in zip(numbers, gradients, moments, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            values -= 0.02 * (1 - step / steps) * mean / (np.sqrt(square) + 1e-8)
    first = first / spreads.T
    return Network(names, first, network.biases - (first @ means)[:, 0], network.second)


def write(name: str, networks: list[Network]) -> None:
    stored = [
        {"inputs": each.inputs}
        | {
            field: np.round(np.float64(getattr(each, field)), 3).tolist()
            for field in each._fields[1:]
        }
        for each in networks
    ]
    text = json.dumps(stored).replace("], ", "],\n ").replace("}, ", "},\n ")
    (FOLDER / f"{name}.json").write_text(text + "\n", "utf-8")
