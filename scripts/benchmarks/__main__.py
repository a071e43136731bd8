import argparse
import compileall
import importlib
import os
import pkgutil
import platform
import subprocess
import sys
from pathlib import Path

from scripts.benchmarks._data import DATA

SUITES = [
    name for _, name, _ in pkgutil.iter_modules([str(Path(__file__).parent)]) if name[0] != "_"
]

parser = argparse.ArgumentParser("scripts/bench", description="Measure beside the peers.")
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}")
chosen = parser.parse_args().suites or SUITES
if unknown := set(chosen) - set(SUITES):
    parser.error(f"no suite {unknown.pop()}")
if not DATA.is_dir():
    parser.error("set BENCH_DATA to the folder of public data sets (see docs/benchmarks.md)")

# As installing does, and did for the peers. Python may be set not to keep bytecode by itself.
compileall.compile_dir(Path(__file__).parents[2] / "streamclust", quiet=1)
if len(chosen) > 1:  # each in a process of its own, so that none is burdened or ended by another
    program = [sys.executable, "-m", __package__]
    failed = [suite for suite in chosen if subprocess.run([*program, suite]).returncode]
    sys.exit(f"failed: {', '.join(failed)}" if failed else None)

[suite] = chosen
machine = f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
print(f"\n## {suite} ({machine})\n")
print("| work | streamclust | peer | result | target |\n|---|---|---|---|---|")
for row in importlib.import_module(f"scripts.benchmarks.{suite}").rows():
    print(f"| {' | '.join(row)} |", flush=True)
