"""Rerun the study of Flesia et al.: its tables and figures, beside the published values."""

import tomllib
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from enum import StrEnum
from functools import partial
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from matplotlib.figure import Figure
from PIL import Image
from scipy import ndimage

import mrfseg
from benchmarks import phantoms
from benchmarks.phantoms import SETTINGS, noisy
from benchmarks.timing import fastest
from mrfseg.errors import SegmentationWarning
from mrfseg.jobs.inputs import checked_scene
from mrfseg.jobs.segment import job
from mrfseg.jobs.segment.settings import Settings
from mrfseg.metrics import agreement, bootstrap, compare, region_scores, relative_improvement

PUBLISHED = tomllib.loads(Path(__file__).with_name("potts_published.toml").read_text())
# Of the published algorithms only PCVT refits its classes. The order is that of the tables.
AS_PUBLISHED = {
    method: {"method": method, "refit": method == "pcvt", "variance": "class"}
    for method in ("ml", "pcvt", "icm", "graphcut")
}
OURS = {"default": {}} | {m: {"method": m} for m in ("icm", "graphcut", "meanfield", "mesh")}
FILTER_SIZE = 5  # Not published. Of the usual filters, this mean comes closest to their ML column.


class Part(StrEnum):
    CIRCLES = "circles"
    OURS = "ours"
    LOGO = "logo"
    RADIOGRAPHS = "radiographs"
    COVERAGE = "coverage"
    TIMING = "timing"


def table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def gallery(path: Path, rows: dict[str, dict[str, np.ndarray]]) -> str:
    """A row of pictures for each case, with the histogram of its image."""
    first = next(iter(rows.values()))
    columns, (height, width) = 1 + len(first), first["image"].shape
    figure = Figure((2 * columns * width / height, 2.1 * len(rows)), layout="constrained")
    for row, (case, pictures) in zip(
        figure.subplots(len(rows), columns, squeeze=False), rows.items(), strict=True
    ):
        row[0].hist(pictures["image"].ravel(), 64, color="grey")
        row[0].set(yticks=[], ylabel=case)
        for axes, (title, picture) in zip(row[1:], pictures.items(), strict=True):
            axes.imshow(picture, cmap="gray", vmin=1 if picture.dtype.kind in "iu" else None)
            axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(path)
    return f"![{path.stem}]({path.name})"


def true_model(image: np.ndarray, truth: np.ndarray) -> Any:
    classes = [image[truth == label] for label in (1, 2)]
    return mrfseg.Model([[each.mean()] for each in classes], [[[each.var()]] for each in classes])


def as_published(image: np.ndarray, **options: Any) -> mrfseg.Segmentation:
    """`segment` keeps to the paper only for classes that it finds; this does for given ones too."""
    return job.segment(checked_scene(image), replace(Settings.of(**options), as_published=True))


def seconds(work: Callable[[], object]) -> float:
    return fastest(work, 3)[0]


def circles(output: Path, draws: int) -> Iterator[str]:
    """Tables 3 and 4, and Figure 7."""
    truth = phantoms.two_circles()
    for start, filtering in product(("unsupervised", "supervised"), ("unfiltered", "filtered")):
        rows, pictures = [], {}
        for setting in SETTINGS:
            scores = []
            for draw in range(draws):
                image = noisy(truth, setting, draw)
                if filtering == "filtered":
                    image = ndimage.uniform_filter(image, FILTER_SIZE)
                has_modes = filtering == "filtered" or setting in phantoms.BIMODAL
                classes = {"n_classes": 2, "start": "modes" if has_modes else "random"}
                if start == "supervised":
                    classes = {"model": true_model(image, truth)}
                results = {
                    name: as_published(image, **classes, **options).labels
                    for name, options in AS_PUBLISHED.items()
                }
                found = [agreement(truth, each, match="one-to-one") for each in results.values()]
                scores.append([(s.overall_accuracy, s.kappa, s.kappa_se) for s in found])
                pictures[str(setting)] = {"image": image, **results}
            means = np.mean(scores, axis=0)
            published = PUBLISHED[start][filtering][str(setting)]
            rows.append(
                [setting]
                + [
                    f"{ours:.4f} ({theirs:.4f})"
                    for ours, theirs in zip(means[:, 0], published, strict=True)
                ]
                + [f"{kappa:.4f} ± {error:.4f}" for _, kappa, error in means]
            )
        yield f"## Two circles, {start}, {filtering}: accuracy (published), and kappa"
        yield table(["setting", *AS_PUBLISHED, *(f"{name} kappa" for name in AS_PUBLISHED)], rows)
        yield gallery(output / f"circles-{start}-{filtering}.png", pictures)


