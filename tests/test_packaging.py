"""The wheel holds everything that the program needs."""

import subprocess
import zipfile

from hatchling.builders.wheel import WheelBuilder

from scripts.harness import ROOT, STREAMCLUST
from tests.support import write_lines


def test_the_wheel_runs_outside_the_checkout(tmp_path):
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path)
        packed = {name for name in archive.namelist() if name.startswith("streamclust/")}
    files = (path for path in (ROOT / "streamclust").rglob("*") if path.is_file())
    assert packed == {str(path.relative_to(ROOT)) for path in files if path.suffix != ".pyc"}

    write_lines(
        tmp_path / "calls.jsonl",
        [{"type": "track", "anonymousId": "a", "event": "b", "timestamp": "2026-03-02"}],
    )
    command = [*STREAMCLUST, "inspect", "calls.jsonl", "--preset", "segment", "--json"]
    assert subprocess.check_output(command, cwd=tmp_path) == b'{"key":"a","items":["b"]}\n'
