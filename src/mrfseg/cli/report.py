"""The page that `--report` asks for."""

import re
import shlex
import sys
import warnings
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mrfseg.cli.console import Record, WrongCall, current_input
from mrfseg.cli.summary import frame_title
from mrfseg.errors import require
from mrfseg.io import Scan
from mrfseg.io.atomic import Stage

if TYPE_CHECKING:
    from mrfseg.cli.planning import Job
    from mrfseg.report.batch import Card

_MOST_PICTURES, _MOST_FRAME_PICTURES = 96, 24


class Report:
    """Gathers what a page shows, from before planning on. Without a path, it does nothing."""

    def __init__(self, path: Path | None = None, batch_size: int = 0) -> None:
        self.path, self.batch_size = path, batch_size
        self.command = shlex.join(["mrfseg", *sys.argv[1:]])
        self._warnings: dict[str, list[str]] = defaultdict(list)
        self._cards: dict[str, dict[int, tuple[str, Card]]] = defaultdict(dict)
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
        colours: Mapping[int, str] | None = None,
    ) -> None:
        """Show one input's result. A `box` has a slice for each axis of the grid."""
        if self.path is None:
            return
        from mrfseg.report import batch, pages, readers

        found = replace(
            readers.findings(result, scan, names),
            colours=colours or (strokes.class_colours if strokes else {}),
            strokes=strokes.data if strokes and not job.tiled else None,
            box=box,
        )
        if self.batch_size:
            pictured = _is_pictured(len(self._cards), self.batch_size)
            card = batch.Card.of(found, self._warnings[job.name], pictured)
            self._cards[job.name][0] = job.name, card
        else:
            self.save(job.stage, pages.job_page(found, job.name, self.command, self.warned()))

    def add_frame(
        self,
        job: "Job",
        result: Any,
        colours: Mapping[int, str],
        title: str,
        place: int,
        count: int,
    ) -> None:
        """Show the frame at this `place` among the `count` that the job has."""
        if self.path:
            from mrfseg.report import batch, readers

            found = replace(readers.findings(result), colours=colours)
            pictured = _is_pictured(place, count * max(self.batch_size, 1), _MOST_FRAME_PICTURES)
            title = f"{job.name}, {title}" if self.batch_size else title
            self._cards[job.name][place] = title, batch.Card.of(found, (), pictured)

    def add_earlier(self, job: "Job", record: Record) -> None:
        """List what an earlier run recorded for this job."""
        if self.path:
            from mrfseg.report import batch

            for place, each in enumerate(record.get("frames", [record])):
                if "error" not in each:
                    title = ", ".join(filter(None, [job.name, frame_title(each)]))
                    self._cards[job.name][place] = title, batch.Card.of_summary(each)

    def write(self, stage: Stage, records: list[Record]) -> None:
        """Write the page of a batch or of frames. That of one image is staged by `add`."""
        if not (self.path and (self.batch_size or self._cards)):
            return
        from mrfseg.report.batch import batch_page

        failures = {each["input"]: _reason(each) for each in records if "error" in each}
        done = [each["input"] for each in records if "error" not in each]
        cards = dict(pair for name in done for _, pair in sorted(self._cards[name].items()))
        framed = [each["input"] for each in records if "frames" in each]
        warned = [*self._warnings[""], *(f"{n}: {w}" for n in framed for w in self._warnings[n])]
        film = None if self.batch_size else done[0]
        self.save(stage, batch_page(cards, failures, self.command, warned, film))

    def warned(self) -> list[str]:
        return list(dict.fromkeys(text for texts in self._warnings.values() for text in texts))

    def save(self, stage: Stage, page: str) -> None:
        assert self.path
        stage(self.path).write_text(page, "utf-8", "backslashreplace")


def _is_pictured(place: int, count: int, most: int = _MOST_PICTURES) -> bool:
    return place % ceil(count / most) == 0


def _reason(failure: Record) -> str:
    """Leave out a library's own words on a damaged file, which may quote a patient's header."""
    reason = failure["error"].removeprefix(f"{failure['input']}: ")
    return re.sub(r"(?<=damaged) \(.*", "", reason)
