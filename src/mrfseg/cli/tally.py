"""The size of each class in a label image, for commands that fit no class model."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from mrfseg.cli.console import show, show_table

if TYPE_CHECKING:
    import numpy as np


def class_sizes(
    labels: "np.ndarray",
    classes: "np.ndarray",
    names: Mapping[int, str],
    pixels: list[int] | None = None,
) -> dict[str, Any]:
    """`pixels` spares the count, where it is known."""
    codes = classes.tolist()
    counts = dict(
        zip(codes, pixels or [int((labels == code).sum()) for code in codes], strict=True)
    )
    total = sum(counts.values())
    return {
        "shape": labels.shape,
        "masked_pixels": labels.size - total,
        "classes": [
            {"label": code, "name": names.get(code), "pixels": count, "fraction": count / total}
            for code, count in counts.items()
        ],
    }


def describe_sizes(record: dict[str, Any], remark: str) -> None:
    masked = f", {record['masked_pixels']:,} masked" if record["masked_pixels"] else ""
    show(f"{record['input']}: {' x '.join(map(str, record['shape']))} pixels{masked}; {remark}")
    rows = [
        [
            f"{each['label']} {each['name'] or ''}".strip(),
            f"{each['pixels']:,}",
            f"{each['fraction']:.1%}",
        ]
        for each in record["classes"]
    ]
    show_table([["label", "pixels", "share"], *rows])
    for path in record["outputs"].values():
        show(f"  wrote {path}")
