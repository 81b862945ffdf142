"""What only a process of its own can show."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
from PIL import Image

from tests.io.makers import blocks
from tests.io.test_safety import claim_too_much

posix = pytest.mark.skipif(sys.platform != "linux", reason="needs signals, terminals and rlimits")

# Stands in for a long solve: native code that never looks for signals, after a first output.
STUCK = """
import hashlib, mrfseg.io
write = mrfseg.io.write
def stuck(*arguments, **options):
    write(*arguments, **options)
    hashlib.pbkdf2_hmac("sha256", b"", b"", 2**30)
mrfseg.io.write = stuck
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(blocks(40, 48)[0]).save("a.png")


def command(line, before=""):
    return [sys.executable, "-c", f"{before}\nfrom mrfseg.cli import main; main()", *line.split()]


def imported_by(line):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules))"
    result = subprocess.run(command(line, report), capture_output=True, text=True, check=True)
    return set(result.stdout.splitlines()[-1].split())


def test_help_imports_nothing_heavy():
    assert not imported_by("segment --help") & {"numpy", "numba", "rich"}


def test_a_png_needs_no_other_formats_library():
    others = {"tifffile", "nibabel", "rasterio", "pydicom", "SimpleITK", "imagecodecs", "rich"}
    imported_by("segment a.png -k 3 -o l.png")  # Compiling imports more.
    assert not imported_by("segment a.png -k 3 -o m.png") & others


def test_a_batch_in_a_new_process(tmp_path):
    names = [f"{number}.tif" for number in range(6)]
    for name in names:
        Image.open("a.png").save(name)
    line = command(f"segment {' '.join(names)} -k 3 -o out --format nii")
    subprocess.run(line, check=True, timeout=1800, env=os.environ | {"MRFSEG_THREADS": "4"})
    assert len(list(tmp_path.glob("out/*_labels.nii"))) == 6


def test_a_missing_extra_names_its_install_command(tmp_path):
    (tmp_path / "a.nrrd").write_text("NRRD0004\n")
    absent = "import sys; sys.modules['SimpleITK'] = None"
    result = subprocess.run(command("segment a.nrrd -k 3 -o l.tif", absent), capture_output=True)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert b"pip install" in line
    assert b"[medical]" in line


def test_compiling_is_announced_once():
    script = (
        "import numba; from mrfseg.cli.startup import load_numba as announce;"
        "announce(); announce(); numba.njit(lambda: 1)(); numba.njit(lambda: 2)()"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert result.stderr.count(b"Compiling") == 1


@posix
@pytest.mark.parametrize("name", ["big.png", "big.nii", "geo.tif"])
def test_the_size_refusal_works_under_a_memory_cap(tmp_path, name):
    claim_too_much(tmp_path / name)
    cap = "import resource; resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))"
    result = subprocess.run(command(f"segment {name} -k 3 -o l.tif", cap), capture_output=True)
    assert result.returncode == 1
    (line,) = result.stderr.decode().splitlines()
    assert line.startswith(f"error: {name}: too large")
    assert not list(tmp_path.glob("l.tif*"))


@posix
def test_long_work_shows_a_bar_and_an_interrupt_leaves_nothing(tmp_path):
    screen, terminal = os.openpty()
    heard = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    with subprocess.Popen(
        command("segment a.png -k 3 -o out/", heard + STUCK),
        stdout=subprocess.PIPE,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
    ) as process:
        try:
            os.close(terminal)
            shown = b""
            while b"Working" not in shown:
                shown += os.read(screen, 4096)
            while not list(tmp_path.glob("out/*/a_labels.png")):
                os.read(screen, 4096)
            process.send_signal(signal.SIGINT)
            with suppress(OSError):  # Read on until it ends, as a full terminal would block it.
                while os.read(screen, 4096):
                    pass
            assert process.wait() == 130
        finally:
            process.kill()
            os.close(screen)
    assert [path.name for path in tmp_path.iterdir()] == ["a.png"]
