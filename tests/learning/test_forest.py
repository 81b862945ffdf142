from dataclasses import replace

import numpy as np
import pytest

from mrfseg.errors import InputError
from mrfseg.learning.forest import Forest


def grown(n_classes, leaves=256, seen=5):
    rng = np.random.default_rng(0)
    features = rng.random((5, 900), np.float32)
    classes = (features[0] * features[1] * 7919).astype(int) % n_classes
    classes[:n_classes] = range(n_classes)
    weights = np.ones((3, 900))
    return Forest.grown(features, classes, weights, np.ones(5), seen, leaves), features, classes


def walked(forest, pixel):
    """Down each tree from its root, one pixel at a time."""
    levels = np.clip((pixel - forest.low) * forest.gain, 0, 255).astype(int)
    total = 0
    for tree in (forest.part(at, 1) for at in range(len(forest.sizes))):
        node, low, high = 0, 0, tree.sizes[0] + 1
        while high - low > 1:
            feature, highest, _, middle = tree.nodes[:, node]
            if levels[feature] > highest:
                node, low = node + middle - low, middle
            else:
                node, high = node + 1, middle
        total = total + tree.votes[:, low] / 255
    return total / len(forest.sizes)


@pytest.mark.parametrize(("n_classes", "leaves"), [(2, 256), (9, 256), (3, 5)])
def test_votes_are_those_of_walking_down_each_tree(n_classes, leaves):
    forest, _, _ = grown(n_classes, leaves)
    assert forest.sizes.max() < leaves
    pixels = np.random.default_rng(1).random((5, 700), np.float32) * 1.2 - 0.1
    expected = np.transpose([walked(forest, pixel) for pixel in pixels.T])
    np.testing.assert_allclose(forest.shares(pixels), expected, atol=1e-6)


def test_trees_learn_a_rule_and_keep_to_the_features_that_they_see():
    features, tried = np.random.default_rng(2).random((2, 4, 1000), np.float32)
    rule = lambda values: ((values[0] > 0.5) ^ (values[1] > 0.3)).astype(int)  # noqa: E731
    forest = Forest.grown(features, rule(features), np.ones((8, 1000)), np.ones(4), 2, 256)
    assert forest.nodes[0].max() == 1
    assert np.mean(forest.shares(tried).argmax(axis=0) == rule(tried)) > 0.97


@pytest.mark.parametrize("row", [0, 3])
def test_nodes_that_point_outside_are_refused(row):
    forest, _, _ = grown(2, leaves=9)
    nodes = forest.nodes.copy()
    nodes[row, 0] = 200
    with pytest.raises(InputError, match="do not fit"):
        replace(forest, nodes=nodes)
