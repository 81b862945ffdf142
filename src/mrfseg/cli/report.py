"""The page that `--report` asks for."""

import re
import shlex
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mrfseg.cli.console import Record, WrongCall, current_input
from mrfseg.errors import require
from mrfseg.io import Scan

if TYPE_CHECKING:
    from mrfseg.cli.planning import Job
    from mrfseg.report.pages import Card

_MOST_PICTURES = 96


class Report:
    """Gathers what a page shows, from before planning on. Without a path, it does nothing."""

    def __init__(self, path: Path | None = None, batch_size: int = 0) -> None:
        self.path, self.batch_size = path, batch_size
        self.command = shlex.join(["mrfseg", *sys.argv[1:]])
        self._warnings: dict[str, list[str]] = defaultdict(list)
        self._cards: dict[str, Card] = {}
        if path is None:
            return
        if path.suffix.lower() not in (".html", ".htm"):
            raise WrongCall(f"{path}: a page's name must end in .html")
        for library in ("jinja2", "matplotlib"):
            require(library, "report")
        tell = warnings.showwarning

        def keep(message: Any, *details: Any, **more: Any) -> None:
            self._warnings[current_input.get()].append(str(message))
            tell(message, *details, **more)

        warnings.showwarning = keep  # `console.reporting` puts the old one back.

    def add(
        self,
        job: "Job",
        scan: Scan,
        result: Any,
        names: Mapping[int, str] | None = None,
        strokes: Scan | None = None,
        box: tuple[slice, ...] | None = None,
    ) -> None:
        """Show one input's result. A `box` has a slice for each axis of the grid."""
        if self.path is None:
            return
        from mrfseg.report import findings, pages

        found = findings.findings(result, scan, names)
        found.strokes, found.box = strokes, box
        if self.batch_size:
            pictured = len(self._cards) % ceil(self.batch_size / _MOST_PICTURES) == 0
            self._cards[job.name] = pages.card(found, self._warnings[job.name], pictured)
        else:
            self.save(job.stage, pages.job_page(found, job.name, self.command, self.warned()))

    def write_batch(self, stage: Callable[[Path], Path], records: list[Record]) -> None:
        """The page of one input is staged by `add`, with its other outputs."""
        if self.path:
            from mrfseg.report import pages

            failures = {each["input"]: _reason(each) for each in records if "error" in each}
            cards = {r["input"]: self._cards[r["input"]] for r in records if "error" not in r}
            self.save(stage, pages.batch_page(cards, failures, self.command, self._warnings[""]))

    def warned(self) -> list[str]:
        return list(dict.fromkeys(text for texts in self._warnings.values() for text in texts))

    def save(self, stage: Callable[[Path], Path], page: str) -> None:
        assert self.path
        stage(self.path).write_text(page, "utf-8", "backslashreplace")


def _reason(failure: Record) -> str:
    """Without a library's own words on a damaged file, which may quote a patient's header."""
    reason = failure["error"].removeprefix(f"{failure['input']}: ")
    return re.sub(r"(?<=damaged) \(.*", "", reason)
