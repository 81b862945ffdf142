"""The page that `--report` asks for."""

import shlex
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mrfseg.cli.console import Record, WrongCall, current_input
from mrfseg.errors import require
from mrfseg.io import Scan

if TYPE_CHECKING:
    from mrfseg.cli.planning import Job


class Report:
    """Gathers what a page shows, from before planning on. Without a path, it does nothing."""

    def __init__(self, path: Path | None = None, is_batch: bool = False) -> None:
        self.path, self.is_batch = path, is_batch
        self.command = shlex.join(["mrfseg", *sys.argv[1:]])
        self._warnings: dict[str, list[str]] = defaultdict(list)
        self._shown: dict[str, Any] = {}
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
        self, job: "Job", scan: Scan, result: Any, names: Mapping[int, str] | None = None
    ) -> None:
        if self.path is None:
            return
        from mrfseg.report import findings, pages

        found = findings.findings(result, scan, names)
        if self.is_batch:
            self._shown[job.name] = pages.card(found, self._warnings[job.name])
        else:
            self.save(job.stage, pages.job_page(found, job.name, self.command, self.warned()))

    def write_batch(self, stage: Callable[[Path], Path], records: list[Record]) -> None:
        """The page of one input is staged by `add`, with its other outputs."""
        if self.path:
            from mrfseg.report import pages

            cards = [
                (each["input"], None if "error" in each else self._shown[each["input"]])
                for each in records
            ]
            self.save(stage, pages.batch_page(cards, self.command, self._warnings[""]))

    def warned(self) -> list[str]:
        return list(dict.fromkeys(text for texts in self._warnings.values() for text in texts))

    def save(self, stage: Callable[[Path], Path], page: str) -> None:
        assert self.path
        stage(self.path).write_text(page, "utf-8", "backslashreplace")
