"""Helpers that tests in several folders use."""

import os
from pathlib import Path

import orjson
import pytest


def leave_out(reason):
    if os.environ.get("CI"):
        pytest.fail(f"CI must run this test, but {reason}")
    pytest.skip(f"left out: {reason}")


def read_lines(path):
    return [orjson.loads(line) for line in Path(path).read_bytes().splitlines()]


def write_lines(path, rows):
    Path(path).write_bytes(b"".join(orjson.dumps(row) + b"\n" for row in rows))
    return path
