"""Our Gaussian beside SciPy's: `python -m benchmarks.filters`."""

from functools import partial

import numpy as np
from scipy import ndimage

from benchmarks.timing import describe_machine, fastest
from mrfseg.features.filters import blur


def main() -> None:
    print(describe_machine("scipy"))
    for shape in ((321, 481), (2048, 2048), (128, 128, 128)):
        image = np.random.default_rng(0).random(shape, np.float32)
        for sigma in (1, 4):
            ours, _ = fastest(partial(blur, image, [sigma] * image.ndim), 3)
            theirs, _ = fastest(
                partial(ndimage.gaussian_filter, image, sigma, mode="nearest", truncate=3), 3
            )
            print(f"{shape}, sigma {sigma}: {ours * 1e3:.1f} ms, SciPy {theirs * 1e3:.1f} ms")


if __name__ == "__main__":
    main()