def ours(output: Path, draws: int) -> Iterator[str]:
    """The unsupervised, unfiltered circles again, with every option but `method` left out."""
    moved = [phantoms.two_circles(phantoms.random_discs(draw)) for draw in range(draws)]
    for place, truths in {"fixed": [phantoms.two_circles()] * draws, "moved": moved}.items():
        rows, pictures = [], {}
        for setting in SETTINGS:
            scores = []
            for draw, truth in enumerate(truths):
                image = noisy(truth, setting, draw + draws * (place == "moved"))
                results = {
                    n: mrfseg.segment(image, 2, **options).labels for n, options in OURS.items()
                }
                scores.append([np.mean(labels == truth) for labels in results.values()])
                pictures[str(setting)] = {"image": image, **results}
            published = PUBLISHED["unsupervised"]["unfiltered"][str(setting)][2:]
            rows.append([setting, *(f"{v:.4f}" for v in (*np.mean(scores, axis=0), *published))])
        yield f"## Two circles, {place} discs: accuracy of mrfseg's defaults"
        yield table(["setting", *OURS, "published icm", "published graphcut"], rows)
        yield gallery(output / f"ours-{place}.png", pictures)


def logo(output: Path) -> Iterator[str]:
    """Table 1 and Figure 8."""
    truth, published = phantoms.logo(), PUBLISHED["logo"]
    image = noisy(truth, phantoms.LOGO_SETTING)
    model = true_model(image, truth)
    segment = partial(as_published, image, model=model)
    results = {name: segment(**options).labels for name, options in AS_PUBLISHED.items()}
    for name in ("mesh", "default"):
        results[name] = mrfseg.segment(image, model=model, **OURS[name]).labels
    baseline = agreement(truth, results["ml"]).overall_accuracy
    rows, gains = [], []
    for index, n_paths in enumerate(published["paths"]):
        run = partial(segment, **AS_PUBLISHED["pcvt"], n_paths=n_paths)
        result = run()
        gains.append(
            relative_improvement(agreement(truth, result.labels).overall_accuracy, baseline)
        )
        rows.append(
            [
                n_paths,
                f"{len(result.energies)} ({published['iterations'][index]})",
                f"{seconds(run):.3f} ({60 * published['minutes'][index]:.0f})",
                f"{gains[-1]:.1f} ({published['improvement'][index]:.1f})",
            ]
        )
    yield "## Logo: PCVT against the number of paths (published, on another logo)"
    yield table(["paths", "iterations", "seconds", "relative improvement, %"], rows)

    figure = Figure((10, 4), layout="constrained")
    by_method, by_paths = figure.subplots(1, 2)
    rows = []
    for name, labels in results.items():
        kappa, gain = bootstrap(truth, labels).kappa, compare(truth, labels, results["ml"])
        found = agreement(truth, labels)
        by_method.vlines(name, *kappa[1:], color="lightgrey", linewidth=8)
        by_method.vlines(name, *found.kappa_interval(), color="black", linewidth=8)
        theirs = (published["others"] | {"pcvt": published["improvement"][-1]}).get(name)
        rows.append(
            [
                name,
                f"{found.overall_accuracy:.4f}",
                "{:.3f} ({:.3f} to {:.3f})".format(*kappa),
                f"{gain.relative_improvement:.1f}" + (f" ({theirs:.1f})" if theirs else ""),
                f"{gain.p_value:.1g}",
            ]
        )
    by_method.set(ylabel="kappa", title="95% intervals: normal (black), block bootstrap (grey)")
    by_paths.semilogx(published["paths"], gains, "o-", label="mrfseg")
    by_paths.semilogx(published["paths"], published["improvement"], "o--", label="published")
    by_paths.set(xlabel="paths", ylabel="relative improvement of PCVT, %")
    by_paths.legend()
    figure.savefig(output / "logo-scores.png")
    yield table(["method", "accuracy", "kappa", "relative improvement, %", "p against ml"], rows)
    yield "![logo scores](logo-scores.png)"
    yield gallery(output / "logo.png", {"logo": {"image": image, **results}})


