"""Draw the manual's pictures from generated images. `mrfseg demo` draws the first one."""

from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

import mrfseg
from mrfseg import samples
from mrfseg.io.colours import label_colours

SIDE = 256
RNG = np.random.default_rng(0)


def save(name: str, *panels: np.ndarray) -> None:
    gap = np.full((SIDE, 6, 3), 255, np.uint8)
    row = np.hstack([part for panel in panels for part in (gap, panel)][1:])
    Image.fromarray(row).quantize(128).save(Path(__file__).with_name(f"{name}.png"), optimize=True)


def grey(image: np.ndarray) -> np.ndarray:
    levels = np.interp(image, np.quantile(image, [0.005, 0.995]), [0, 255])
    return np.dstack([levels.astype(np.uint8)] * 3)


def painted(image: np.ndarray, labels: np.ndarray, opacity: float) -> np.ndarray:
    cover = opacity * (labels > 0)[..., None]
    return (grey(image) * (1 - cover) + label_colours()[labels] * cover).astype(np.uint8)


def noise(*sigmas: float) -> np.ndarray:
    smooth = ndimage.gaussian_filter(RNG.normal(size=(SIDE, SIDE)), sigmas)
    return smooth / smooth.std()


def strokes() -> None:
    """Three textures of the same brightness."""
    truth = np.argmax([noise(30, 30) for _ in range(3)], axis=0)
    image = np.choose(truth, [noise(0, 0), noise(1.2, 1.2), 0.3 * noise(0.6, 0.6)])
    marks = np.zeros(truth.shape, np.uint8)
    for k in range(3):
        room = np.argwhere(ndimage.binary_erosion(truth == k, np.ones((9, 27))))
        for row, column in RNG.choice(room, 8):
            marks[row - 1 : row + 2, column - 11 : column + 12] = k + 1
    labels = mrfseg.segment(image, seeds=marks).labels
    save("strokes", painted(image, marks, 1), painted(image, labels, 0.6))


def objects() -> None:
    """Grains that touch."""
    centres = np.ones((SIDE, SIDE), bool)
    places = np.mgrid[16:SIDE:28, 16:SIDE:28].reshape(2, -1) + RNG.integers(-5, 6, (2, 81))
    centres[tuple(places[:, RNG.random(81) < 0.7])] = False
    image = (ndimage.distance_transform_edt(centres) < 12.5) + 0.4 * noise(0, 0)
    grains = mrfseg.segment(image, 2).labels == 2
    found = mrfseg.objects(grains, split=True).labels
    save("objects", grey(image), painted(image, grains * 1, 0.7), painted(image, found, 0.9))


def refine() -> None:
    """Probabilities at a sixteenth of the image's resolution."""
    truth = samples.cells()[1][:SIDE, :SIDE]
    image = truth + 0.15 * noise(0, 0)
    coarse = np.eye(3)[truth - 1].reshape(SIDE // 16, 16, -1, 16, 3).mean(axis=(1, 3))
    blocks = coarse.argmax(axis=-1).repeat(16, axis=0).repeat(16, axis=1) + 1
    labels = mrfseg.refine(coarse, image).labels
    save("refine", grey(image), painted(image, blocks, 0.7), painted(image, labels, 0.7))


if __name__ == "__main__":
    strokes()
    objects()
    refine()
