"""`mrfseg.cutout` beside OpenCV's `grabCut` on the GrabCut photographs, or on objects of BSDS500.

The constants were chosen on the GrabCut pictures and `bsds-train`, and not on `bsds-val`.
"""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import cv2
import numpy as np
import typer
from PIL import Image

import mrfseg
from benchmarks.cutout_objects import bsds_objects
from benchmarks.timing import describe_machine, fastest
from mrfseg.features.pretrained.patches import _remembered

Pictures = Literal["grabcut", "bsds-train", "bsds-val"]
Given = Literal["scribbles", "box", "both"]
Box = tuple[int, int, int, int]


class Photograph(NamedTuple):
    name: str
    rgb: np.ndarray
    scribbles: np.ndarray
    box: Box
    truth: np.ndarray
    """255 on the object, and 128 where nothing is scored."""

    def hints(self, given: Given) -> tuple[np.ndarray | None, Box | None]:
        return (
            None if given == "box" else self.scribbles,
            None if given == "scribbles" else self.box,
        )

    def iou(self, found: np.ndarray) -> float:
        truth = self.truth == 255
        return float((found & truth).sum() / ((found | truth) & (self.truth != 128)).sum())


def photographs(data: Path, which: Pictures) -> Iterator[Photograph]:
    if which.startswith("bsds"):
        yield from (Photograph(*each) for each in bsds_objects(data, which.removeprefix("bsds-")))
        return
    for path in sorted((data / "grabcut/images").iterdir()):
        scribbles, box, truth = (
            np.array(Image.open(data / "grabcut" / kind / f"{path.stem}.png"))
            for kind in ("scribbles", "box", "truth")
        )
        rows, columns = np.nonzero(box == 128)
        corners = (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)
        yield Photograph(path.stem, np.array(Image.open(path)), scribbles, corners, truth)


def with_mrfseg(rgb: np.ndarray, scribbles: np.ndarray | None, box: Box | None) -> np.ndarray:
    return mrfseg.cutout(rgb, scribbles, box=box).labels == 1


def with_backbone(rgb: np.ndarray, scribbles: np.ndarray | None, box: Box | None) -> np.ndarray:
    _remembered.cache_clear()  # Or a repeat would find its features ready.
    return mrfseg.cutout(rgb, scribbles, box=box, features="pretrained").labels == 1


def with_opencv(rgb: np.ndarray, scribbles: np.ndarray | None, box: Box | None) -> np.ndarray:
    """Five iterations. Unmarked pixels start as probable background, or in a box as object."""
    state = np.full(rgb.shape[:2], cv2.GC_BGD if box else cv2.GC_PR_BGD, np.uint8)
    if box:
        # It needs some background, so a box that fills the picture leaves out the frame.
        whole = box == (0, 0, *state.shape[::-1])
        state[box[1] + whole : box[3] - whole, box[0] + whole : box[2] - whole] = cv2.GC_PR_FGD
    if scribbles is not None:
        state[scribbles == 1], state[scribbles == 2] = cv2.GC_FGD, cv2.GC_BGD
    cv2.setRNGSeed(0)
    cv2.grabCut(rgb, state, None, np.zeros((1, 65)), np.zeros((1, 65)), 5, cv2.GC_INIT_WITH_MASK)
    return (state == cv2.GC_FGD) | (state == cv2.GC_PR_FGD)


def main(
    data: Path = Path("../shared/data"),
    pictures: Pictures = "grabcut",
    given: Given = "scribbles",
    zoom: Annotated[int, typer.Option(help="Enlarge the pictures this many times.")] = 1,
    pretrained: Annotated[bool, typer.Option(help="Run with the backbone too.")] = True,
    peer: Annotated[bool, typer.Option(help="Run OpenCV too.")] = True,
) -> None:
    print(describe_machine("opencv-python-headless"))
    tools = {"mrfseg": with_mrfseg}
    tools |= {"pretrained": with_backbone} if pretrained else {}
    tools |= {"OpenCV": with_opencv} if peer else {}
    results: dict[str, dict[str, tuple[float, float]]] = {tool: {} for tool in tools}
    for photo in photographs(data, pictures):
        size = [zoom * side for side in photo.truth.shape[::-1]]
        photo = Photograph(
            photo.name,
            np.array(Image.fromarray(photo.rgb).resize(size)),
            photo.scribbles.repeat(zoom, 0).repeat(zoom, 1),
            tuple(zoom * int(corner) for corner in photo.box),
            photo.truth.repeat(zoom, 0).repeat(zoom, 1),
        )
        for tool, cut in tools.items():
            runs = 1 if results[tool] else 2  # The first call loads code.
            seconds, found = fastest(partial(cut, photo.rgb, *photo.hints(given)), runs)
            results[tool][photo.name] = (photo.iou(found), seconds)
    for tool, scores in results.items():
        ious, seconds = np.transpose(list(scores.values()))
        print(
            f"{tool:10} mean IoU {ious.mean():.3f}, worst {ious.min():.3f}; "
            f"{1000 * seconds.mean():.0f} ms a picture, of {len(scores)}"
        )
    Path("results").mkdir(exist_ok=True)
    Path(f"results/cutout-{pictures}-{given}-{zoom}.json").write_text(json.dumps(results))


if __name__ == "__main__":
    typer.run(main)
