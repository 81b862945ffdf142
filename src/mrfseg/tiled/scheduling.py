"""Running a Dask graph: on the active cluster if there is one, and else on threads."""

import sys
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextvars import Context, copy_context
from typing import Any

from mrfseg.loop import Progress


def computed(tasks: dict[Any, Any], keys: list[Any], workers: int, progress: Progress) -> list:
    """The values of these keys. On threads, no task is still running when it returns or raises."""
    if client := _active_client():
        return _on_cluster(client, tasks, keys, progress)
    from dask import threaded

    def finished(key: Any, value: Any, graph: Any, state: Any, worker: Any) -> None:
        done = len(state["finished"])
        progress(done, done + sum(len(state[kind]) for kind in ("ready", "waiting", "running")))

    # As a bare tuple of hooks, because a `Callback` would hear the graphs of other threads too.
    hooks = (None, None, None, finished, None)
    # With Dask's own pool, tiles would go on being written after a failure has been cleaned up.
    with ThreadPoolExecutor(workers, initializer=_adopt, initargs=(copy_context(),)) as pool:
        return list(threaded.get(tasks, keys, pool=pool, callbacks=[hooks]))


def _adopt(context: Context) -> None:
    """Give this thread the caller's context variables, such as the input that warnings name."""
    for variable, value in context.items():
        variable.set(value)


def _active_client() -> Any:
    try:
        return sys.modules["distributed"].get_client() if "distributed" in sys.modules else None
    except ValueError:
        return None


def _on_cluster(client: Any, tasks: dict[Any, Any], keys: list[Any], progress: Progress) -> list:
    from distributed import KilledWorker, as_completed

    futures = client.get(tasks, keys, sync=False)
    try:
        for done, future in enumerate(as_completed(futures), 1):
            if future.status != "finished":
                future.result()
            progress(done, len(futures))
        return client.gather(futures)
    except (KilledWorker, CancelledError) as error:
        raise OSError(f"the cluster could not finish ({error})") from error
    finally:
        client.cancel(futures)
