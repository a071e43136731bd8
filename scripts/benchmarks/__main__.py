import argparse
import compileall
import importlib
import os
import pkgutil
import platform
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
print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
for suite in chosen:
    print(f"\n## {suite}\n\n| work | streamclust | peer | result | target |\n|---|---|---|---|---|")
    for row in importlib.import_module(f"scripts.benchmarks.{suite}").rows():
        print(f"| {' | '.join(row)} |", flush=True)
