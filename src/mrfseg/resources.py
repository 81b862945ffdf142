"""The cores and memory that this process may use."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from mrfseg.errors import InputError, TooLargeError

Arguments = ParamSpec("Arguments")
Item = TypeVar("Item")
Value = TypeVar("Value")

_thread_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)
_budgeted = ContextVar("budgeted", default=False)
PROGRAM_BYTES = 300_000_000
"""What Python, the libraries and Numba's compiler take."""
_CGROUP_ROOT, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_CGROUP_FILES = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}
"""By controller, for versions 2 and 1: the file with the limit, and the key of what is in use."""
_UNLIMITED = 1 << 62
_NEVER_REFUSED_BYTES = 64 << 20
_memory_caps: list[int] = []


def thread_count() -> int:
    """The limit from `threads`, else MRFSEG_THREADS, else the cores that we may run on."""
    if limit := _thread_limit.get():
        return limit
    if setting := os.environ.get("MRFSEG_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise InputError(f"MRFSEG_THREADS must be a positive whole number, not {setting!r}")
        return int(setting)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def threads(limit: int) -> Iterator[None]:
    """Cap the threads of the calls made in this block, from this thread."""
    token = _thread_limit.set(limit)
    try:
        yield
    finally:
        _thread_limit.reset(token)


class _SerialBlas:
    """A block or a function in which matrix products stay on the thread that asks for them.

    Ours are small, or shared out by `in_parallel`. BLAS's own threads make them slower even on an
    idle machine, and many times so on a busy one. Its setting belongs to the whole process, so the
    last block to end restores it.
    """

    def __init__(self) -> None:
        self._lock, self._blocks = threading.Lock(), 0

    def __call__(self, job: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
        @wraps(job)  # The frames of `ContextDecorator` would pass for the user's in a warning.
        def limited(*arguments: Arguments.args, **options: Arguments.kwargs) -> Value:
            with self:
                return job(*arguments, **options)

        return limited

    def __enter__(self) -> None:
        with self._lock:
            if not self._blocks:
                self._limit = _aside(lambda: _blas("scipy.linalg" in sys.modules).limit(limits=1))
            self._blocks += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._blocks -= 1
            if not self._blocks:
                _aside(self._limit.restore_original_limits)


serial_blas = _SerialBlas()


def _aside(change: Callable[[], Value]) -> Value:
    """Threadpoolctl heeds only the first living thread that sets OpenBLAS, so no worker may."""
    if threading.current_thread() is threading.main_thread():
        return change()
    with ThreadPoolExecutor(1) as passing:
        return passing.submit(change).result()


@cache
def _blas(has_scipy: bool) -> Any:
    """The libraries that are loaded, which are slow to find. SciPy brings one of its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    # Keyed by process, because a forked child inherits the pool without its threads.
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="mrfseg")


def in_parallel(work: Callable[[Item], Value], items: Sequence[Item]) -> list[Value]:
    """Map `work` over `items` on the shared pool. The caller works too; nested calls are serial."""
    helpers = min(thread_count(), len(items)) - 1
    if helpers < 1:
        return [work(item) for item in items]
    waiting = list(enumerate(items))[::-1]
    values: dict[int, Value] = {}

    def drain() -> None:
        try:
            with threads(1):
                while True:
                    try:
                        index, item = waiting.pop()
                    except IndexError:
                        return
                    values[index] = work(item)
        finally:
            waiting.clear()  # After an error or Ctrl-C, the other threads start nothing new.

    futures = [_pool(os.getpid()).submit(drain) for _ in range(helpers)]
    try:
        drain()
    except Exception:  # The caller may now clean up. After Ctrl-C, though, nobody wants to wait.
        wait([future for future in futures if not future.cancel()])
        raise
    started = [future for future in futures if not future.cancel()]
    wait(started)
    for future in started:
        future.result()
    return [values[index] for index in range(len(items))]


@contextmanager
def capped(limit: int | None) -> Iterator[None]:
    """Cap the bytes that this process holds. It binds all threads, as they share the memory."""
    before = list(_memory_caps)
    _memory_caps.extend([limit] if limit else [])
    try:
        yield
    finally:
        _memory_caps[:] = before


@contextmanager
def budgeted() -> Iterator[None]:
    """Refuse nothing in this block, from this thread: its caller has set the memory aside."""
    token = _budgeted.set(True)
    try:
        yield
    finally:
        _budgeted.reset(token)


def memory_cap() -> int | None:
    return min(_memory_caps, default=None)


@cache
def _limited_cgroups(root: Path, listing: Path) -> list[tuple[Path, str]]:
    """The file with the limit and the key of what is in use, for each group that has a limit.

    Those above our own count too, since Slurm limits one in between.
    """
    try:
        lines = [line.split(":", 2) for line in listing.read_text().splitlines()]
    except OSError:
        return []
    limited = []
    for _, controllers, path in lines:
        for controller in _CGROUP_FILES.keys() & controllers.split(","):
            (name, key), own = _CGROUP_FILES[controller], Path(path.lstrip("/"))
            for file in (root / controller / group / name for group in (own, *own.parents)):
                with suppress(OSError, ValueError):
                    if int(file.read_text()) < _UNLIMITED:
                        limited.append((file, key))
    return limited


def _cgroup_room() -> Iterator[int]:
    """The bytes left in each of those control groups."""
    for limit_file, key in _limited_cgroups(_CGROUP_ROOT, _OWN_CGROUPS):
        with suppress(OSError, ValueError, KeyError):
            stats = limit_file.with_name("memory.stat").read_text().splitlines()
            yield int(limit_file.read_text()) - int(dict(line.split() for line in stats)[key])


def machine_memory() -> int:
    """Bytes that can still be allocated, within container and address-space limits."""
    import psutil

    limits = [psutil.virtual_memory().available, *_cgroup_room()]
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        address_limit = process.rlimit(psutil.RLIMIT_AS)[0]
        if address_limit != psutil.RLIM_INFINITY:
            limits.append(address_limit - process.memory_info().vms)
    return max(min(limits), 0)


def available_memory() -> int:
    """The same, within the cap too."""
    import psutil

    if not _memory_caps:
        return machine_memory()
    held = psutil.Process().memory_info().rss
    return max(min(machine_memory(), min(_memory_caps) - held), 0)


def shortage(needed: int, job: str, reserved: int = 0) -> str | None:
    """Why `job` does not fit in memory beside `reserved` more bytes; None if it does."""
    if needed <= _NEVER_REFUSED_BYTES or _budgeted.get():
        return None
    if needed <= (available := max(available_memory() - reserved, 0)):
        return None
    return (
        f"{job} needs about {needed / 1e9:.2f} GB of memory, "
        f"and {available / 1e9:.2f} GB is available{' within --memory' * bool(_memory_caps)}"
    )


def check_memory(needed: int, job: str) -> None:
    """Refuse `job` at once if it needs more bytes than are available."""
    if lack := shortage(needed, job):
        raise TooLargeError(lack)


def unloaded_bytes() -> int:
    """What the program itself has yet to take, where Numba and the kernels are still to load."""
    import psutil

    return max(PROGRAM_BYTES - psutil.Process().memory_info().rss, 0)
