"""Labels as a DICOM segmentation (SEG) of the series that they were made from, by highdicom.

Unlike every other output, it carries the patient and the study: an archive files it by those.
"""

import io
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from mrfseg import __version__
from mrfseg.errors import InputError, require
from mrfseg.io import formats
from mrfseg.io.colours import label_colour
from mrfseg.io.geometry import arrange
from mrfseg.io.scan import naming

pydicom, highdicom = require("pydicom", "medical"), require("highdicom", "medical")

_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber"),
    *("StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
_LABEL_BYTES = 64
_MOST_BINARY_SEGMENTS = 255
_MOST_FRAMES_KEPT_EMPTY = 2000
_SERIES_NUMBER_STEP = 1000


def write(path: Path, result: formats.Output) -> None:
    labels, slices = arrange(result.array, result.axes, "ZYX"), result.geometry.dicom_slices
    sources = [_header(file) for file in dict.fromkeys(file for file, _ in slices)]
    frames = sum(int(source.get("NumberOfFrames") or 1) for source in sources)
    if labels.shape != (frames, sources[0].Rows, sources[0].Columns):
        raise InputError(f"{path.name}: a SEG must cover each frame of its source; use .nii.gz")
    if labels.dtype not in (np.uint8, np.uint16):
        raise InputError(f"{path.name}: a SEG's labels must lie from 0 to 65,535; use .nii.gz")
    if len(sources) == 1:
        labels = labels[np.argsort([frame for _, frame in slices])]
    codes = sorted({*np.unique(labels).tolist(), *result.class_names} - {0}) or [1]
    # Viewers know binary segments best, but those are numbered from 1 with no gap.
    binary = codes[-1] <= min(2 * len(codes), _MOST_BINARY_SEGMENTS)
    codes = list(range(1, codes[-1] + 1)) if binary else codes
    file = io.BytesIO()
    try:
        with warnings.catch_warnings():
            # Remarks on a source's elements may quote them. Filters bind other threads too.
            warnings.filterwarnings("ignore", module=f"highdicom|pydicom|{__name__}")
            segmentation = highdicom.seg.Segmentation(
                sources,
                np.ascontiguousarray(labels),
                "BINARY" if binary else "LABELMAP",
                [_described(code, result) for code in codes],
                series_instance_uid=highdicom.UID(),
                series_number=int(sources[0].get("SeriesNumber") or 0) % 10**6
                + _SERIES_NUMBER_STEP,
                sop_instance_uid=highdicom.UID(),
                instance_number=1,
                manufacturer="mrfseg",
                manufacturer_model_name="mrfseg",
                software_versions=__version__,
                device_serial_number="0",
                series_description="mrfseg labels",
                specific_character_set="ISO_IR 192",
                omit_empty_frames=frames * len(codes) > _MOST_FRAMES_KEPT_EMPTY,
            )
            segmentation.save_as(file, enforce_file_format=True)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path.name}: a SEG cannot refer to this source ({error}); use .nii.gz"
        ) from error
    path.write_bytes(file.getbuffer())


def _header(file: Path) -> Any:
    with naming(file):
        source = pydicom.dcmread(file, stop_before_pixels=True, force=True)
        source.decode()
    for keyword in _MAY_BE_EMPTY:  # Anonymisers remove what the standard only lets be empty.
        source.setdefault(keyword, "")
    return source


def _described(code: int, result: formats.Output) -> Any:
    # A label is one short line, in which a backslash would start a second value.
    name = "".join(c if c.isprintable() else " " for c in result.class_names.get(code, ""))
    name = name.replace("\\", "/").encode()[:_LABEL_BYTES].decode(errors="ignore").strip()
    concept = highdicom.sr.CodedConcept
    tissue = concept("85756007", "SCT", "Tissue")
    return highdicom.seg.SegmentDescription(
        code,
        name or f"class {code}",
        tissue,
        tissue,
        "SEMIAUTOMATIC",
        highdicom.AlgorithmIdentificationSequence(
            "mrfseg", concept("123110", "DCM", "Artificial Intelligence"), __version__
        ),
        display_color=highdicom.color.CIELabColor.from_rgb(
            *label_colour(code, result.class_colours)
        ),
    )