def radiographs(output: Path, data: Path) -> Iterator[str]:
    """In place of Table 2 and Figures 6 and 9 to 11: teeth against the rest, around the teeth."""
    paths = sorted((data / "dental/images").glob("*.png"))
    if not paths:
        yield f"## Radiographs\n\nLeft out: there are no images in {data / 'dental/images'}."
        return
    methods = AS_PUBLISHED | {"mesh": OURS["mesh"], "default": {}}
    rows, pictures = [], {}
    for path in paths:
        teeth = np.asarray(Image.open(data / "dental/teeth" / path.name).reduce(2)) > 127
        box = ndimage.find_objects(teeth.view(np.uint8))[0]
        image = np.asarray(Image.open(path).reduce(2), np.float32)[box]
        truth = teeth[box] + np.uint8(1)
        seeds = truth * (np.random.default_rng(0).random(truth.shape) < 0.002)
        for case, classes in {"seeded": {"seeds": seeds}, "4 classes": {"n_classes": 4}}.items():
            results = {n: mrfseg.segment(image, **classes, **o).labels for n, o in methods.items()}
            match = None if case == "seeded" else "many-to-one"
            found = [agreement(truth, labels, match=match) for labels in results.values()]
            name = f"{path.stem}, {case}"
            rows.append([name, *(f"{s.overall_accuracy:.3f}, {s.kappa:.3f}" for s in found)])
            pictures[name] = {"image": image, "truth": truth, **results}
    yield "## Radiographs: accuracy, kappa"
    yield table(["image", *methods], rows)
    yield gallery(output / "radiographs.png", pictures)


def coverage(trials: int = 400) -> Iterator[str]:
    """How often 95% intervals hold the long-run value, when a tenth of the pixels are wrong."""
    truth, rate, rng, rows = phantoms.two_circles(), 0.1, np.random.default_rng(1), []
    kappa = phantoms.expected_kappa(truth, rate)
    for blur in (1, 2, 4, 8, 16):
        held = []
        for _ in range(trials):
            labels, rival = (phantoms.with_clustered_errors(truth, rate, blur, rng) for _ in "ab")
            by_blocks = bootstrap(truth, labels)
            intervals = [
                (agreement(truth, labels).kappa_interval(), kappa),
                (by_blocks.kappa[1:], kappa),
                (by_blocks.overall_accuracy[1:], 1 - rate),
                (compare(truth, labels, rival).overall_accuracy[1:], 0),
            ]
            held.append([low <= value <= high for (low, high), value in intervals])
        rows.append([blur, *(f"{share:.1%}" for share in np.mean(held, axis=0))])
    yield "## Coverage of 95% intervals"
    yield table(["blur", "kappa, normal", "kappa, blocks", "accuracy, blocks", "difference"], rows)


def timing() -> Iterator[str]:
    """Whole runs of the mesh methods beside scikit-learn's mixture, which has no context."""
    from skimage.metrics import variation_of_information
    from sklearn.metrics import cohen_kappa_score
    from sklearn.mixture import GaussianMixture

    rows = []
    for setting in SETTINGS:
        image = noisy(phantoms.two_circles(), setting)
        segment = partial(mrfseg.segment, image, 2)
        few, many = (seconds(partial(segment, method="pcvt", n_paths=n)) for n in (20, 250))
        mesh = seconds(partial(segment, method="mesh"))
        peer = seconds(
            partial(GaussianMixture(2, random_state=0).fit_predict, image.reshape(-1, 1))
        )
        times = [f"{1000 * each:.0f}" for each in (few, many, mesh, peer)]
        rows.append([setting, *times, f"{many / few:.2f}", f"{many / peer:.1f}"])
    yield "## Time of a whole run, in milliseconds"
    heading = ["pcvt, N=20", "pcvt, N=250", "mesh", "mixture", "N=250 / N=20", "N=250 / mixture"]
    yield table(["setting", *heading], rows)

    truth = phantoms.two_circles().repeat(8, axis=0).repeat(8, axis=1)
    labels = phantoms.with_clustered_errors(truth, 0.1, 3, np.random.default_rng(0))
    scores = (agreement, cohen_kappa_score, region_scores, variation_of_information)
    times = [f"{1000 * seconds(partial(s, truth.ravel(), labels.ravel())):.1f}" for s in scores]
    yield f"## Time to score {truth.size:,} pixels, in milliseconds"
    yield table([score.__name__ for score in scores], [times])


def main(
    parts: Annotated[list[Part] | None, typer.Argument(help="Left out: all of them.")] = None,
    data: Path = Path("../shared/data"),
    output: Path = Path("results/potts-study"),
    draws: Annotated[int, typer.Option(min=1, help="Noise draws for each setting.")] = 5,
) -> None:
    """Write each part's tables to PART.md in the output folder, with its figures."""
    warnings.simplefilter("ignore", SegmentationWarning)  # Lost classes show in the tables.
    output.mkdir(parents=True, exist_ok=True)
    studies = {
        Part.CIRCLES: circles(output, draws),
        Part.OURS: ours(output, draws),
        Part.LOGO: logo(output),
        Part.RADIOGRAPHS: radiographs(output, data),
        Part.COVERAGE: coverage(),
        Part.TIMING: timing(),
    }
    for part in parts or Part:
        text = "\n\n".join(studies[part]) + "\n"
        (output / f"{part}.md").write_text(text, encoding="utf-8")
        print(text)


if __name__ == "__main__":
    typer.run(main)
