"""Fitting the small networks of `mrfseg.models.discovery.network`, by Adam."""

import itertools

import numpy as np

from mrfseg.models.discovery.network import Layers


def fitted(
    cues: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    hidden: tuple[int, ...],
    epochs: int,
    batch: int = 512,
    decay: float = 0.02,
) -> Layers:
    """Layers whose verdicts on `cues` have the least cross-entropy with `targets`, from 0 to 1."""
    rng, few = np.random.default_rng(0), cues[:: len(cues) // 50_000 + 1].astype("f")
    mean, deviation = few.mean(axis=0), few.std(axis=0) + 0.01
    layers = [
        np.r_[rng.normal(0, inputs**-0.5, (inputs, size)), np.zeros((1, size))].astype("f")
        for inputs, size in itertools.pairwise([cues.shape[1], *hidden, targets.shape[1]])
    ]
    momenta, powers = ([np.zeros_like(layer) for layer in layers] for _ in range(2))
    weights, per_epoch = (weights / weights.mean() / batch).astype("f"), len(cues) // batch
    for step in range(epochs * per_epoch):
        if step % per_epoch == 0:
            order = rng.permutation(len(cues))
        rows = order[step % per_epoch * batch :][:batch]
        flows = [(cues.take(rows, axis=0) - mean) / deviation]
        for layer in layers[:-1]:
            flows.append(np.maximum(flows[-1] @ layer[:-1] + layer[-1], 0))
        verdicts = 0.5 + 0.5 * np.tanh(0.5 * (flows[-1] @ layers[-1][:-1] + layers[-1][-1]))
        errors = (verdicts - targets[rows]) * weights[rows, None]
        rate = 0.003 * min((step + 1) / 200, 1 - step / (epochs * per_epoch))
        for depth in reversed(range(len(layers))):
            layer, momentum, power = layers[depth], momenta[depth], powers[depth]
            gradient = np.vstack([flows[depth].T @ errors, errors.sum(axis=0)])
            if depth:
                errors = errors @ layer[:-1].T * (flows[depth] > 0)
            momentum += 0.1 * (gradient + 1e-20 - momentum)
            power += 0.01 * (gradient**2 + 1e-18 - power)
            layer -= rate * (momentum / np.sqrt(power) + decay * layer)
    layers[0][:-1] /= deviation[:, None]
    layers[0][-1] -= mean @ layers[0][:-1]
    for layer in layers:  # Unused weights decay until they are denormal, and slow.
        layer[np.abs(layer) < 1e-7] = 0
    return layers
