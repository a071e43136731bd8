"""`replay` beside the notebook pipeline: whole processes, imports included."""

import sys
from collections.abc import Iterator

from scripts.benchmarks._data import DATA, SEPSIS_FIELDS, days_of, event_file, scratch
from scripts.benchmarks._measure import Row, process, race, usage, verdict
from scripts.harness import STREAMCLUST

NOTEBOOK = [sys.executable, "-m", "scripts.benchmarks._notebook"]


def commands(events: object, gap: bool) -> tuple[list[object], list[object]]:
    out = scratch("finals.jsonl")
    ours = [*STREAMCLUST, "replay", events, "-k", 8, "--out", out, *["--gap", "30m"] * gap]
    return ours, [*NOTEBOOK, events, out, 8, "key", "item", "ts", *[1800] * gap]


def rows() -> Iterator[Row]:
    for name, gap, target in ("msnbc", False, 2.5), ("msnbc", True, 3), ("fifa", False, None):
        ours, peer = commands(event_file(name), gap)
        work = f"{name.upper()} events, k = 8" + ", gap 30m" * gap
        yield race(work, process(*ours), process(*peer), target)
    sepsis, out = DATA / "clinical" / "sepsis_pm4py.csv.gz", scratch("finals.jsonl")
    ours = [*STREAMCLUST, "replay", sepsis, *SEPSIS_FIELDS, "-k", 4, "--out", out]
    peer = [*NOTEBOOK, sepsis, out, 4, *SEPSIS_FIELDS[1::2]]
    yield race("Sepsis log, k = 4", process(*ours), process(*peer), None)
    yield from large_rows()


def large_rows() -> Iterator[Row]:
    """Single runs, at ten times the size."""
    days_of("msnbc", 10).sink_ndjson(events := scratch("days.jsonl"))
    for gap in False, True:
        ours, peer = (usage(*command) for command in commands(events, gap))
        ratio, memory = peer.seconds / ours.seconds, ours.megabytes / peer.megabytes
        yield Row(
            "ten days of MSNBC events" + ", gap 30m" * gap,
            str(ours),
            str(peer),
            f"{ratio:.1f}x, {memory:.0%} of its memory",
            verdict("2.5x" + ", 25%" * gap, ratio >= 2.5 and (memory <= 0.25 or not gap)),
        )
    events.unlink()
    scratch("finals.jsonl").unlink()
