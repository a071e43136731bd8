import os
import subprocess
import sys

import numpy as np
import pytest
from numba.core.registry import CPUDispatcher

from scripts.harness import ROOT, STREAMCLUST
from streamclust.cli import main
from streamclust.kernels import interpreter
from streamclust.kernels.compiler import Kernel
from streamclust.kernels.interpreter import Interpreter, UninterpretableError
from streamclust.sequencing import cutting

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


EVENTS = [
    (f"ü{n % 9}", f"/p/{n * n % 7}{'x' * (n % 3)}", 1_700_000_000 + n // 20 * 700, n % 5)
    for n in range(100)
]


@pytest.mark.parametrize(
    "words",
    [
        ["replay", "--gap=10m", "--urls=template", "--timing", "--why", "--out=-"],
        ["replay", "--algorithm=psclu", "--outcome=spent=sum price", "--out=-"],
        ["patterns", "--min-support=0.5", "--json"],
        ["table", "--out=-"],
    ],
)
def test_interpreted_kernels_give_what_compiled_ones_do(cli, tmp_path, monkeypatch, words):
    lines = (",".join(map(str, row)) for row in [("key", "item", "ts", "price"), *EVENTS])
    (events := tmp_path / "events.csv").write_text("\n".join(lines))
    monkeypatch.setattr(main, "_LITTLE", 0)
    compiled, interpreters, interpreted = cli(*words, events), {}, set()

    def call(kernel, *arguments):
        try:
            result = interpreters.setdefault(kernel, Interpreter(kernel))(*arguments)
        except UninterpretableError:
            return CPUDispatcher.__call__(kernel, *arguments)
        interpreted.add(kernel)
        return result

    monkeypatch.setattr(Kernel, "__call__", call)
    assert cli(*words, events) == compiled
    assert (compiled.code, len(interpreted) > 5) == (0, True)


def test_a_kernel_that_cannot_be_interpreted_leaves_its_arguments_as_they_were():
    owners, next_place = np.zeros(interpreter.READS, np.int32), np.array([7])
    with pytest.raises(UninterpretableError):
        Interpreter(cutting._fill_places)(owners, next_place, np.zeros(len(owners), np.int64))
    assert next_place.tolist() == [7]


def test_a_first_look_at_a_few_events_compiles_nothing(tmp_path):
    (events := tmp_path / "events.csv").write_text("key,item,ts\na,x,1700000000\n")
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    subprocess.check_output([*STREAMCLUST, "inspect", events], cwd=ROOT, env=environment)
    assert not list(tmp_path.rglob("*.nbc"))


def test_a_damaged_file_in_the_cache_is_compiled_again(tmp_path):
    def hashed():
        program = "from streamclust.columns.texts import Texts; print(Texts.of(['a']).hashes())"
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, env=environment)

    first = hashed()
    [file] = tmp_path.rglob("*.nbc")
    file.write_bytes(half := file.read_bytes()[:1000])
    assert (hashed(), len(file.read_bytes()) > len(half)) == (first, True)
