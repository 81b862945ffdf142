"""What `mrfseg view` says when it cannot open a window."""

import sys

import pytest
from typer.testing import CliRunner

from mrfseg.cli import app


def refusal(*arguments):
    outcome = CliRunner().invoke(app, ["view", *arguments], catch_exceptions=False)
    assert outcome.exit_code == 1
    (line,) = outcome.stderr.splitlines()
    return line


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "napari.qt", None)
    assert 'pip install ".[napari]"' in refusal()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux may lack a display")
def test_a_missing_file_or_display_is_named(monkeypatch, tmp_path):
    pytest.importorskip("napari.qt", reason='needs pip install ".[napari]"', exc_type=ImportError)
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    assert "absent.tif" in refusal(str(tmp_path / "absent.tif"))
    assert "no display" in refusal()
