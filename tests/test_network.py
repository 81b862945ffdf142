import numpy as np
import pytest

from benchmarks.training import cross_entropy, trained
from mrfseg.network import Network


def test_outputs_are_those_of_matrix_products():
    rng = np.random.default_rng(0)
    first, second, last, skip = (rng.normal(size=s) for s in ((7, 5), (6, 8), (2, 7), (2, 5)))
    inputs = rng.normal(size=(4, 700))
    apply = lambda layer, values: layer[:, :-1] @ values + layer[:, -1:]  # noqa: E731
    expected = apply(last, apply(second, apply(first, inputs).clip(0)).clip(0))
    found = Network([first, second, last], skip)(inputs)
    np.testing.assert_allclose(found, expected + apply(skip, inputs), atol=1e-4)
    with pytest.raises(ValueError, match="takes 4 inputs"):
        Network([first])(inputs[:3])


@pytest.mark.parametrize("skip", [False, True])
def test_training_learns_two_rules_from_unscaled_inputs(skip):
    inputs = np.random.default_rng(0).normal(size=(2000, 2))
    targets = np.c_[inputs.prod(1) > 0, inputs[:, 0] > 1]
    inputs = inputs * (100, 0.1) + 50
    network = trained(cross_entropy(inputs, targets, np.ones(2000)), [12, 8, 2], 600, skip=skip)
    assert np.mean((network(inputs.T) > 0) == targets.T) > 0.97
