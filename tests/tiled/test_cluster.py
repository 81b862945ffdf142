import time
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import tifffile
from distributed import Client, LocalCluster

import mrfseg
from tests.cli.test_segment import call
from tests.scenes import phantom

IMAGE = phantom((400, 400))[0].astype(np.float32)


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:  # fmt: skip
        yield cluster


def test_the_command_runs_on_a_cluster(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tifffile.imwrite("a.tif", IMAGE, tile=(64, 64), compression="zlib")
    call(f"segment a.tif -k 3 -o l.tif --scheduler {cluster.scheduler_address}")
    on_threads = mrfseg.segment(da.from_array(IMAGE), 3).labels.compute()
    assert np.array_equal(tifffile.imread("l.tif"), on_threads)
    with Client(cluster) as client:
        labelled = client.run(lambda: "mrfseg.tiled.store" in __import__("sys").modules)
    assert any(labelled.values())


def test_a_worker_killed_midway_changes_nothing(cluster, tmp_path):
    armed = Path(tmp_path, "armed")

    def deadly(block, block_id=None):
        import os

        if block_id == (2, 2) and armed.exists():
            armed.unlink()
            time.sleep(0.3)
            os._exit(1)
        return block

    image = da.from_array(IMAGE, chunks=100).map_blocks(deadly, meta=IMAGE)
    on_threads = mrfseg.segment(image, 3).labels.compute()
    with Client(cluster) as client:
        lazy = mrfseg.segment(image, 3).labels
        before = set(client.nthreads())
        armed.touch()
        assert np.array_equal(lazy.compute(), on_threads)
        assert before - set(client.nthreads())
