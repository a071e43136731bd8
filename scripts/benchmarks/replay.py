"""`replay` beside the notebook pipeline: whole processes, imports included."""

import re
import sys
from collections.abc import Iterator

from scripts.benchmarks._data import DATA, SEPSIS_FIELDS, event_file, scratch
from scripts.benchmarks._measure import Row, process, race
from scripts.harness import STREAMCLUST

NOTEBOOK = [sys.executable, "-m", "scripts.benchmarks._notebook"]


def rows() -> Iterator[Row]:
    out = scratch("finals.jsonl")
    for name, flags, target in ("msnbc", [], 4), ("fifa", [], 1.5), ("msnbc", ["--gap", "30m"], 3):
        events = event_file(name)
        ours = process(*STREAMCLUST, "replay", events, "-k", 8, "--out", out, *flags)
        peer = process(*NOTEBOOK, events, out, 8, "key", "item", "ts")
        reclusters = re.findall(r"\d+ reclusters", ours())
        work = ", ".join([f"{name.upper()} events", "k = 8", *flags[1:], *reclusters])
        yield race(work.replace("30m", "gap 30m"), ours, peer, target)
    sepsis = DATA / "clinical" / "sepsis_pm4py.csv.gz"
    ours = process(*STREAMCLUST, "replay", sepsis, *SEPSIS_FIELDS, "-k", 4, "--out", out)
    yield race(
        "Sepsis log, k = 4", ours, process(*NOTEBOOK, sepsis, out, 4, *SEPSIS_FIELDS[1::2]), 1
    )
