"""An output that is written beside the work that feeds it."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Input = TypeVar("Input")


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
