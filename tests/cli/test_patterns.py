"""The `patterns` command."""

import orjson
import pytest

from tests.support import write_lines

VISITS = {
    "ann": [("home", 0), ("cart", 0), ("pay", 100)],
    "bob": [("cart", 5), ("home", 5), ("pay", 6)],
    "cy": [("home", 1), ("\x1b[2J", 2)],
}


@pytest.fixture
def events(tmp_path):
    rows = [{"key": k, "item": item, "ts": ts} for k, visit in VISITS.items() for item, ts in visit]
    return write_lines(tmp_path / "events.jsonl", sorted(rows, key=lambda row: -row["ts"]))


@pytest.fixture
def mined(cli, events):
    def run(*flags):
        outcome = cli("patterns", events, "--json", *flags)
        assert outcome.code == 0, outcome.err
        return [tuple(orjson.loads(line).values()) for line in outcome.out.splitlines()]

    return run


@pytest.mark.parametrize("support", ["0.6", "60%", "2"])
def test_patterns_come_commonest_first(mined, support):
    assert mined("--min-support", support, "--ties", "rows") == [
        (["home"], 3),
        (["cart"], 2),
        (["pay"], 2),
        (["cart", "pay"], 2),
        (["home", "pay"], 2),
    ]


def test_limits_and_sequence_settings_apply(mined):
    assert mined("--top", 2) == [(["home"], 3), (["cart"], 2)]
    assert {len(pattern) for pattern, _ in mined("--max-pattern-length", 2)} == {1, 2}
    cut = mined("--min-support", 2, "--gap", "1m")
    assert cut == [(["home"], 3), (["cart"], 2), (["pay"], 2), ([["cart", "home"]], 2)]


def test_events_of_one_time_go_together(mined):
    assert mined("--min-support", 2)[-1] == ([["cart", "home"], "pay"], 2)
    assert mined("--min-support", 2, "--itemsets")[-1] == ([["cart", "home"], ["pay"]], 2)
    assert mined("--min-support", 2, "--itemsets", "--gap", "1m")[-1] == ([["cart", "home"]], 2)


def test_the_listing_is_plain_text(cli, events):
    outcome = cli("patterns", events)
    assert "2  66.7%  cart + home … pay\n" in outcome.out
    assert "home … \\x1b[2J" in outcome.out
    assert "patterns in 3 sequences" in outcome.err


def test_events_that_are_set_aside_are_counted(cli, tmp_path):
    rows = [{"key": key, "item": "x", "ts": n} for n, key in enumerate("aabbc")]
    file = write_lines(tmp_path / "short.jsonl", rows)
    assert "Skipped: 1 too_short" in cli("patterns", file, "--min-length", 2).err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--min-support", "0"], "--min-support"),
        (["--min-support", "150%"], "--min-support: expected a percentage"),
        (["--min-support", "0.1", "--max-patterns", "7"], "a minimum support of 0.6667 gives"),
        (["--min-length", "9"], "no sequence has"),
    ],
)
def test_a_bad_request_gets_one_line(cli, events, flags, message):
    outcome = cli("patterns", events, *flags)
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (1, "", 1)
    assert message in outcome.err
