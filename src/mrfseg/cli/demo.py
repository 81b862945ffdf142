"""`mrfseg demo`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

from mrfseg.cli.console import WrongCall, show


def demo(
    output: Annotated[
        Path, Option("--output", "-o", metavar="FOLDER", help="Where the pictures go.")
    ] = Path("mrfseg-demo"),
) -> None:
    """Segment a generated picture of noisy cells, and show how it went."""
    import numpy as np
    from PIL import Image

    from mrfseg import io, samples
    from mrfseg.api import segment
    from mrfseg.cli import planning, startup, watching
    from mrfseg.io.atomic import staging
    from mrfseg.io.colours import label_colours

    names = ("cells", "truth", "labels", "comparison")
    paths = {name: output / f"{name}.png" for name in names}
    # The note marks the folder as the demo's own, so that a second run may replace its files.
    note = output / "mrfseg-demo.txt"
    if output.is_file():
        raise WrongCall(f"{output}: this is a file, where a folder is needed")
    if not note.exists() and (taken := [path for path in paths.values() if path.exists()]):
        raise WrongCall(f"{taken[0]}: it exists, and is not the demo's; choose a folder with -o")
    output.mkdir(parents=True, exist_ok=True)
    image, truth = samples.cells()

    def work() -> tuple[np.ndarray, np.ndarray]:
        startup.load_numba()
        labels = segment(image, 3).labels
        means = np.array([image[truth == code].mean() for code in (1, 2, 3)])
        alone = 1 + np.abs(image[..., None] - means).argmin(-1)
        panels = [np.dstack([image] * 3), label_colours()[alone], label_colours()[labels]]
        with staging() as stage:
            stage(note).write_text("`mrfseg demo` made this folder, and replaces its pictures.\n")
            Image.fromarray(image).save(stage(paths["cells"]))
            io.write(stage(paths["truth"]), truth)
            io.write(stage(paths["labels"]), labels)
            io.write(stage(paths["comparison"]), np.hstack(panels))
        return alone, labels

    alone, labels = watching.watched(work, planning.Plan([planning.Job("demo")]))
    cells, again = (shlex.quote(str(path)) for path in (paths["cells"], output / "mine.png"))
    show(f"Segmented a noisy {len(image)} x {len(image)} picture of cells into 3 classes.")
    show(f"  each pixel by itself, given the true means: {np.mean(alone == truth):.1%} right")
    show(f"  mrfseg, given only the number of classes:   {np.mean(labels == truth):.1%} right")
    show(f"See the picture and both results side by side in {paths['comparison']}")
    show(f"Run it yourself: mrfseg segment {cells} -k 3 -o {again}")
