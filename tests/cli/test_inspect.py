import subprocess

import orjson
import pytest

from scripts.harness import STREAMCLUST
from tests.ingest.helpers import EXPECTED, SHAPE_SETTINGS, SHAPES, flags_for
from tests.support import write_lines


def printed(text):
    return [(row["key"], row["items"]) for row in map(orjson.loads, text.splitlines())]


@pytest.fixture
def events(tmp_path):
    rows = [("a", "/x", 0), ("a", "/x", 0), ("b", "/y.gif", 5), ("a", "/y.gif", 3600)]
    records = [{"key": key, "item": item, "ts": ts, "age": 5} for key, item, ts in rows]
    return write_lines(tmp_path / "events.jsonl", records)


@pytest.mark.parametrize("name", SHAPE_SETTINGS)
def test_json_has_every_sequence(cli, name):
    code, out, err = cli(
        "inspect", SHAPES / name, "--json", "--ties=rows", *flags_for(SHAPE_SETTINGS[name])
    )
    assert code == 0
    assert dict(printed(out)) == EXPECTED[name]["sequences"]
    assert f"{len(EXPECTED[name]['skipped'])} skipped" in err


def test_events_of_one_time_are_shown_as_a_step(cli, tmp_path):
    rows = [{"key": "a", "item": item, "ts": ts} for item, ts in zip("zyx", [0, 1, 1], strict=True)]
    events = write_lines(tmp_path / "events.jsonl", rows)
    assert "a: z > x + y" in cli("inspect", events).out
    assert orjson.loads(cli("inspect", events, "--json").out)["steps"] == [["z"], ["x", "y"]]


def test_a_presets_gap_cuts_sessions(cli):
    name = "snowplow_enriched.ndjson"
    _, out, _ = cli("inspect", SHAPES / name, "--json", "--preset", "snowplow", "--urls", "path")
    sessions = EXPECTED[name]["sessions_30min"].items()
    assert sorted(printed(out)) == sorted((key[:-2], items) for key, items in sessions)


def test_the_report(cli, events):
    code, out, _ = cli("inspect", events, "--attribute", "age")
    assert code == 0
    for line in (
        "4 records: 4 events in 2 sequences, 0 skipped.",
        "a: /x > /y.gif",
        "33.3%          1  /x",
        "*.gif 66.7%",
        "50.0% are tied",
        "longest 60 min",
        "--gap 30m  splits 1 keys (50.0%), for 3 sequences",
        "--gap 2h   splits 0 keys",
    ):
        assert line in out


def test_repeats_and_bounces(cli, events):
    _, out, err = cli("inspect", events, "--json", "--collapse-repeats", "--min-length", 2)
    assert printed(out) == [("a", ["/x", "/y.gif"])]
    assert "1 too_short" in err
    for gap in [], ["--gap", "1m"]:
        code, out, _ = cli("inspect", events, "--min-length", 9, *gap)
        assert (code, "0 events in 0 sequences" in out) == (0, True)


def test_users_text_cannot_steer_the_terminal(cli, tmp_path):
    path = write_lines(tmp_path / "e.jsonl", [{"key": "\x1b[2J", "item": "[red]\x07"}])
    _, out, _ = cli("inspect", path)
    assert r"\x1b[2J: [red]\x07" in out


def test_standard_input(events):
    command = [*STREAMCLUST, "inspect", "-", "--json"]
    done = subprocess.run(command, input=events.read_bytes(), capture_output=True, check=True)
    assert printed(done.stdout) == [("a", ["/x", "/y.gif"]), ("b", ["/y.gif"])]


def test_the_wrong_preset_fails_with_the_fields_seen(cli):
    code, out, err = cli("inspect", SHAPES / "segment.ndjson", "--preset", "ga4")
    assert (code, out, err.count("\n")) == (1, "", 1)
    assert "missing_key" in err
    assert "'anonymousId'" in err
