import os
import subprocess
import sys

from scripts.harness import ROOT

PAST_THE_END = """
import numpy as np
from streamclust.columns.texts import Texts, _hash_each
texts = Texts.of(["a", "b"])
_hash_each(texts._replace(starts=texts.starts[:2]), 0, np.zeros(2, np.uint64))
"""


def test_a_run_with_bounds_checks_is_not_served_unchecked_kernels():
    """The index is past the end of a view but inside its array, so it is harmless unchecked."""

    def errors(checks):
        environment = os.environ | {"NUMBA_BOUNDSCHECK": checks}
        command = [sys.executable, "-c", PAST_THE_END]
        return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True).stderr

    assert errors("0") == b""
    assert b"IndexError" in errors("1")
