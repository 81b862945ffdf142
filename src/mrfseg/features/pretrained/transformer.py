"""The forward pass of DINOv2 (Oquab et al. 2024), as matrix products."""

import math
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from mrfseg.features.pretrained.activations import exponentiate_columns, gelu
from mrfseg.resources import in_parallel

# The statistics of ImageNet, by which the whole family's training pictures were standardised.
MEAN_COLOUR = np.array([0.485, 0.456, 0.406], np.float32)
_COLOUR_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)
_TOKENS_AT_ONCE = 280  # The blocks do not depend on the threads, so neither does the rounding.


class _Linear(NamedTuple):
    weight: np.ndarray
    """Shape `(outputs, inputs)`."""
    bias: np.ndarray

    def __call__(self, tokens: np.ndarray) -> np.ndarray:
        outputs = tokens @ self.weight.T
        outputs += self.bias
        return outputs

    def after(self, gain: np.ndarray, shift: np.ndarray) -> "_Linear":
        return _Linear(self.weight * gain, self.bias + self.weight @ shift)

    def times(self, gain: np.ndarray) -> "_Linear":
        return _Linear(self.weight * gain[:, None], self.bias * gain)


class _Layer(NamedTuple):
    """The gains of the layer norms and layer scales are folded into the linear maps."""

    queries_keys_values: _Linear
    merge_heads: _Linear
    expand: _Linear
    contract: _Linear


