"""The speed of `segment` beside its peers, of the command, and how every job grows with size."""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from PIL import Image
from scipy import sparse

import mrfseg
from benchmarks import accuracy
from benchmarks.problems import blobs
from benchmarks.timing import describe_machine, fastest

Call = Callable[[], Any]
TRIVIAL_NUMBA = "import numba\n@numba.njit(cache=True)\ndef add(x):\n    return x + 1\nadd(1)\n"
_KINDS = {"usual": (1, 2), "clean": (1, 5), "fine": (0.5, 2), "very noisy": (2.5, 1)}
"""The size of the regions, and the gap between classes in deviations of the noise."""


def layout(shape: tuple[int, ...], k: int, size: float = 1) -> np.ndarray:
    """Classes from 0 up, in regions of this relative `size`. Large images repeat one layout."""
    width, rng = size * (12 if len(shape) == 2 else 4), np.random.default_rng()
    classes = blobs(tuple(min(side, 1000) for side in shape), k, width, rng).astype(np.uint8)
    return np.pad(classes, [(0, max(side - 1000, 0)) for side in shape], "wrap")


def noisy(classes: np.ndarray, gap: float = 2) -> np.ndarray:
    """8-bit pixels whose classes lie `gap` deviations apart."""
    levels = classes * gap + 4 + np.random.default_rng().standard_normal(classes.shape, np.float32)
    return (levels * (255 / (int(classes.max()) * gap + 8))).clip(0, 255).astype(np.uint8)


def peak_bytes(call: Call) -> int:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def raced(ours: Call, theirs: Call, runs: int = 3) -> tuple[float, float]:
    """The best time of each. Both run once untimed, so imports are left out, and then in turns."""
    ours(), theirs()
    times = [[fastest(call, 1)[0] for call in (ours, theirs)] for _ in range(runs)]
    return tuple(np.min(times, axis=0))


def blur_and_otsu(image: np.ndarray, k: int) -> np.ndarray:
    from skimage.filters import gaussian, threshold_multiotsu

    smooth = gaussian(image)
    return np.digitize(smooth, threshold_multiotsu(smooth, k))


def brain(data: Path) -> None:
    image, mask = accuracy.load_brain(data, "t1", "mask")
    ours, theirs = raced(
        lambda: mrfseg.segment(image, 3, mask=mask).probabilities,
        partial(accuracy.atropos, image, mask, 3),
    )
    print(f"BrainWeb, with probabilities: {1000 * ours:.0f} ms, {theirs / ours:.1f} times Atropos")


def threshold(data: Path) -> None:
    print("| shape | kind | ms | x blur and Otsu | bytes a pixel | errors | theirs |")
    print("| --- " * 7 + "|")
    cases = [((side, side), "usual") for side in (256, 1000)]
    for shape, kind in (*cases, *product([(4000, 4000), (252, 252, 252)], _KINDS)):
        size, gap = _KINDS[kind]
        image = noisy(truth := layout(shape, 3, size), gap)
        ours, theirs = partial(mrfseg.segment, image, 3), partial(blur_and_otsu, image, 3)
        own, other = raced(ours, theirs)
        print(
            f"| {'x'.join(map(str, shape))} | {kind} | {1000 * own:.0f} | {other / own:.2f} "
            f"| {peak_bytes(ours) / image.size:.1f} | {np.mean(ours().labels != truth + 1):.2%} "
            f"| {np.mean(theirs() != truth):.2%} |"
        )


def regions(data: Path) -> None:
    from skimage.segmentation import felzenszwalb

    photos = [np.array(Image.open(p)) for p in sorted(data.glob("bsds/images/val/*.jpg"))[::20]]
    times = [
        raced(partial(mrfseg.regions, p), partial(felzenszwalb, p, 500, 0.8, 1000)) for p in photos
    ]
    ours, theirs = np.sum(times, axis=0)
    print(f"regions: {1000 * ours / len(photos):.0f} ms, {theirs / ours:.1f} times Felzenszwalb")


