"""Fit the small networks of `mrfseg.network`, and write them into the source."""

import json
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.special import expit

import mrfseg
from mrfseg.network import Network

Batches = Callable[[np.random.Generator], tuple[np.ndarray, Callable]]
"""Draws inputs `(F, n)`, and gives the function from outputs `(O, n)` to the loss's slope there."""


def trained(
    batches: Batches,
    widths: Sequence[int],
    steps: int,
    *,
    names: Sequence[str] = (),
    skip: bool = False,
    rate: float = 0.02,
    penalty: float = 0,
    decay: float = 0,
    seed: int = 0,
) -> Network:
    """A network whose layers have these numbers of outputs, by Adam on standardised inputs.

    `penalty` is a ridge on the weights, and `decay` is AdamW's.
    """
    rng = np.random.default_rng(seed)
    seen = np.hstack([batches(rng)[0] for _ in range(100)]).astype(np.float32)
    means, spreads = seen.mean(1, keepdims=True), seen.std(1, keepdims=True) + 1e-3
    layers = [
        np.float32(np.c_[rng.normal(0, before**-0.5, (after, before)), np.zeros(after)])
        for before, after in pairwise([len(seen), *widths])
    ]
    layers[-1] *= 0.3
    skips = [np.zeros((widths[-1], len(seen) + 1), np.float32)] * skip
    moments = [np.zeros((2, *each.shape), np.float32) for each in layers + skips]
    for step in range(steps):
        inputs, slope_of = batches(rng)
        gradients = _gradients(layers, skips, np.float32((inputs - means) / spreads), slope_of)
        pace = rate * min((step + 1) / 200, 1 - step / steps)
        for layer, gradient, (mean, square) in zip(layers + skips, gradients, moments, strict=True):
            gradient[:, :-1] += penalty * layer[:, :-1]
            # The tiny terms keep the moments of dead units from turning denormal, and slow.
            mean += 0.1 * (gradient + 1e-20 - mean)
            square += 0.01 * (gradient**2 + 1e-16 - square)
            layer -= pace * (mean / np.sqrt(square) + decay * layer)
    for layer in (layers[0], *skips):
        layer[:, :-1] /= spreads.T
        layer[:, -1:] -= layer[:, :-1] @ means
    return Network(layers, skips[0] if skip else None, tuple(names))


def cross_entropy(inputs: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Batches:
    """For examples `(n, F)` with targets `(n, O)` from 0 to 1, drawn by their `weights`."""
    totals = weights.cumsum(dtype=float)

    def batches(rng: np.random.Generator) -> tuple[np.ndarray, Callable]:
        rows = totals.searchsorted(rng.uniform(0, totals[-1], 512))
        return inputs[rows].T, lambda logits: (expit(logits) - targets[rows].T) / len(rows)

    return batches


def write(name: str, networks: list[Network]) -> None:
    """Write the file that `networks_in` reads by this name."""

    def rounded(layer: np.ndarray) -> list[list[float]]:
        return [[float(f"{round(value, 7):.5g}") for value in row] for row in layer.tolist()]

    text = json.dumps([each._asdict() for each in networks], default=rounded)
    text = text.replace("], ", "],\n ").replace("}, ", "},\n ")
    (Path(mrfseg.__file__).parent / f"{name}.json").write_text(text + "\n", "utf-8")


def _gradients(
    layers: list[np.ndarray], skips: list[np.ndarray], inputs: np.ndarray, slope_of: Callable
) -> list[np.ndarray]:
    """The loss's gradient in each layer, and then in any skip layer."""
    ones = np.ones((1, inputs.shape[1]), np.float32)
    flows = [np.vstack([inputs, ones])]
    for layer in layers[:-1]:
        flows.append(np.vstack([np.maximum(layer @ flows[-1], 0), ones]))
    slope = np.float32(slope_of(layers[-1] @ flows[-1] + sum(each @ flows[0] for each in skips)))
    gradients = [slope @ flows[0].T for _ in skips]
    for depth in reversed(range(len(layers))):
        gradients.insert(0, slope @ flows[depth].T)
        if depth:
            slope = layers[depth][:, :-1].T @ slope * (flows[depth][:-1] > 0)
    return gradients
