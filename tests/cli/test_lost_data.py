"""The command never says "wrote" of a file that is lost, and never costs an older one."""

from pathlib import Path

import numpy as np
import pytest

from mrfseg.cli import planning
from tests.cli.test_segment import call
from tests.cli.test_tiled import IMAGE, TILED, folder, small_tiles  # noqa: F401
from tests.io.test_writes import contents, room_for


@pytest.mark.parametrize(
    ("option", "name"), [("--table", "t.csv"), ("--save-model", "m.json"), ("--report", "r.html")]
)
def test_a_full_disk_under_the_last_output_keeps_all_the_old_ones(option, name):
    np.save("a.npy", IMAGE[:40, :40])
    line = f"segment a.npy -k 3 -o l.nii.gz {option} {name} --overwrite"
    call(line)
    size = Path(name).stat().st_size
    for path in (name, "l.nii.gz"):
        Path(path).write_text("old")
    before = contents()
    for room in (0, size // 2, size - 20):
        with room_for(room):
            result = call(line, 1)
        assert "could not be written" in result.stderr and "wrote" not in result.stdout
        assert contents() == before


@pytest.mark.parametrize("options", ["", " --overwrite", TILED, TILED + " --overwrite"])
def test_of_two_runs_on_one_output_just_one_succeeds(monkeypatch, options):
    write, line = planning.Job.write, "segment a.tif -k 3 -o l.tif" + options
    monkeypatch.setattr("mrfseg.cli.running.watched", lambda work, plan: work())

    def with_a_rival(*given, **names):
        monkeypatch.setattr(planning.Job, "write", write)
        rival = call(line.replace("-k 3", "-k 2"), 1 if TILED in options else 0)
        assert TILED not in options or "another run" in rival.stderr
        write(*given, **names)

    monkeypatch.setattr(planning.Job, "write", with_a_rival)
    first = call(line, 0 if TILED in options else 1)
    assert TILED in options or "another run" in first.stderr
    assert sorted(map(str, contents())) == ["a.tif", "l.tif"]


@pytest.mark.parametrize(("line", "status"), [("loop -o l.tif", 1), ("a.tif -o loop/l.tif", 2)])
def test_a_loop_of_links_gets_one_line(line, status):
    Path("loop").symlink_to("loop")
    assert "symbolic links" in call(f"segment {line} -k 3", status).stderr
