"""Fit the judge of candidate classes, as a random field over the partitions of a row of cells.

A partition's probability is the product of its classes' weights. The weights are fitted so that,
given the number of classes, the likely partitions are those whose Dice with the truth is high.
"""

from collections.abc import Iterator
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import typer

from benchmarks.judge_examples import CACHE, DATA, MOST_CLASSES, STEP, examples, judge_rows
from mrfseg.models.discovery import scoring
from mrfseg.models.discovery.cues import runs_of
from mrfseg.models.discovery.proposals import N_CELLS

Rows = dict[str, np.ndarray]
"""One row for each proposal. Those of an image stand together."""
SHARPNESS = 25.0
"""A partition is wanted e times as much when the sum of its Dice is higher by one over this."""
FEWER, COUNTING, DICE = 0.15, 0.3, 3.0
"""Weights of the lesser losses: one class fewer is asked for, none is named, each run's Dice."""
BATCH, IMAGES = 96, 32
FIRST, LAST = runs_of(N_CELLS)
_NEVER = -1e4


def _dices(joint: np.ndarray) -> np.ndarray:
    """From counts `(rows, k, cells)`: `(rows, k, candidates)`, with the classes in row order."""
    below = np.pad(joint.cumsum(axis=2, dtype="f"), ((0, 0), (0, 0), (1, 0)))
    order = (joint @ np.arange(N_CELLS) / below[..., -1].clip(1)).argsort(axis=1)
    below = np.take_along_axis(below, order[..., None], axis=1)
    shared = below[..., LAST] - below[..., FIRST]
    return 2 * shared / (shared.sum(axis=1, keepdims=True) + below[..., -1:]).clip(1)


def _wanted(dices: np.ndarray, sizes: np.ndarray, images: np.ndarray) -> np.ndarray:
    """The chance of each run to be a class, when partitions are drawn by their Dice."""
    rows, k, _ = dices.shape
    tables = np.zeros((k, rows, N_CELLS + 1, N_CELLS + 1))
    tables[..., FIRST, LAST] = np.exp(SHARPNESS * dices.swapaxes(0, 1))
    before, after = [np.eye(N_CELLS + 1)[0 * sizes]], [np.eye(N_CELLS + 1)[sizes]]
    for table, last_table in zip(tables, tables[::-1], strict=True):
        before.append((before[-1][:, None] @ table)[:, 0])
        after.insert(0, (last_table @ after[0][..., None])[..., 0])
    totals = np.bincount(images, after[0][:, 0])[images, None] + 1e-300
    each = zip(before, tables, after[1:], strict=False)
    return (
        sum(start[:, FIRST] * t[:, FIRST, LAST] * end[:, LAST] for start, t, end in each) / totals
    )


def with_targets(rows: Rows) -> Rows:
    """With each run's chance to be wanted, and its best Dice, in place of the true classes."""
    wanted, best = np.zeros((2, *rows["runs"].shape[:2]), "e")
    images = rows["is_first"].cumsum()
    for k in np.unique(rows["k"]):
        at = np.flatnonzero(rows["k"] == k)
        joint, sizes = rows["joint"][at, :k], rows["size"][at]
        best[at] = (dices := _dices(joint)).max(axis=1)
        wanted[at] = _wanted(dices, sizes, images[at])
        if k > 2:
            each, (one, other) = np.arange(len(at)), rows["alike"][at].T
            joint[each, one] += joint[each, other]
            joint = joint[np.arange(k) != other[:, None]].reshape(len(at), k - 1, -1)
            wanted[at] += FEWER * _wanted(_dices(joint), sizes, images[at])
    del rows["joint"]
    return rows | {"wanted": wanted, "best": best}


