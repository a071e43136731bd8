"""What every long-running loop here needs: signals, threads, retries, and compiled kernels."""

import asyncio
import ctypes
import logging
import platform
import signal
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from streamclust.errors import StreamclustError
from streamclust.kafka.trouble import TROUBLE, described, passes, refusal

log = logging.getLogger(__name__)
Result = TypeVar("Result")

RETRY_SECONDS = 2
_INSIST_SECONDS = 5  # longer than a client may take to close
_MOST_REPEATS = 5  # in a row, of an error that Kafka does not call passing
_RECOVERED_SECONDS = 60  # an attempt that lasted so long had got somewhere
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h


def reuse_freed_memory() -> None:
    """glibc would give each fetch's buffers back to the system, and fault them in for the next.

    That took as long as the rest of fetching. One heap for all threads keeps the total down.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # as far as it would rise by itself
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)
        mallopt(_M_ARENA_MAX, 1)


async def in_thread(work: Callable[..., Result], *arguments: Any) -> Result:
    """On a daemon thread: with a pool's, exit would wait for a fit that nobody wants any more."""
    outcome: Future[Result] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(work(*arguments))
            except BaseException as error:
                outcome.set_exception(error)

    threading.Thread(target=run, name="streamclust", daemon=True).start()
    return await asyncio.wrap_future(outcome)


def stop_signal() -> asyncio.Event:
    stop = asyncio.Event()
    for number in signal.SIGTERM, signal.SIGINT:
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


async def first_of(*jobs: Awaitable[Any]) -> None:
    """Run these until one ends, and raise what it raised. The rest are cancelled."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await cancel(*tasks)
    for task in done:
        task.result()


async def cancel(*tasks: asyncio.Future[Any]) -> None:
    """Until they have ended: a library can swallow a cancellation that comes with its result."""
    ended = asyncio.gather(*tasks, return_exceptions=True)

    def insist() -> None:
        if not ended.done():
            for task in tasks:
                task.cancel()
            asyncio.get_running_loop().call_later(_INSIST_SECONDS, insist)

    insist()
    await asyncio.shield(ended)


async def persistently(what: str, attempt: Callable[[], Coroutine[Any, Any, Result]]) -> Result:
    """Try until Kafka lets it finish, or shows that it never will."""
    repeats = 0
    while True:
        started = time.monotonic()
        try:
            return await attempt()
        except TROUBLE as error:
            recovered = time.monotonic() - started > _RECOVERED_SECONDS
            repeats = 0 if recovered or passes(error) else repeats + 1
            if (cause := refusal(error)) or repeats >= _MOST_REPEATS:
                raise StreamclustError(
                    f"Kafka refuses {what}: {cause or described(error)}"
                ) from None
            log.warning(
                "%s failed and will be tried again", what, extra={"cause": described(error)}
            )
        # Long enough for an evicted member to learn of it before it fences its successor.
        await asyncio.sleep(RETRY_SECONDS)
