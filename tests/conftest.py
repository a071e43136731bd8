import contextlib
import fcntl
import os
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from scripts.harness import Broker
from streamclust.cli.main import main
from tests.kafka.security import add_secure_listener
from tests.support import leave_out

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"  # no test may look for a cloud's credentials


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


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """A real one-node Kafka. Beside its plain listener it has one for SASL over TLS.

    Each test process has its own, as some tests restart it.
    """
    for program in "java", "mvn":
        if not shutil.which(program):
            leave_out(f"the Kafka broker needs Java and Maven, and {program} is not installed")
    folder = tmp_path_factory.mktemp("kafka")
    secure = add_secure_listener(folder)
    with contextlib.ExitStack() as stack:
        with Path(__file__).open() as turn:  # one at a time, as the first downloads Kafka
            fcntl.flock(turn, fcntl.LOCK_EX)
            running = stack.enter_context(Broker(folder, KAFKA_FORMAT=secure.format_arguments))
        running.secure, running.folder = secure, folder
        yield running
