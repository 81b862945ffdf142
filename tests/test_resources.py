import os
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import mrfseg
from mrfseg import resources


@pytest.mark.parametrize(
    ("line", "folder", "limit_file", "key"),
    [
        ("0::/slurm/job_7/step_0/task_0", "", "memory.max", "anon"),
        ("9:memory:/slurm/job_7/step_0/task_0", "memory", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_a_limit_on_a_control_group_above_ours_is_found(
    tmp_path, monkeypatch, line, folder, limit_file, key
):
    job = tmp_path / folder / "slurm/job_7"
    for group, limit in ((job / "step_0/task_0", "max"), (job, "5000")):
        group.mkdir(parents=True, exist_ok=True)
        (group / limit_file).write_text(limit + "\n")
        (group / "memory.stat").write_text(f"cache 9\n{key} 1200\n")
    (tmp_path / "own").write_text(f"3:cpu,cpuacct:/other\n{line}\n")
    monkeypatch.setattr(resources, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(resources, "_OWN_CGROUPS", tmp_path / "own")
    assert resources.machine_memory() == 3800


def test_blas_has_one_thread_until_the_last_job_ends():
    def counts():
        return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]

    if not counts():
        pytest.skip("this BLAS has no setting for its threads")
    seen = []
    mrfseg.segment(np.eye(9), 2)  # Numba loads a second BLAS.
    with threadpool_limits(2, "blas"):
        before = counts()
        mrfseg.segment(np.eye(9), 2, progress=lambda *_: seen.append(max(counts())))
        assert set(seen) == {1} and counts() == before
        with resources.serial_blas:
            mrfseg.segment(np.eye(9), 2)
            assert max(counts()) == 1
        assert counts() == before


def test_an_error_waits_for_the_other_threads():
    started, finished = threading.Event(), []

    def work(_):
        if threading.current_thread() is threading.main_thread():
            assert started.wait(60)
            raise ValueError
        started.set()
        time.sleep(0.2)
        finished.append(True)

    with resources.threads(2), pytest.raises(ValueError):
        resources.in_parallel(work, range(1000))
    assert finished


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the size of files")
def test_a_full_kernel_cache_stops_nothing(tmp_path):
    script = (
        "import resource, numpy, mrfseg; resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000));"
        "print(mrfseg.segment(numpy.eye(9), 2).counts)"
    )
    variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run([sys.executable, "-c", script], env=variables, capture_output=True)
    assert done.stdout.split() == [b"[72", b"9]"], done.stderr


def test_a_job_in_a_worker_thread_leaves_blas_to_the_main_thread():
    script = """
from concurrent.futures import ThreadPoolExecutor
import numpy, threadpoolctl
from mrfseg.resources import serial_blas
counts = serial_blas(lambda: {each["num_threads"] for each in threadpoolctl.threadpool_info()})
pool = ThreadPoolExecutor(1)
assert pool.submit(counts).result() == counts() == {1}
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
