"""The small networks that judge. `benchmarks/judge_fit.py` fits their weights."""

from functools import cache
from pathlib import Path

import numpy as np

Layers = list[np.ndarray]
"""Each is a matrix whose last row holds the biases."""
WEIGHTS = Path(__file__).parent / "weights"


@cache
def layers_of(name: str) -> Layers:
    with np.load(WEIGHTS / f"{name}.npz") as stored:
        return [stored[key] for key in sorted(stored)]


def outputs(layers: Layers, cues: np.ndarray) -> np.ndarray:
    """Logits `(n, outputs)` for cues `(n, inputs)`, with rectifiers between the layers."""
    for layer in layers[:-1]:
        cues = cues @ layer[:-1]
        cues += layer[-1]
        np.maximum(cues, 0, out=cues)
    return cues @ layers[-1][:-1] + layers[-1][-1]


def verdicts(layers: Layers, cues: np.ndarray) -> np.ndarray:
    """Those outputs, from 0 to 1."""
    return 0.5 + 0.5 * np.tanh(0.5 * outputs(layers, cues.astype(np.float32, copy=False)))
