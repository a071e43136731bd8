"""Work on other threads, in order, with only a few results held at a time."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import TypeVar

Input = TypeVar("Input")
Output = TypeVar("Output")


def map_ahead(
    pool: Executor, ahead: int, work: Callable[[Input], Output], inputs: Iterable[Input]
) -> Iterator[Output]:
    """As `pool.map`, which would take in all the inputs at once."""
    calls: deque[Future[Output]] = deque()
    for each in inputs:
        calls.append(pool.submit(work, each))
        if len(calls) >= ahead:
            yield calls.popleft().result()
    while calls:
        yield calls.popleft().result()


@contextlib.contextmanager
def behind(sink: Callable[[Input], None]) -> Iterator[Callable[[Input], None]]:
    """The sink on a thread of its own, at most a few calls behind."""
    calls: deque[Future[None]] = deque()

    def call(each: Input) -> None:
        calls.append(thread.submit(sink, each))
        if len(calls) > 4:
            calls.popleft().result()

    with ThreadPoolExecutor(1) as thread:
        yield call
        for pending in calls:
            pending.result()