def first_weights(rows: Rows, width: int = 48, depth: int = 4, hidden: int = 48) -> dict:
    rng, kinds = np.random.default_rng(0), 5 + rows["neighbours"].shape[1]
    shapes = {
        "cells": (rows["cells"].shape[-1], width),
        "hear": (depth, kinds * width, 2 * width),
        "answer": (depth, 2 * width, width),
        "parts": (width, 3 * hidden),
        "runs": (rows["runs"].shape[-1], hidden),
        "hidden": (hidden, hidden // 2),
        "last": (hidden // 2, 2),
    }
    weights = {name: rng.normal(0, shape[-2] ** -0.5, shape) for name, shape in shapes.items()}
    weights |= {f"{name}_bias": np.zeros(shapes[name][-1]) for name in ("parts", "hidden", "last")}
    weights["bias"] = np.zeros((depth, 2 * width))
    return {name: jnp.array(values, "f") for name, values in weights.items()}


_ALONG = np.array(
    [
        np.pad(scoring.along_row(size), ((0, N_CELLS - size), (0, 0), (0, N_CELLS - size)))
        for size in range(N_CELLS + 1)
    ]
)


def outputs(weights: dict, batch: Rows) -> jax.Array:
    neighbours = batch["neighbours"].astype("f").swapaxes(1, 2)
    links = jnp.concatenate([jnp.asarray(_ALONG)[batch["size"]], neighbours], axis=2)
    cells, runs = batch["cells"].astype("f"), STEP * batch["runs"].astype("f")
    return scoring.outputs(weights, cells, links, runs, scoring.parts_of_runs(N_CELLS).astype("f"))


def loss(weights: dict, batch: Rows, log_prior: np.ndarray) -> jax.Array:
    """`batch["image"]` numbers each row's image, and is -1 in rows that only fill the batch."""
    logs, logits = jnp.moveaxis(outputs(weights, batch), -1, 0)
    table = jnp.full((BATCH, N_CELLS + 1, N_CELLS + 1), _NEVER).at[:, FIRST, LAST].set(logs)
    reached, totals = table[:, 0], []
    for _ in range(MOST_CLASSES):
        totals.append(jnp.take_along_axis(reached, batch["size"][:, None], axis=1))
        reached = jax.nn.logsumexp(reached[..., None] + table, axis=1)
    is_of = batch["image"] == jnp.arange(IMAGES)[:, None]
    by_count = jax.nn.logsumexp(jnp.where(is_of[..., None], jnp.hstack(totals), _NEVER), axis=1)
    k = (is_of * batch["k"]).max(axis=1).clip(1)
    own, fewer = (by_count[jnp.arange(IMAGES), count] for count in (k - 1, k - 2))
    counting = jax.nn.logsumexp(by_count + log_prior, axis=1) - own - jnp.asarray(log_prior)[k - 1]
    by_image = own + FEWER * (k > 2) * fewer + COUNTING * counting
    by_image -= is_of @ (batch["wanted"].astype("f") * logs).sum(axis=1)
    # The Dice matters of those runs that might be chosen.
    heed = (0.05 + jax.lax.stop_gradient(jax.nn.sigmoid(logits)) ** 2) * (
        batch["size"][:, None] >= LAST
    )
    errors = heed * optax.sigmoid_binary_cross_entropy(logits, batch["best"].astype("f"))
    by_image += DICE * is_of @ errors.mean(axis=1)
    return jnp.where(own > _NEVER / 2, by_image, 0).sum() / 20


def batches(chunks: list[Rows], rng: np.random.Generator) -> Iterator[Rows]:
    """Whole images, for ever. Each batch is from one chunk."""
    names = ("cells", "neighbours", "runs", "wanted", "best", "size", "k")
    while True:
        plans = []
        for rows in chunks:
            images = np.split(np.arange(len(rows["k"])), np.flatnonzero(rows["is_first"])[1:])
            at, numbers = [], []
            for image in rng.permutation(len(images)):
                if len(at) + len(images[image]) > BATCH:
                    plans.append((rows, at, numbers))
                    at, numbers = [], []
                numbers += [numbers[-1] + 1 if at else 0] * len(images[image])
                at += list(images[image])
        for plan in rng.permutation(len(plans)):
            rows, at, numbers = plans[plan]
            spare = BATCH - len(at)
            batch = {name: rows[name][at + at[:spare]] for name in names}
            yield batch | {"image": np.array(numbers + [-1] * spare)}


def fitted(chunks: list[Rows], weights: dict, steps: int, rate: float = 0.007) -> dict:
    counts = np.concatenate([rows["k"][rows["is_first"]] for rows in chunks])
    log_prior = np.log(np.bincount(counts, minlength=MOST_CLASSES + 1)[1:] + 1).astype("f")
    schedule = optax.join_schedules(
        [optax.linear_schedule(0, rate, 50), optax.linear_schedule(rate, 0, steps - 50)], [50]
    )
    matrices = optax.contrib.MuonDimensionNumbers(-2, -1)
    optimizer = optax.chain(
        optax.clip_by_global_norm(5.0),
        optax.contrib.muon(
            schedule,
            weight_decay=0.03,
            muon_weight_dimension_numbers=lambda weights: {
                name: None if "bias" in name or name == "last" else matrices for name in weights
            },
        ),
    )

    @jax.jit
    def stepped(weights: dict, state: optax.OptState, batch: Rows) -> tuple:
        value, slopes = jax.value_and_grad(loss)(weights, batch, log_prior)
        changes, state = optimizer.update(slopes, state, weights)
        return optax.apply_updates(weights, changes), state, value

    state, losses = optimizer.init(weights), []
    for step, batch in zip(range(steps), batches(chunks, np.random.default_rng(0)), strict=False):
        weights, state, value = stepped(weights, state, batch)
        losses.append(float(value))
        if step % 500 == 499:
            print(step + 1, f"steps: loss {np.mean(losses[-500:]):.3f}", flush=True)
    return weights


def main(thousands: int = 55, steps: int = 22000, data: Path = DATA, cache: Path = CACHE) -> None:
    """It takes about 100 minutes of one core, and 10 GB. Empty the cache after changing any cue."""
    chunks = [with_targets(rows) for rows in examples(judge_rows, data, cache, thousands)]
    weights = fitted(chunks, first_weights(chunks[0]), steps)
    np.savez(scoring.WEIGHTS, **{name: np.array(values, "e") for name, values in weights.items()})


if __name__ == "__main__":
    typer.run(main)