class Transformer:
    """A network built from a model's `config.json` and its tensors, named as on the hub."""

    def __init__(self, config: dict, tensors: Mapping[str, np.ndarray]) -> None:
        stored = {
            name.removeprefix(f"{config['model_type']}."): tensor.astype(np.float32, copy=False)
            for name, tensor in tensors.items()
        }
        self.patch_size: int = config["patch_size"]
        self.width: int = config["hidden_size"]
        self._heads, self._epsilon = config["num_attention_heads"], config["layer_norm_eps"]
        self._gated = config.get("use_swiglu_ffn", False)
        self._layers = [self._layer(stored, index) for index in range(config["num_hidden_layers"])]
        self._last_norm = _pair(stored, "layernorm")

        weight, bias = _pair(stored, "embeddings.patch_embeddings.projection")
        self._embed = _Linear(weight.reshape(self.width, 3 * self.patch_size**2), bias)
        positions = stored["embeddings.position_embeddings"][0]
        side = math.isqrt(len(positions) - 1)
        self._positions = positions[1:].reshape(side, side, self.width)
        registers = stored.get("embeddings.register_tokens", np.empty(0))
        self._antialias = len(registers) > 0
        self._extra_tokens = np.vstack(
            [stored["embeddings.cls_token"][0] + positions[0], *registers]
        )

    def __call__(self, picture: np.ndarray) -> np.ndarray:
        """The features `(rows, columns, width)` of an 8-bit RGB picture of whole patches."""
        size = self.patch_size
        rows, columns = picture.shape[0] // size, picture.shape[1] // size
        colours = (picture / np.float32(255) - MEAN_COLOUR) / _COLOUR_DEVIATION
        patches = colours.reshape(rows, size, columns, size, 3).transpose(0, 2, 4, 1, 3)
        tokens = self._embed(patches.reshape(rows * columns, -1))
        down, across = (
            _cubic_weights(len(self._positions), count, self._antialias)
            for count in (rows, columns)
        )
        tokens += (across @ np.tensordot(down, self._positions, 1)).reshape(tokens.shape)
        tokens = np.concatenate([tokens, self._extra_tokens])

        blocks = np.array_split(tokens, 2 * math.ceil(len(tokens) / (2 * _TOKENS_AT_ONCE)))
        for layer in self._layers:
            projected = in_parallel(partial(self._project, layer), blocks)
            _, keys, values = np.concatenate(projected, axis=2)
            pairs = list(zip(blocks, projected, strict=True))
            in_parallel(partial(self._update, layer, keys, values), pairs)
        gain, shift = self._last_norm
        return (self._normalised(tokens[: rows * columns]) * gain + shift).reshape(
            rows, columns, -1
        )

    def _layer(self, stored: dict[str, np.ndarray], index: int) -> _Layer:
        prefix = f"encoder.layer.{index}."

        def linear(name: str) -> _Linear:
            return _Linear(*_pair(stored, prefix + name))

        query, key, value = (
            linear(f"attention.attention.{name}") for name in ("query", "key", "value")
        )
        query = query.times(np.full(self.width, (self._heads / self.width) ** 0.5, np.float32))
        together = _Linear(*map(np.concatenate, zip(query, key, value, strict=True)))
        expand, contract = ("weights_in", "weights_out") if self._gated else ("fc1", "fc2")
        return _Layer(
            together.after(*_pair(stored, prefix + "norm1")),
            linear("attention.output.dense").times(stored[prefix + "layer_scale1.lambda1"]),
            linear(f"mlp.{expand}").after(*_pair(stored, prefix + "norm2")),
            linear(f"mlp.{contract}").times(stored[prefix + "layer_scale2.lambda1"]),
        )

    def _normalised(self, tokens: np.ndarray) -> np.ndarray:
        centred = tokens - tokens.mean(1, keepdims=True)
        variances = np.einsum("ij,ij->i", centred, centred) / self.width
        centred /= np.sqrt(variances + self._epsilon)[:, None]
        return centred

    def _project(self, layer: _Layer, tokens: np.ndarray) -> np.ndarray:
        """The tokens' queries, keys and values, as `(3, heads, tokens, width of a head)`."""
        projected = layer.queries_keys_values(self._normalised(tokens))
        by_head = projected.reshape(len(tokens), 3, self._heads, self.width // self._heads)
        return np.ascontiguousarray(by_head.transpose(1, 2, 0, 3))

    def _update(
        self,
        layer: _Layer,
        keys: np.ndarray,
        values: np.ndarray,
        block: tuple[np.ndarray, np.ndarray],
    ) -> None:
        """Add attention and the perceptron to a block of tokens, given with their projection."""
        tokens, (queries, _, _) = block
        heads = []
        for query, key, value in zip(queries, keys, values, strict=True):
            scores, totals = key @ query.T, np.zeros(len(tokens), np.float32)
            exponentiate_columns(scores, scores.max(0, initial=-np.inf), totals)
            heads.append(scores.T @ value / totals[:, None])
        tokens += layer.merge_heads(np.hstack(heads))
        if self._gated:
            gate, hidden = np.hsplit(layer.expand(self._normalised(tokens)), 2)
            hidden = hidden * gate * (1 + np.tanh(gate / 2)) / 2
        else:
            hidden = self._normalised(tokens) @ layer.expand.weight.T
            gelu(hidden, layer.expand.bias)
        tokens += layer.contract(hidden)


def _pair(stored: dict[str, np.ndarray], name: str) -> tuple[np.ndarray, np.ndarray]:
    return stored[f"{name}.weight"], stored[f"{name}.bias"]


def _cubic_weights(old: int, new: int, antialias: bool) -> np.ndarray:
    """The matrix `(new, old)` of Keys's cubic, in the variant that the model was trained with."""
    slope, stretch = (-0.5, max(old / new, 1)) if antialias else (-0.75, 1)
    taps = np.arange(old) if antialias else np.arange(-2, old + 2)
    far = np.abs((np.arange(new)[:, None] + 0.5) * old / new - 0.5 - taps) / stretch
    inner = ((slope + 2) * far - slope - 3) * far**2 + 1
    weights = np.where(far < 1, inner, slope * (far - 1) * (far - 2) ** 2 * (far < 2))
    weights = weights @ (taps.clip(0, old - 1)[:, None] == np.arange(old))
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)
