"""A generated image to try things on, with its true labels."""

import numpy as np


def cells(side: int = 384, noise: float = 30.0, seed: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """A noisy uint8 picture of cells, and its truth: 1 background, 2 cytoplasm, 3 nucleus."""
    rng = np.random.default_rng(seed)
    truth = np.ones((side, side), np.uint8)
    rows, columns = np.mgrid[:side, :side]
    pitch = 96
    for place in np.ndindex(-(-side // pitch), -(-side // pitch)):
        row, column = (np.array(place) + rng.uniform(0.38, 0.62, 2)) * pitch
        angle = np.arctan2(rows - row, columns - column)
        waves = sum(0.2 / lobes * np.cos(lobes * angle + rng.uniform(0, 7)) for lobes in (2, 3, 5))
        distance = np.hypot(rows - row, columns - column) / (1 + waves) / rng.uniform(30, 38)
        truth[distance < 1] = 2
        truth[distance < 0.45] = 3
    image = np.array([0, 75, 128, 181])[truth] + rng.normal(0, noise, truth.shape)
    return image.round().clip(0, 255).astype(np.uint8), truth
