"""How the program starts and ends, as a process of its own."""

import os
import subprocess
import sys

import pytest

from scripts.harness import ROOT, STREAMCLUST
from streamclust.kernels.cache import CACHE

ENDLESS_FIT = """
import asyncio, sys, threading
import numba, numpy as np
from streamclust import __main__
from streamclust.cli import main
from streamclust.daemon.runtime import first_of, in_thread

def spin(flag):
    while flag[0] < 2:
        flag[1] = np.sort(flag)[0]

def fit():
    while sys.argv[1] == "compiling":
        numba.njit(spin)(np.full(2, 2))
        started.set()
    kernel = numba.njit(nogil=True)(spin)
    kernel(np.full(2, 2))
    started.set()
    kernel(np.zeros(2, int))

async def serve():
    await first_of(in_thread(fit), asyncio.to_thread(started.wait))

started = threading.Event()
main.main = lambda: asyncio.run(serve())
__main__.run()
"""


@pytest.mark.parametrize("doing", ["computing", "compiling"])
def test_it_ends_cleanly_without_waiting_for_a_fit(doing):
    ended = subprocess.run(
        [sys.executable, "-c", ENDLESS_FIT, doing], cwd=ROOT, capture_output=True, timeout=200
    )
    assert (ended.returncode, ended.stderr) == (0, b"")


CACHED_KERNEL = """
import sys
from streamclust.columns.texts import Texts
Texts.of(["a"]).hashes()
print("numba.np.linalg" in sys.modules)
"""


def test_a_cached_kernel_runs_without_setting_up_the_compiler():
    command = [sys.executable, "-c", CACHED_KERNEL]
    subprocess.check_output(command, cwd=ROOT)
    assert subprocess.check_output(command, cwd=ROOT) == b"False\n"


@pytest.mark.parametrize("home", [None, "", "{file}/home"])
def test_a_user_without_a_home_can_read_and_write_files(tmp_path, home):
    """Nobody, not even root, can make a folder below a file. The kernels are kept elsewhere."""
    (events := tmp_path / "events.jsonl").write_text('{"key": "a", "item": "x", "ts": 1}\n')
    environment = without_home() | {"NUMBA_CACHE_DIR": str(CACHE)}
    if home is not None:
        environment["HOME"] = home.format(file=events)
    command = [*STREAMCLUST, "replay", events, "--out", tmp_path / "finals.parquet"]
    ended = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")


def test_with_nowhere_to_keep_kernels_it_says_so_and_works(tmp_path):
    (events := tmp_path / "events.csv").write_text("key,item,ts\na,x,1\n")
    environment = without_home() | {"HOME": str(events / "home")}
    command = [*STREAMCLUST, "inspect", events, "--json"]
    ended = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert (ended.returncode, ended.stdout.count("\n")) == (0, 1)
    assert "set NUMBA_CACHE_DIR" in ended.stderr
    assert "Traceback" not in ended.stderr


def without_home():
    places = "HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"
    return {name: value for name, value in os.environ.items() if name not in places}
