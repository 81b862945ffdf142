"""How the jobs' time and memory grow with ten times the pixels, under `features="pretrained"`."""

import time
import tracemalloc
from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image
from skimage import data

import mrfseg
from mrfseg.features.pretrained.patches import _remembered


def jobs(side: int) -> dict[str, Callable]:
    """A photograph with noise of its own at this size, and strokes at the same places in it."""
    photo = np.array(Image.fromarray(data.astronaut()).resize((side, side)))
    photo = np.uint8(np.random.default_rng(0).normal(photo, 4).clip(0, 255))
    strokes = np.zeros((512, 512), np.uint8)
    strokes[280:480:40, 80:240], strokes[20:220:40, 310:350] = 1, 2
    strokes = np.array(Image.fromarray(strokes).resize((side, side), Image.Resampling.NEAREST))
    return {
        "segment": partial(mrfseg.segment, photo, seeds=strokes, channel_axis=-1),
        "cutout": partial(mrfseg.cutout, photo, strokes),
        "regions": partial(mrfseg.regions, photo),
    }


def cost(job: Callable) -> np.ndarray:
    """CPU seconds on one thread, and peak bytes, with no features remembered."""
    with mrfseg.threads(1):
        _remembered.cache_clear()
        tracemalloc.start()
        job(features="pretrained")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        _remembered.cache_clear()
        start = time.process_time()
        job(features="pretrained")
        return np.array([time.process_time() - start, peak])


if __name__ == "__main__":
    print("| job | CPU seconds | MB | time at 10x | memory at 10x |")
    for (name, small), large in zip(jobs(512).items(), jobs(1619).values(), strict=True):
        small(features="pretrained")  # The backbone and the kernels load here.
        (seconds, peak), (time_ratio, memory_ratio) = (first := cost(small)), cost(large) / first
        print(
            f"| {name} | {seconds:.2f} | {peak / 1e6:.0f} | {time_ratio:.1f} | {memory_ratio:.1f} |"
        )
