"""The figures of docs/objects.md: `python -m benchmarks.objects [PART]...`."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from PIL import Image
from scipy import ndimage
from skimage import feature, filters, measure, morphology, segmentation

import mrfseg
from benchmarks.timing import describe_machine, fastest

CRUMB_PIXELS = 10
HEADING = "| task | objects | mrfseg, s | scikit-image, s | ratio |\n" + "| --- " * 5 + "|"


def distance_watershed(mask: np.ndarray, min_distance: int) -> np.ndarray:
    distances = ndimage.distance_transform_edt(mask)
    peaks = feature.peak_local_max(distances, min_distance, exclude_border=False)
    markers = np.zeros(mask.shape, np.int32)
    markers[tuple(peaks.T)] = np.arange(1, len(peaks) + 1)
    return segmentation.watershed(-distances, markers, mask=mask)


def nuclei(data: Path) -> Iterator[str]:
    """Both sides take the rarer of their two classes for the nuclei."""
    scores: dict[tuple[str, bool], list[float]] = {}
    for path in sorted((data / "nuclei/images").iterdir()):
        scan, truth = (
            mrfseg.io.read(path),
            np.array(Image.open(data / "nuclei/instances" / path.name)),
        )
        result = mrfseg.segment(scan, 2)
        ours = result.labels == result.classes[result.counts.argmin()]
        grey = scan.channels_last.mean(axis=-1)
        otsu = grey > filters.threshold_otsu(grey)
        otsu ^= otsu.mean() > 0.5
        cleaned = morphology.remove_small_objects(
            ndimage.binary_fill_holes(otsu), max_size=CRUMB_PIXELS - 1
        )
        for tidy in (False, True):
            found = {
                "mrfseg": mrfseg.objects(ours, split=True, min_size=CRUMB_PIXELS * tidy).labels
            }
            for gap in (5, 7, 10):
                name = f"Otsu and a watershed, peaks {gap} pixels apart"
                found[name] = distance_watershed(cleaned if tidy else otsu, gap)
            for name, labels in found.items():
                f1 = mrfseg.metrics.object_scores(truth, labels).f1
                scores.setdefault((name, tidy), []).append(f1)
    yield f"| method | F1 | F1 without objects under {CRUMB_PIXELS} pixels |\n| --- | --- | --- |"
    for name in found:
        yield f"| {name} | {np.mean(scores[name, False]):.3f} | {np.mean(scores[name, True]):.3f} |"


def porosity(data: Path) -> Iterator[str]:
    yield (
        "| slice | mrfseg | truth in our outline | truth in its convex hull |\n"
        + "| --- " * 4
        + "|"
    )
    for path in sorted((data / "sandstone/images").iterdir()):
        scan = mrfseg.io.read(path)
        truth = np.array(Image.open(data / "sandstone/labels" / f"{path.stem}.png"))
        labels = mrfseg.segment(scan, 4, mask="auto").labels
        inside, hull = labels > 0, morphology.convex_hull_image(truth > 1)
        shares = (np.mean(pixels == 1) for pixels in (labels[inside], truth[inside], truth[hull]))
        yield f"| {path.stem} | " + " | ".join(f"{share:.1%}" for share in shares) + " |"


def blobs(shape: tuple[int, ...], width: float, share: float) -> tuple[np.ndarray, np.ndarray]:
    field = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal(shape, "f4"), width)
    return field > np.quantile(field, 1 - share), field


def regionprops(mask: np.ndarray, image: np.ndarray) -> dict[str, np.ndarray]:
    wanted = ("area", "equivalent_diameter_area", "centroid", "bbox", "intensity_mean")
    labels = measure.label(mask, connectivity=1)
    return measure.regionprops_table(labels, image, (*wanted, "inertia_tensor_eigvals"))


def measuring(_: Path) -> Iterator[str]:
    mask, image = blobs((2750, 2750), 1.2, 0.15)
    yield HEADING
    yield row(
        "measure 2750 x 2750", *(partial(f, mask, image) for f in (mrfseg.objects, regionprops))
    )


def splitting(_: Path) -> Iterator[str]:
    yield HEADING
    for shape in ((2048, 2048), (160, 160, 160)):
        mask = blobs(shape, 4, 0.25)[0]
        task = f"split {' x '.join(map(str, shape))}"
        yield row(
            task, partial(mrfseg.objects, mask, split=True), partial(distance_watershed, mask, 7)
        )


def row(task: str, ours: Callable[[], mrfseg.Objects], theirs: Callable[[], object]) -> str:
    (seconds, found), peer = fastest(ours), fastest(theirs)[0]
    return f"| {task} | {found.count:,} | {seconds:.2f} | {peer:.2f} | {peer / seconds:.1f} |"


PARTS = {part.__name__: part for part in (nuclei, porosity, measuring, splitting)}


def main(
    parts: Annotated[list[str] | None, typer.Argument(help=f"Some of: {', '.join(PARTS)}.")] = None,
    data: Path = Path("../shared/data"),
) -> None:
    print(describe_machine("scikit-image"))
    for name in parts or PARTS:
        for line in ("", *PARTS[name](data)):
            print(line, flush=True)


if __name__ == "__main__":
    typer.run(main)
