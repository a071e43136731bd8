"""Reasons are true of their sequence, shared by enough keys, and the same by every route."""

import csv
import re
from collections import Counter, defaultdict

import numpy as np
import orjson
import pytest

import streamclust
from streamclust import Engine, Events, Settings
from streamclust.demo.simulated import SCENARIOS, Feed
from streamclust.engine.storage.model_format import load_model
from streamclust.model.reasons import TESTS
from streamclust.output.lines import json_messages
from tests.support import read_lines

RARE = ["secret-a", "secret-b", "secret-a"]


@pytest.fixture(scope="module")
def rows():
    """One visit for each key. Times are rounded, so that some events are one step."""
    seen = Feed(SCENARIOS["shop"], rate=2, seed=0).until(3000)
    shared = [(f"few{n}", item, 60 * at) for n in range(4) for at, item in enumerate(RARE)]
    long = [("crawler", seen[at % 50][1], 5 * at) for at in range(500)]
    return [(key, item, time // 5 * 5) for key, item, time in seen] + shared + long


@pytest.fixture
def events(rows, tmp_path):
    lines = (f"{key},{item},{1_772_442_000 + int(time)}\n" for key, item, time in rows)
    (path := tmp_path / "events.csv").write_text("key,item,ts\n" + "".join(lines))
    return path


def steps_of(rows):
    steps = defaultdict(lambda: defaultdict(set))
    for key, item, time in rows:
        steps[key][time].add(item)
    return {key: [own[time] for time in sorted(own)] for key, own in steps.items()}


def holds(reason, steps):
    if found := re.fullmatch(r"(first|last) item = (.*)", reason):
        return found[2] in steps[0 if found[1] == "first" else -1]
    wanted = [set(step.split(" + ")) for step in re.split(" [→…] ", reason)]
    if "→" in reason:
        runs = (steps[at : at + len(wanted)] for at in range(len(steps) - len(wanted) + 1))
        return any(all(map(set.issubset, wanted, run)) for run in runs)
    rest = iter(steps)
    return all(any(step <= each for each in rest) for step in wanted)


@pytest.mark.parametrize("algorithm", ["bottleneck", "scwsps", "kspam", "popc", "psclu", "modex"])
def test_reasons_are_true_and_shared_and_tell_the_cluster(algorithm, rows, events, cli, tmp_path):
    out, steps = tmp_path / "finals.jsonl", steps_of(rows)
    flags = ["--ignore", "duration", "--ignore", "length"] * (algorithm == "modex")
    outcome = cli(
        "replay", events, "-k", 4, "--algorithm", algorithm, *flags, "--why", "--out", out
    )
    assert outcome.code == 0, outcome.err
    finals, told = read_lines(out), defaultdict(Counter)
    for final in finals:
        tests = [reason for reason in final["why"] if reason in TESTS]
        assert bool(tests) == final["outlier"]
        assert len(final["why"]) - len(tests) <= 3
        for reason in final["why"][len(tests) :]:
            assert reason.startswith("atypical: ") == final["outlier"]
            assert holds(reason.removeprefix("atypical: "), steps[final["key"]]), (reason, final)
        if final["why"] and not tests:
            told[final["why"][0]][final["cluster"]] += 1
    for reason in {r.removeprefix("atypical: ") for f in finals for r in f["why"]} - {*TESTS}:
        assert sum(holds(reason, each) for each in steps.values()) >= 5, reason
    assert "unusually long" in next(f["why"] for f in finals if f["key"] == "crawler")
    assert sum(max(clusters.values()) for clusters in told.values()) > 0.7 * len(finals)


def test_every_route_gives_the_same_reasons_and_a_pin_its_rule(rows, events, cli, tmp_path):
    model, out, sheet = tmp_path / "model", tmp_path / "finals.jsonl", tmp_path / "finals.csv"
    cli("replay", events, "-k", 4, "--save-model", model, "--out", out)
    assert "why" not in read_lines(out)[0]
    rule = f"has {rows[0][1]}"
    assert cli("model", "pin", model, "Pinned", rule).code == 0
    for target in out, sheet:
        cli("replay", events, "--model", model, "--freeze", "--why", "--out", target)
    expected = {final["key"]: final["why"] for final in read_lines(out)}
    assert expected[rows[0][0]][-1] == rule
    with sheet.open() as file:
        assert {row["key"]: orjson.loads(row["why"]) for row in csv.DictReader(file)} == expected
    frame = streamclust.cluster(events, model=model, freeze=True, why=True).assignments
    assert dict(zip(frame["key"], map(list, frame["why"]), strict=True)) == expected

    engine = Engine(Settings(gap="1d", why=True, freeze=True), load_model(model.read_bytes(), "m"))
    ordered, said = sorted(rows, key=lambda row: row[2]), []
    for part in np.array_split(np.arange(len(rows)), 5):
        said += engine.feed(Events.of(ordered[part[0] : part[-1] + 1], part[0]))
    live = [orjson.loads(line) for each in said + engine.finish() for line in json_messages(each)]
    assert {row["key"]: row["why"] for row in live if row["final"]} == expected
    early = [row for row in live if not row["final"]]
    assert sum(bool(row["why"]) for row in early) > 0.8 * len(early)
    assert all(any(r in TESTS for r in row["why"]) == row["outlier"] for row in early)
