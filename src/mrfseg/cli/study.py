"""What a run from a manifest adds to a batch: checks of each row, BIDS's files, and resuming."""

import csv
import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from os.path import relpath
from pathlib import Path

from mrfseg import __version__
from mrfseg.cli.console import Record, WrongCall
from mrfseg.cli.planning import Job, Plan
from mrfseg.errors import FAILURES, InputError
from mrfseg.io import patterns
from mrfseg.io.atomic import Stage

_BIDS_VERSION = "1.10.0"


def check_rows(jobs: Sequence[Job], needs_guides: bool, is_shared: bool) -> None:
    """Fail each job whose guides do not suit it, and make the codes of all seeds agree."""
    names: dict[int, Mapping[int, str]] = {}
    for number, job in enumerate(jobs):
        try:
            if job.header and needs_guides and not (job.guides.seeds or job.guides.priors):
                raise InputError(
                    "it has no seeds or priors: give the number of classes (-k), or let it learn "
                    "from the other rows (--shared-model)"
                )
            if job.header and (seeds := job.guides.tried_on(job.header).get("seeds")):
                names[number] = seeds.class_names
        except FAILURES as error:
            job.fail(error)

    # Each file numbers its own colours or class names, and one may lack some of them.
    pairs = {pair for each in names.values() for pair in each.items()}
    every = sorted({name for _, name in pairs})
    agree = len(pairs) == len(every) == len({code for code, _ in pairs})
    painted = any(name.startswith("#") for name in every)
    for number, own in names.items():
        job = jobs[number]
        if not agree:
            job.guides = replace(job.guides, class_names=dict(enumerate(every, 1)))
        if is_shared and not own and (painted or not agree):
            job.fail(InputError("its seeds are numbers, and other rows' are colours or names"))


def bids_files(folder: Path) -> list[Path]:
    """The table of labels, and a description of the data set unless the folder has one."""
    table, description = folder / "dseg.tsv", folder / "dataset_description.json"
    return [table] if description.exists() else [table, description]


def write_bids_files(stage: Stage, paths: Sequence[Path], rows: Iterable[Record]) -> None:
    """Without its own table, BIDS would read label 1 as grey matter."""
    names = {row["label"]: row["name"] or f"class {row['label']}" for row in rows if "label" in row}
    with stage(paths[0]).open("w", encoding="utf-8", errors="replace", newline="") as file:
        table = csv.writer(file, delimiter="\t", lineterminator="\n")
        table.writerows([("index", "name"), *sorted(names.items())])
    for path in paths[1:]:
        about = {"Name": "mrfseg", "BIDSVersion": _BIDS_VERSION, "DatasetType": "derivative"}
        makers = {"GeneratedBy": [{"Name": "mrfseg", "Version": __version__}]}
        stage(path).write_text(json.dumps(about | makers, indent=2) + "\n", "utf-8")


class Receipts:
    """What each finished row was made from and what it gave, in a hidden folder of the outputs."""

    def __init__(self, output: Path) -> None:
        self.output, self.folder = output, output / ".mrfseg"
        self._fingerprints: dict[str, str] = {}

    def fingerprint(self, plan: Plan, options: object, model: Path | None, is_shared: bool) -> None:
        """Note all that each job's result depends on."""
        jobs = [job for job in plan.jobs if job.header]
        stamps = [self._stamps(job, model) for job in jobs]
        common = _digest([__version__, options, stamps if is_shared else []])
        for job, own in zip(jobs, stamps, strict=True):
            outputs = {kind: relpath(path, self.output) for kind, path in job.outputs.items()}
            guides = job.guides.reading, job.guides.class_names, job.guides.mask is None
            self._fingerprints[job.name] = _digest([common, own, outputs, guides])
        if not self.folder.is_dir():
            plan.new_folders.append(self.folder)

    def skip_what_is_done(self, plan: Plan, overwrite: bool) -> None:
        """Without `overwrite`, only the tables and pages of earlier runs may be replaced."""
        ours = self._shared()
        for path in plan.shared:
            if path.exists() and relpath(path, self.output) not in ours and not overwrite:
                raise WrongCall(f"{path}: it exists; add --overwrite to replace it")
        for job in (job for job in plan.jobs if job.header):
            with suppress(OSError, ValueError, KeyError):
                receipt = json.loads(self._path(job).read_bytes())
                written = {k: [self.output / p for p in v] for k, v in receipt["written"].items()}
                paths = [p for k, path in job.outputs.items() for p in written.get(k, [path])]
                if receipt["of"] == self._fingerprints[job.name] and all(map(Path.exists, paths)):
                    job.earlier, job.written = receipt["record"], written
                    continue
            old = [p for path in job.outputs.values() for p in patterns.existing(path)]
            if old and not overwrite:
                job.fail(
                    InputError(
                        f"{old[0]} exists, but the files or options have changed since it was "
                        "made; add --overwrite to redo such rows"
                    )
                )

    def keep(self, job: Job, record: Record) -> None:
        written = {k: [relpath(p, self.output) for p in paths] for k, paths in job.written.items()}
        receipt = {"of": self._fingerprints[job.name], "written": written, "record": record}
        job.stage(self._path(job)).write_text(json.dumps(receipt, default=str), "utf-8")

    def keep_shared(self, stage: Stage, paths: Sequence[Path]) -> None:
        names = self._shared() | {relpath(path, self.output) for path in paths}
        stage(self.folder / "shared.json").write_text(json.dumps(sorted(names)), "utf-8")

    def _shared(self) -> set[str]:
        with suppress(OSError, ValueError):
            return set(json.loads((self.folder / "shared.json").read_bytes()))
        return set()

    def _path(self, job: Job) -> Path:
        return self.folder / f"{_digest(relpath(job.outputs['labels'], self.output))[:24]}.json"

    @staticmethod
    def _stamps(job: Job, model: Path | None) -> list[tuple[str, int, int]]:
        """The name, size and time of change of every file that the job reads."""
        assert job.header
        paths = [*job.header.sources, *job.guides.paths, *filter(None, [model])]
        files = [f for p in paths for f in (sorted(p.rglob("*")) if p.is_dir() else [p])]
        return [(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in files if f.is_file()]


def _digest(value: object) -> str:
    return sha256(json.dumps(value, default=str).encode()).hexdigest()
