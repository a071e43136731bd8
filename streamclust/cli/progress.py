"""A progress bar on standard error, if a person is watching it."""

import contextlib
import sys
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def progress_bar(stage: str = "Starting") -> Iterator[Callable[[str, int, int | None], None]]:
    if not sys.stderr.isatty():
        yield lambda stage, done, total: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = "{task.description}", BarColumn(), "{task.fields[count]}", TimeElapsedColumn()
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(f"{stage} (a first run compiles its kernels)", total=None, count="")
        yield lambda stage, done, total: bar.update(
            task, description=stage, completed=done, total=total, count=f"{done:,} events"
        )
