"""A service begun by the first release carries on under this one."""

import io
import os
import subprocess
import sys
import tarfile
from collections import Counter
from pathlib import Path

import pytest

from scripts.harness import ROOT, eventually
from tests.support import leave_out

FIRST_RELEASE = "899c64d"


@pytest.fixture(scope="module")
def first_release():
    """How to start it. It is always unpacked in one folder, so its kernels are compiled once."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    folder = cache / "streamclust" / f"release-{FIRST_RELEASE}"
    command = ["git", "archive", FIRST_RELEASE, "streamclust"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True)
    if archive.returncode:
        leave_out(f"this checkout has no commit {FIRST_RELEASE}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        for file in filter(tarfile.TarInfo.isfile, files):
            (folder / file.name).parent.mkdir(parents=True, exist_ok=True)
            (folder / file.name).write_bytes(files.extractfile(file).read())
    program = [sys.executable, "-P", "-m", "streamclust"]
    return {"program": program, "environment": {"PYTHONPATH": str(folder)}}


def cuts(finals):
    fields = "sequence", "key", "start", "end", "length"
    return Counter(tuple(map(f.get, fields)) for f in finals if not f["key"].startswith("last-"))


@pytest.mark.parametrize("regroup", ["no", "yes"])
def test_open_sequences_carry_over(service_of, shop, first_release, regroup):
    service = service_of(2)
    # The first part is a day earlier, so that the first release has finals to publish too.
    earlier = [event | {"ts": event["ts"] - 86_400} for event in shop.events[:1000]]

    service.produce(earlier + shop.events[:3000])
    old = service.start("--regroup", regroup, "--first-fit-after", "1s", **first_release)
    published = len(service.finals(len({event["key"] for event in earlier})))
    service.checkpointed(4000)
    assert old.metric("open_sequences") > 100
    assert old.stop() == 0

    service.produce(shop.events[3000:])
    assert "made with --gap 600.0, not 60.0" in service.refusal("--gap", "1m")
    new = service.start(gap=None)
    finals = service.finals(published + len(shop.finals) - 120)
    assert sum(final["length"] for final in finals) >= 7000
    assert cuts(f for f in finals if f["start"] > "2001-09-09") == cuts(shop.finals)
    assert max(cuts(finals).values()) == 1
    eventually(lambda: new.metric("records_consumed_total") == len(shop.events) - 3000)
