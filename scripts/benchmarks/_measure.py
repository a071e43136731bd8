"""Timing two things side by side."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple


class Row(NamedTuple):
    work: str
    ours: str
    peer: str = ""
    result: str = ""
    target: str = ""


def verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else 'MISSED'}"


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def process(*command: object) -> Callable[[], str]:
    words = [str(word) for word in command]
    return lambda: subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float  # the most that it held

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s ({self.cpu_seconds:.3g} of CPU), {self.megabytes:.0f} MB"


def usage(*command: object) -> Usage:
    """Run from a fresh process, as a child's peak starts from its parent's."""
    program = "import resource, subprocess, sys; "
    program += "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
    program += "print(*resource.getrusage(resource.RUSAGE_CHILDREN)[:3])"
    start, figures = time.perf_counter(), process(sys.executable, "-c", program, *command)()
    user, system, kilobytes = map(float, figures.split())
    return Usage(time.perf_counter() - start, user + system, kilobytes / 1000)


def peak_and_seconds(*words: object) -> tuple[float, float]:
    """The most megabytes that a command held, and how long it took."""
    program = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read())); "
    program += "from streamclust.__main__ import run; run()"
    start, status = time.perf_counter(), process(sys.executable, "-c", program, *words)()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1000, time.perf_counter() - start


def growth(work: str, words: Callable[[int], list[object]], small: int) -> Row:
    """A command on so many events and on ten times as many, after a run that compiles."""
    sizes = 20_000, small, 10 * small
    _, (low, quick), (high, slow) = (peak_and_seconds(*words(size)) for size in sizes)
    return Row(
        f"{work}: {small:,} and {10 * small:,} events",
        f"{quick:.1f} s, {low:.0f} MB; {slow:.1f} s, {high:.0f} MB",
        result=f"{slow / quick:.1f}x the time",
    )


def growth_in_process(work: str, run: Callable[[int], float], small: int) -> Row:
    """Likewise for a call that times itself."""
    _, quick, slow = map(run, (20_000, small, 10 * small))
    return Row(
        f"{work}: {small:,} and {10 * small:,} events",
        f"{quick:.2f} s; {slow:.2f} s",
        result=f"{slow / quick:.1f}x the time",
    )


def spread(times: list[float]) -> str:
    return f"{statistics.median(times):.3g} s ({min(times):.3g}-{max(times):.3g})"


def compare(work: str, ours: list[float], peer: list[float], target: float | None) -> Row:
    """The ratio of the medians of two lists of seconds."""
    ratio = statistics.median(peer) / statistics.median(ours)
    goal = verdict(f"{target:.3g}x", ratio >= target) if target else ""
    return Row(work, spread(ours), spread(peer), f"{ratio:.1f}x", goal)


def race(
    work: str,
    ours: Callable[[], object],
    peer: Callable[[], object],
    target: float | None,
    repeats: int = 3,
) -> Row:
    """Take turns, after a turn each to warm up."""
    turns = [(seconds(ours), seconds(peer)) for _ in range(repeats + 1)][1:]
    return compare(work, [turn[0] for turn in turns], [turn[1] for turn in turns], target)
