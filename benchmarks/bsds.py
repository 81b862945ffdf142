"""BSDS500 (Arbelaez, Maire, Fowlkes and Malik) in its official layout."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import typer
from PIL import Image
from scipy.io import loadmat


class Photograph(NamedTuple):
    name: str
    rgb: np.ndarray
    truths: list[np.ndarray]


def photographs(data: Path, split: str, most: int | None = None) -> Iterator[Photograph]:
    """The split in order of name; or `most` photographs, evenly spaced through it."""
    paths = sorted((data / "bsds/images" / split).glob("*.jpg"))
    if not paths:
        raise typer.BadParameter(f"no photographs under {data}/bsds/images/{split}")
    count = min(most or len(paths), len(paths))
    for path in (paths[index * len(paths) // count] for index in range(count)):
        marked = loadmat(data / "bsds/groundTruth" / split / f"{path.stem}.mat")["groundTruth"][0]
        truths = [person["Segmentation"][0, 0] for person in marked]
        yield Photograph(path.stem, np.array(Image.open(path)), truths)
