"""The label images in the Berkeley benchmark's MATLAB files."""

from pathlib import Path

from scipy.io.matlab import loadmat, matfile_version

from mrfseg.errors import InputError
from mrfseg.io.scan import Scan, naming


def read_segmentations(path: Path) -> list[Scan]:
    """From a cell array: `groundTruth`, of structs, or `segs`, of label images."""
    with naming(path), path.open("rb") as file:
        if matfile_version(file)[0] > 1:
            raise InputError("MATLAB's version 7.3 cannot be read; save it with -v7")
        variables = loadmat(file, variable_names=["groundTruth", "segs"])
        if "groundTruth" in variables:
            images = [cell["Segmentation"].item() for cell in variables["groundTruth"].flat]
        else:
            images = list(variables["segs"].flat) if "segs" in variables else []
        if not images or images[0].ndim < 2:
            raise InputError("it has no cell array named groundTruth or segs, as Berkeley's do")
    return [Scan(image, sources=(path,)) for image in images]
