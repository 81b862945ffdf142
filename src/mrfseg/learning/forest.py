"""Extremely randomised trees (Geurts, Ernst and Wehenkel 2006), laid out for vector instructions.

Features are rounded to bytes, and a tree has at most 256 leaves, so that one instruction tests a
node for dozens of pixels. Testing every node that way is many times faster than walking each pixel
down its own branch.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mrfseg.compiled import flat, kernel, on_stack
from mrfseg.errors import InputError
from mrfseg.learning.splits import grow_tree
from mrfseg.resources import in_parallel

MOST_LEAVES = 256
_FULL_VOTE = _TOP_LEVEL = 255
_CLASSES_PER_WORD, _COUNT_BITS = 4, 16
_BLOCK = 512
_WHOLE_WEIGHT = 1 << 30


@dataclass(frozen=True, eq=False)
class Forest:
    """Each tree numbers its leaves from left to right, and lists a node before its children."""

    low: np.ndarray
    """Shape `(F,)`: the value of each feature at level 0."""
    gain: np.ndarray
    """Shape `(F,)`: levels per unit."""
    sizes: np.ndarray
    """How many nodes each tree has. It has one more leaf than that."""
    nodes: np.ndarray
    """Shape `(4, nodes)`: the feature, the highest level that goes left, and the first leaves of
    the left and the right branch."""
    votes: np.ndarray
    """Shape `(K, leaves)`: each class's share of a leaf, out of 255."""

    def __post_init__(self) -> None:
        # The kernel trusts these indices, and they may come from a file.
        sizes, nodes, votes = self.sizes, self.nodes, self.votes
        sound = (
            self.low.shape == self.gain.shape == (self.low.size,)
            and all(array.dtype.kind in "iu" for array in (sizes, nodes, votes))
            and min(array.min(initial=0) for array in (sizes, nodes, votes)) == 0
            and 0 < len(sizes) <= 256
            and sizes.max() < MOST_LEAVES
            and nodes.shape == (4, sizes.sum())
            and votes.shape[1:] == (sizes.sum() + len(sizes),)
            and (nodes[0] < len(self.low)).all()
            and (nodes[3] <= np.repeat(sizes, sizes)).all()
        )
        if not sound:
            raise InputError("its trees do not fit together")

    @classmethod
    def grown(
        cls,
        features: np.ndarray,
        classes: np.ndarray,
        weights: np.ndarray,
        design_effects: np.ndarray,
        seen: int,
        leaves: int,
    ) -> "Forest":
        """Grow a tree on the examples `(F, n)` for each row of `weights`, shape `(trees, n)`.

        A tree has at most so many `leaves`, and splits only on the first `seen` features.
        `design_effects` say how many examples it takes to give one independent value of each
        feature. A split is charged what it would gain by chance on so few, which keeps the trees
        from telling strokes apart by their surroundings.
        """
        low, high = features.min(axis=1), features.max(axis=1)
        gain = np.divide(_TOP_LEVEL, high - low, np.zeros_like(low), where=high - low > 1e-6)
        order = np.argsort(classes, kind="stable")
        levels, classes = np.empty((seen, len(order)), np.int8), classes[order].astype(np.int64)
        _round(_plain(features[:seen, order]), 0, low, gain, levels)
        whole = (weights[:, order] * (_WHOLE_WEIGHT / weights.sum(axis=1).max())).astype(np.int32)
        draws = np.random.default_rng(0).random((len(weights), leaves, round(2 * seen**0.5) + 1))

        def grow(tree: int) -> tuple[np.ndarray, np.ndarray]:
            members = np.flatnonzero(weight := whole[tree])
            nodes, shares = np.zeros((4, leaves), np.int64), np.zeros((leaves, classes[-1] + 1))
            chance = design_effects * (weight.sum(dtype=float) / len(members))
            size = grow_tree(levels, classes, weight, members, chance, draws[tree], nodes, shares)
            return nodes[:, :size], np.rint(_FULL_VOTE * shares[: size + 1].T)

        nodes, votes = zip(*in_parallel(grow, range(len(weights))), strict=True)
        sizes = np.array([tree.shape[1] for tree in nodes])
        return cls(
            low, gain, sizes, np.hstack(nodes).astype(np.int32), np.hstack(votes).astype(np.uint8)
        )

    @classmethod
    def joined(cls, parts: Sequence["Forest"]) -> "Forest":
        """All the trees of some forests, which must have been grown from the same examples."""
        trees = zip(*((part.sizes, part.nodes, part.votes) for part in parts), strict=True)
        return cls(parts[0].low, parts[0].gain, *map(np.hstack, trees))

    def part(self, first: int, count: int) -> "Forest":
        """A forest of `count` of the trees, from the `first` on."""
        stop = first + count
        start, end = self.sizes[:first].sum(), self.sizes[:stop].sum()
        nodes, votes = self.nodes[:, start:end].copy(), self.votes[:, start + first : end + stop]
        return Forest(self.low, self.gain, self.sizes[first:stop], nodes, votes)

    def shares(self, features: np.ndarray) -> np.ndarray:
        """Each class's share of the votes for pixels `(F, ...)`, as float32 of shape `(K, ...)`."""
        pixels = _plain(features.reshape(len(features), -1))
        shares = np.empty((len(self.votes), pixels.shape[1]), np.float32)
        _vote(
            pixels, _plain(self.low), _plain(self.gain), self.sizes, self.nodes, self._words, shares
        )
        return shares.reshape(len(shares), *features.shape[1:])

    @cached_property
    def _words(self) -> np.ndarray:
        """The votes, with several classes to a word, so that one addition counts them all."""
        words = np.zeros((-(-len(self.votes) // _CLASSES_PER_WORD), self.votes.shape[1]), np.int64)
        for k, votes in enumerate(self.votes.astype(np.int64)):
            words[k // _CLASSES_PER_WORD] += votes << _COUNT_BITS * (k % _CLASSES_PER_WORD)
        return words


def _plain(array: np.ndarray) -> np.ndarray:
    return np.require(array, np.float32, ["C", "W"])


@kernel
def _round(
    features: np.ndarray, first: int, low: np.ndarray, gain: np.ndarray, levels: np.ndarray
) -> None:
    """Fill `levels` from the `first` pixel on, less 128, as processors compare signed bytes."""
    value, level, pixels = flat(features), flat(levels), features.shape[1]
    for feature in range(len(levels)):
        start, done = feature * pixels + first, feature * levels.shape[1]
        origin, scale = low[feature], gain[feature]
        for x in range(min(levels.shape[1], pixels - first)):
            place = (value[start + x] - origin) * scale
            level[done + x] = np.int32(min(max(place, np.float32(0)), np.float32(_TOP_LEVEL))) - 128


@kernel
def _vote(
    features: np.ndarray,
    low: np.ndarray,
    gain: np.ndarray,
    sizes: np.ndarray,
    nodes: np.ndarray,
    votes: np.ndarray,
    shares: np.ndarray,
) -> None:
    """A pixel is in a node when its leaf so far is the node's first, and moves right from there."""
    words, pixels = len(votes), features.shape[1]
    levels, totals = np.zeros((len(low), _BLOCK), np.int8), np.empty(words * _BLOCK, np.int64)
    level, vote, total, share = flat(levels), flat(votes), flat(totals), flat(shares)
    unit = np.float32(1 / (_FULL_VOTE * len(sizes)))
    leaf = on_stack(np.uint8, _BLOCK)
    for block in range(0, pixels, _BLOCK):
        _round(features, block, low, gain, levels)
        node = totals[:] = 0
        for tree in range(len(sizes)):
            first_leaf = node + tree
            for x in range(_BLOCK):
                leaf[x] = 0
            for _ in range(sizes[tree]):
                row, highest = nodes[0, node] * _BLOCK, np.int8(nodes[1, node] - 128)
                left, right = np.uint8(nodes[2, node]), np.uint8(nodes[3, node])
                for x in range(_BLOCK):
                    moves = (leaf[x] == left) & (level[row + x] > highest)
                    leaf[x] = max(leaf[x], right if moves else np.uint8(0))
                node += 1
            for word in range(words):
                table = word * votes.shape[1] + first_leaf
                for x in range(_BLOCK):
                    total[word * _BLOCK + x] += vote[table + leaf[x]]
        for k in range(len(shares)):
            start, shift = k // _CLASSES_PER_WORD * _BLOCK, k % _CLASSES_PER_WORD * _COUNT_BITS
            done = k * shares.shape[1] + block
            for x in range(min(_BLOCK, shares.shape[1] - block)):
                share[done + x] = unit * np.float32(np.uint16(total[start + x] >> shift))
