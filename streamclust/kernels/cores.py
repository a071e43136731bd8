"""How many threads are worth starting, and sharing out work among them."""

import contextlib
import functools
import math
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextvars import ContextVar
from pathlib import Path
from typing import TypeVar

Part = TypeVar("Part")
Result = TypeVar("Result")

_lent: ContextVar[Executor | None] = ContextVar("lent", default=None)


@contextlib.contextmanager
def lending(threads: int) -> Iterator[None]:
    """Threads for `shared_out`, when this thread calls it. A service lends none to its fits."""
    pool = ThreadPoolExecutor(threads, initializer=_lent.set, initargs=(None,))
    token = _lent.set(pool if threads > 1 else None)
    try:
        yield
    finally:
        _lent.reset(token)
        pool.shutdown(cancel_futures=True)


def shared_out(work: Callable[[Part], Result], parts: Iterable[Part]) -> Iterator[Result]:
    """Like `map`, but begun at once on the threads that were lent, if any."""
    return (pool.map if (pool := _lent.get()) else map)(work, parts)


@functools.cache
def usable_cores() -> int:
    """The cores that this process may run on, or its container's CPU limit if that is lower."""
    pinned = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min([pinned or 1, *cpu_limits(Path("/"))]))


def cpu_limits(root: Path) -> list[float]:
    """Those of the process's control group and of the groups above it, in cores."""
    mount, own = root / "sys/fs/cgroup", Path()
    with contextlib.suppress(OSError, IndexError):
        own = Path((root / "proc/self/cgroup").read_text().split("0::/")[1].strip())
    version_1 = [mount / "cpu/cpu.cfs_quota_us", mount / "cpu/cpu.cfs_period_us"]
    limits = []
    for files in version_1, *([mount / group / "cpu.max"] for group in (own, *own.parents)):
        with contextlib.suppress(OSError, ValueError):  # no such group, or a limit of "max"
            quota, period = (int(word) for file in files for word in file.read_text().split())
            limits += [quota / period] if quota > 0 else []
    return limits
