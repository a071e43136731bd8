import os
from pathlib import Path
from typing import NamedTuple

import pytest

from streamclust.cli.main import main
from tests.support import leave_out


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capfd):
    """Run a command in this process."""

    def run(*words):
        code = 0
        try:
            main([str(word) for word in words])
        except SystemExit as stop:
            code = stop.code
        return Outcome(code, *capfd.readouterr())

    return run


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets."""
    folder = Path(os.environ.get("BENCH_DATA", "unset"))
    if not folder.is_dir():
        leave_out("BENCH_DATA does not name the folder of public data sets")
    return folder
