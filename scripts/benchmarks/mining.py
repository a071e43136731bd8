"""All frequent patterns, beside SPMF. Both sides read the same file; neither counts start-up."""

import contextlib
import importlib.util
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import polars as pl

from scripts.benchmarks._data import event_file, scratch, sessions
from scripts.benchmarks._measure import Row, compare, process, seconds, spread
from scripts.harness import STREAMCLUST
from streamclust import mine_patterns

CASES = [("fifa", 0.15, 25), ("fifa", 0.1, 25), ("msnbc", 0.005, 10)]
REPEATS = 3


def spmf_file(name: str, sequences: list[list[str]]) -> Path:
    path = scratch(f"{name}.spmf")
    path.write_text("".join(" -1 ".join([*sequence, "-2\n"]) for sequence in sequences))
    return path


def ours(path: Path, support: float) -> dict[tuple[str, ...], int]:
    lines = pl.read_csv(path, has_header=False).to_series()
    return dict(mine_patterns(lines.str.strip_suffix(" -1 -2").str.split(" -1 "), support))


def spmf(algorithm: str, path: Path, support: float, timeout: float | None = None) -> None:
    jar = Path(importlib.util.find_spec("spmf").origin).parent / "binaries" / "spmf.jar"
    words = ["java", "-jar", jar, "run", algorithm, path, scratch(f"{algorithm}.txt"), str(support)]
    subprocess.run(words, check=True, stdout=subprocess.DEVNULL, timeout=timeout)


def found_by(algorithm: str) -> dict[tuple[str, ...], int]:
    lines = (line.split("#SUP:") for line in scratch(f"{algorithm}.txt").read_text().splitlines())
    return {tuple(pattern.split()[::2]): int(support) for pattern, support in lines}


def faster_peer(path: Path, support: float) -> str:
    limit = seconds(partial(spmf, "PrefixSpan", path, support))
    with contextlib.suppress(subprocess.TimeoutExpired):
        spmf("CM-SPADE", path, support, limit)
        return "CM-SPADE"
    return "PrefixSpan"


def rows() -> Iterator[Row]:
    tiny = spmf_file("tiny", [["1"]])
    start_up = min(seconds(partial(spmf, "PrefixSpan", tiny, 1.0)) for _ in range(REPEATS))
    for name, support, target in CASES:
        path = spmf_file(name, sessions(name))
        peer, found = faster_peer(path, support), ours(path, support)
        assert found == found_by(peer), f"{peer} found other patterns"
        yield compare(
            f"{name.upper()} at {support:.1%}, {len(found):,} patterns, beside {peer}",
            [seconds(partial(ours, path, support)) for _ in range(REPEATS)],
            [seconds(partial(spmf, peer, path, support)) - start_up for _ in range(REPEATS)],
            target,
        )
    for name, support, _ in CASES:
        command = process(*STREAMCLUST, "patterns", event_file(name), "--min-support", support)
        times = [seconds(command) for _ in range(REPEATS + 1)][1:]
        yield Row(f"`patterns` on {name.upper()} events at {support:.1%}, in all", spread(times))
