"""Small inputs from public bug reports and files, each standing for a kind of fault."""

import os
import re
import subprocess
import sys
from pathlib import Path

import orjson
import pytest

FOLDER = Path(__file__).with_name("cases")
CASES = {case["file"][:2]: case for case in orjson.loads((FOLDER / "cases.json").read_bytes())}
VISITS = CASES["01"]["expected"]
# Where a case allows several answers, ours: the sequences, and what must be said.
ANSWERS = {
    "05": (VISITS, ""),
    "06": (None, "--preset access-log"),
    "07": (None, "both 'user_id' and 'session_id' could be the key: choose with --key"),
    "12": (None, "keep_if condition 'type=.*' removed 2, as there is no field 'type'"),
    "13": ({"t": ["a", "b"], "t#2": ["x", "y"]}, "share a name"),
    "14": (None, "A row must be one event.*--format wide"),
    "20": ({"u1": ["pay"]}, "--time are in E notation, such as 1.77246E.12, and have lost digits"),
    "24": (VISITS, ""),
} | {n: (case["expected"], "") for n, case in CASES.items() if case.keys().isdisjoint({"command"})
     and "message" not in case["expected"] and "fhir" not in case["file"]}  # fmt: skip


@pytest.fixture
def run(cli, monkeypatch):
    monkeypatch.chdir(FOLDER)

    def run_case(number, *more):
        case = CASES[number]
        done = cli(case.get("command", "inspect"), case["file"], *case["args"], *more, "--json")
        return done, [orjson.loads(line) for line in done.out.splitlines()]

    return run_case


@pytest.mark.parametrize("number", sorted(ANSWERS))
def test_a_case_is_read_or_refused_for_its_cause(run, number):
    (done, lines), (sequences, said) = run(number), ANSWERS[number]
    assert {line["key"]: line["items"] for line in lines} == (sequences or {})
    assert done.code == (sequences is None)
    assert re.search(said, done.err)


@pytest.mark.parametrize("number", ["08", "09"])
def test_the_itemsets_of_spmf(run, number):
    def text(pattern):
        return " > ".join("+".join(step) if type(step) is list else step for step in pattern)

    [expected] = CASES[number]["expected"].values()
    assert {text(line["pattern"]): line["support"] for line in run(number)[1]} == expected


def test_a_row_for_each_sequence(run):
    _, lines = run("14", "--format", "wide")
    assert {line["key"]: line["items"] for line in lines} == {
        "1": ["school", "school", "job"],
        "2": ["job", "jobless", "job"],
    }
    _, lines = run("14", "--format", "wide", "--drop-if", "step=Jan", "--attribute", "Mar")
    assert [line["items"] for line in lines] == [["school"], ["jobless"]]


def test_output_that_cannot_hold_an_items_letters():
    case = CASES["25"]
    command = [sys.executable, "-m", "streamclust", "inspect", FOLDER / case["file"]]
    assert rb"koszyk_\u0142" in subprocess.check_output(command, env=os.environ | case["env"])
