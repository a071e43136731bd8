"""A backfill has one model, however its input is ordered and divided."""

import random
from collections import Counter

import orjson
import pytest

from streamclust.backfill import pieces, spool
from streamclust.demo.simulated import SCENARIOS, Feed
from streamclust.engine.storage.model_format import load_model
from tests.backfill.reports import findings
from tests.support import write_lines

SHOP = SCENARIOS["shop"]
CUTS = pytest.mark.parametrize(
    "cut",
    [[], ["--gap", "45s"], ["--gap", "10m", "--end-item", "cart", "--min-length", 2]],
    ids=["whole", "gap", "end item"],
)


@pytest.fixture(scope="module")
def events():
    """A shop where one kind of visitor comes only at the start."""
    feed = Feed(SHOP, rate=10, seed=0, start=1.7e9)
    feed.kinds.append(SHOP.newcomer)
    rows = feed.until(1.7e9 + 1000)
    feed.kinds.pop()
    rows += feed.until(1.7e9 + 3000)
    return [{"key": key, "item": item, "ts": round(time * 1e6)} for key, item, time in rows]


@pytest.fixture
def replay(cli, tmp_path):
    def run(rows, *words):
        outcome = cli("replay", write_lines(tmp_path / "e.jsonl", rows), *words, "--out", "-")
        assert outcome.code == 0, outcome.err
        finals = list(map(orjson.loads, outcome.out.splitlines()))
        by_id = {final["sequence"]: final for final in finals}
        assert len(by_id) == len(finals)
        return by_id

    return run


@CUTS
def test_the_saved_model_is_the_one_that_labelled_everything(replay, events, tmp_path, cut):
    finals = replay(events, *cut, "--save-model", model := tmp_path / "model")
    assert {final["model"] for final in finals.values()} == {1}
    assert replay(events, *cut, "--model", model, "--freeze") == finals
    assert load_model(model.read_bytes(), "").fit.population == len(finals)


@CUTS
def test_live_cuts_the_same_sequences(replay, events, tmp_path, cut):
    finals = replay(events, *cut, "--save-model", model := tmp_path / "model")
    assert replay(events, *cut, "--model", model, "--freeze", "--as-live") == finals


def test_as_live_labels_with_the_model_of_each_moment(replay, events):
    finals = replay(events, "--gap", "2m", "--as-live", "--recluster-every", 500)
    models = [final["model"] for final in finals.values()]
    assert models == sorted(models)
    assert len(set(models)) > 1


def test_the_sample_is_of_the_whole_input(replay, events):
    finals = replay(events, "--gap", "10m", "--sample-size", 600).values()
    early = [final["cluster"] for final in finals if final["key"].startswith(SHOP.newcomer.name)]
    [(cluster, members)] = Counter(early).most_common(1)
    assert members > 0.9 * len(early)
    assert members > 0.9 * sum(final["cluster"] == cluster for final in finals)


@CUTS
def test_pieces_row_order_and_threads_change_nothing(cli, events, tmp_path, monkeypatch, cut):
    def run(rows, files, *more):
        paths = [write_lines(tmp_path / f"{n}.jsonl", rows[n::files]) for n in range(files)]
        model, report = tmp_path / "model", tmp_path / "report.html"
        outputs = "--save-model", model, "--report", report, "--out", "-"
        outcome = cli("replay", *paths, *cut, "--sample-size", 700, *outputs, *more)
        assert outcome.code == 0, outcome.err
        return sorted(outcome.out.splitlines()), model.read_bytes(), findings(report.read_bytes())

    expected = run(events, 1, "--threads", 1)
    monkeypatch.setattr(pieces, "PIECE_EVENTS", 4000)
    monkeypatch.setattr(spool, "MOST_HELD", 50_000)
    assert run(random.Random(0).sample(events, len(events)), 9, "--threads", 3) == expected


@pytest.mark.parametrize(("most", "hot"), [(400, 0), (40, 0), (400, 0.3)])
def test_pieces_are_small_and_hold_whole_keys_in_order(monkeypatch, most, hot):
    monkeypatch.setattr(pieces, "PIECE_EVENTS", most)
    rng = random.Random(0)
    keys = ["hot" if rng.random() < hot else f"k{rng.randrange(900)}" for _ in range(5000)]
    rows = [(key, f"i{n}", 0) for n, key in enumerate(keys)]
    batches = (pieces.Events.of(rows[n : n + 5], n) for n in range(0, len(rows), 5))
    found = list(pieces.in_pieces(batches))
    assert sum(piece.size for piece in found) == len(rows)
    for piece in found:
        own = piece.keys.to_list()
        assert piece.size <= most or set(own) == {"hot"}
        for key in set(own):
            items = [i for k, i in zip(own, piece.items.to_list(), strict=True) if k == key]
            assert items == [row[1] for row in rows if row[0] == key]


def test_a_key_too_large_to_cut_is_named_as_the_cause(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_EVENTS", 40)
    monkeypatch.setattr(pieces, "MOST_EVENTS_OF_A_KEY", 99)
    rows = [{"key": "hot" if n % 2 else n, "item": "a", "ts": n} for n in range(200)]
    files = [write_lines(tmp_path / f"{n}.jsonl", rows[n::20]) for n in range(20)]
    assert "one key has 100 events" in cli("replay", *files, "--gap", "1m").err
    assert cli("replay", *files, "--gap", "1m", "--as-live").code == 0


@pytest.mark.parametrize("live", [[], ["--as-live"]])
def test_a_handover_writes_just_what_had_closed(replay, cli, events, tmp_path, live):
    everything = replay(events, "--gap", "1m", *live)
    words = "--gap", "1m", "--handover", "2023-11-14T22:40:00Z", *live
    closed = {id_: final for id_, final in everything.items() if final["end"] < "2023-11-14T22:39"}
    assert 0 < len(closed) < len(everything)
    assert replay(events, *words) == closed
    rest = len(events) - sum(final["length"] for final in closed.values())
    assert f"Skipped: {rest:,} after_handover" in cli("replay", tmp_path / "e.jsonl", *words).out


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--handover 2023-11-15", "needs --gap"),
        ("--gap 1m --handover old", "is for run"),
        ("--gap 1m --handover 2023-11-16 --until 2023-11-15", "--until is before"),
        ("--gap 1m --handover 2999-01-01", "still to come"),
        ("--gap 1m --handover 2001-01-01", "no sequence had closed"),
    ],
)
def test_a_handover_that_would_lose_sequences_is_refused(cli, events, tmp_path, words, cause):
    assert (
        cause in cli("replay", write_lines(tmp_path / "e.jsonl", events[:50]), *words.split()).err
    )
