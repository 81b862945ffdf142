"""Images whose classes differ in texture alone."""

import numpy as np
from scipy.ndimage import gaussian_filter


def woven(shape=(160, 192), seed=0, cell=48):
    """Fine and coarse noise of one mean and variance in a chequer, its truth, and strokes."""
    rng = np.random.default_rng(seed)
    truth = ((np.indices(shape) // cell).sum(axis=0) % 2 + 1).astype(np.uint8)
    fine, coarse = (gaussian_filter(rng.normal(size=shape), sigma) for sigma in (0.5, 1.5))
    image = 100 + 10 * np.where(truth == 1, fine / fine.std(), coarse / coarse.std())
    *across, along = np.indices(shape) % cell
    painted = np.all([at == cell // 4 for at in across], axis=0) & (
        abs(along - cell / 2) < cell / 3
    )
    return image, truth, truth * painted