def commands(data: Path) -> None:
    def seconds(*arguments: object, runs: int = 5, **variables: str) -> float:
        command = [sys.executable, *map(str, arguments)]
        options = {"check": True, "capture_output": True, "env": os.environ | variables}
        return fastest(partial(subprocess.run, command, **options), runs)[0]

    with tempfile.TemporaryDirectory() as name:
        folder, command = Path(name), ("-m", "mrfseg.cli")
        (folder / "trivial.py").write_text(TRIVIAL_NUMBA)
        Image.fromarray(noisy(layout((256, 256), 3))).save(folder / "in.png")
        segment = (*command, "segment", "--overwrite", "-k", 3)
        small = (*segment, folder / "in.png", "-o", folder / "out.png")
        brain = (*segment, data / "brainweb/t1.nii.gz", "--mask", data / "brainweb/mask.nii.gz")
        numpy, numba = seconds("-c", "import numpy"), seconds(folder / "trivial.py")
        first = seconds(*small, runs=1, NUMBA_CACHE_DIR=str(folder / "cache"))
        rows = [
            ("`--help`", seconds(*command, "--help"), "`import numpy`", numpy),
            ("`segment`, 256x256", seconds(*small), "one cached Numba call", numba),
            ("the same, on its first run", first, "the same", numba),
            (
                "`segment`, BrainWeb",
                seconds(*brain, "-o", folder / "out.nii.gz"),
                "the same",
                numba,
            ),
        ]
    print("| command | seconds | against | times as long |\n" + "| --- " * 4 + "|")
    for job, taken, yardstick, length in rows:
        print(f"| {job} | {taken:.2f} | {yardstick} | {taken / length:.2f} |")


def jobs(side: int, folder: Path) -> Iterator[tuple[str, Call]]:
    """Each feature, on a square of this side or a cube of as many pixels."""
    image, rng = noisy(truth := layout((side, side), 3)), np.random.default_rng(0)
    strokes = np.zeros_like(truth)
    strokes[20::64] = truth[20::64] + 1
    yield "`segment`", partial(mrfseg.segment, image, 3)
    yield '`segment`, `mask="auto"`', partial(mrfseg.segment, np.pad(image, 40), 3, mask="auto")
    yield (
        "`segment` from strokes",
        partial(mrfseg.segment, image, seeds=strokes, features="texture"),
    )
    coarse = np.eye(3, dtype=np.float32)[truth].reshape(side // 16, 16, -1, 16, 3).mean(axis=(1, 3))
    yield "`refine` from stride 16", partial(mrfseg.refine, coarse, image)
    yield "`objects`, split", partial(mrfseg.objects, truth == 2, image, split=True)
    bands = np.dstack([image, *(noisy(truth) for _ in range(5))])
    yield "`regions`, 6 bands", partial(mrfseg.regions, bands, channel_axis=-1)
    cube = round(side ** (2 / 3))
    ball = np.linalg.norm(np.indices((cube,) * 3) - cube / 2, axis=0) < cube / 3
    marks = np.zeros(ball.shape, np.uint8)
    marks[cube // 2, :: cube // 6] = 2 - ball[cube // 2, :: cube // 6]
    yield "`cutout` of a volume", partial(mrfseg.cutout, noisy(ball), marks, channel_axis=None)
    levels = np.arange(8, dtype=np.int32)
    costs, table = (
        np.abs(image[..., None] - 32 * levels),
        np.abs(levels - levels[:, None]).clip(0, 3),
    )
    yield "`minimize` with a table", partial(mrfseg.minimize, costs, 20, pair_costs=table)
    nodes = rng.permutation(side * side).reshape(side, side)
    ends = [np.r_[nodes[at].ravel(), nodes.T[at].ravel()] for at in (np.s_[1:], np.s_[:-1])]
    graph = sparse.coo_array((np.full(len(ends[0]), 20), np.sort(ends, axis=0)), (side**2,) * 2)
    shuffled = costs.reshape(-1, 8)[np.argsort(nodes.ravel()), 2:6]
    yield "`minimize` on a graph", partial(mrfseg.minimize, shuffled, graph)
    yield "writing polygons", partial(mrfseg.io.write, folder / "labels.gpkg", truth + 1)
    yield "writing surfaces", partial(mrfseg.io.write, folder / "ball.stl", ball.astype(np.uint8))


def growth(data: Path) -> None:
    print("| job | ms | time at 10x | memory at 10x |\n" + "| --- " * 4 + "|")
    with tempfile.TemporaryDirectory() as name:
        for (job, small), (_, large) in zip(
            jobs(512, Path(name)), jobs(1616, Path(name)), strict=True
        ):
            first, second = raced(small, large, runs=2)
            memory = peak_bytes(large) / peak_bytes(small)
            print(
                f"| {job} | {1000 * first:.0f} | {second / first:.1f} | {memory:.1f} |", flush=True
            )


PARTS: dict[str, Callable[[Path], None]] = {
    part.__name__: part for part in (brain, threshold, regions, commands, growth)
}


def main(
    parts: Annotated[list[str] | None, typer.Argument(help=f"Some of: {', '.join(PARTS)}.")] = None,
    data: Path = Path("../shared/data"),
) -> None:
    print(describe_machine("antspyx", "scikit-image"))
    for name in parts or PARTS:
        print()
        PARTS[name](data)


if __name__ == "__main__":
    typer.run(main)
