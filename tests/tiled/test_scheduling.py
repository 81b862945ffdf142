import threading

import pytest

from mrfseg.tiled.scheduling import computed


def test_no_task_outlives_the_failure_of_another():
    both_began, reported, ended = threading.Barrier(2), threading.Event(), []

    def failing():
        both_began.wait()
        raise OSError("full")

    def slow():
        both_began.wait()
        reported.wait(0.3)  # It is only set if the failure comes out before this task has ended.
        ended.append(reported.is_set())

    with pytest.raises(OSError, match="full"):
        computed({"a": (failing,), "b": (slow,)}, ["a", "b"], 2, lambda done, most: None)
    reported.set()
    assert ended == [False]
