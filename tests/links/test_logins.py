"""Visits through sign-ins, in a backfill and live."""

import random
from collections import Counter

import orjson
import pytest

import streamclust
from streamclust.backfill import pieces, spool
from streamclust.columns.batch import REASONS
from streamclust.daemon.stored import inherited
from streamclust.engine.partition import Partition
from streamclust.engine.storage.increments import Chain
from streamclust.ingest.messages import MessageReader
from streamclust.ingest.pseudonyms import Pseudonyms
from streamclust.ingest.records import Ledger
from streamclust.sequencing.cutting import cut
from streamclust.settings import Settings
from tests.ingest.helpers import Message, read_messages
from tests.links.driving import backfilled, streamed
from tests.links.shop import ORDER, START, Visit, as_finals, jostled, shop, shown, visits_in
from tests.support import read_lines, write_lines

SEGMENT = {"preset": "segment"}
BOUGHT = f"bought=has {ORDER}"


def calls(text):
    """Each is SECONDS DEVICE PERSON ITEM, with - for nothing. The items ! and <ID are links."""
    for number, line in enumerate(text.split(",")):
        seconds, device, person, item = (None if word == "-" else word for word in line.split())
        kind = {"!": "identify", "<": "alias"}.get(item[0], "track")
        yield {
            "type": kind,
            "anonymousId": device,
            "userId": person,
            "previousId": item[1:] if kind == "alias" else None,
            "event": item if kind == "track" else None,
            "messageId": f"m{number}",
            "timestamp": START + float(seconds),
        }


CASES = {
    "a sign-in": ("0 d - a, 5 d ann !, 9 d ann b, 20 - ann o", ["d ann a b o"]),
    "only identify names them": ("0 d - a, 5 d ann !, 9 d - b, 20 - ann o", ["d ann a b o"]),
    "no identify": ("0 d - a, 9 d ann b, 20 - ann o", ["d ann a b o"]),
    "the device last seen": (
        "0 d ann a, 10 e ann b, 20 - ann o, 21 d ann c, 30 - ann p",
        ["d ann a c p", "e ann b o"],
    ),
    "just before the link": ("0 d - a, 9 - ann o, 10 d ann !", ["d ann a o"]),
    "just before a link, and not yesterday's device": (
        "0 e ann z, 9000 d - a, 9009 - ann o, 9010 d ann !",
        ["e ann z", "d ann a o"],
    ),
    "long before the link": ("0 d - a, 9 - ann o, 90 d ann b", ["d ann a b", "ann ann o"]),
    "a device that is remembered": (
        "0 d ann a, 9000 d - b, 9010 - ann o",
        ["d ann a", "d ann b o"],
    ),
    "a link that is too old": ("0 d ann a, 3000000 - ann o", ["d ann a", "ann ann o"]),
    "no person without a sign": ("0 d ann a, 9000 d - b", ["d ann a", "d - b"]),
    "two people": ("0 d - a, 1 d ann b, 2 d bob c, 3 d - d", ["d ann a b", "d bob c d"]),
    "after a sign-out": ("0 d ann a, 1 d - b, 2 d bob !, 3 d bob c", ["d ann a", "d bob b c"]),
    "no sign of a sign-out": (
        "0 d ann !, 1 d - a, 2 d bob !, 3 d - b",
        ["d ann a", "d bob b"],
    ),
    "an order during the next visit": (
        "0 d ann a, 1 d bob b, 2 - ann o, 3 d bob c, 4 - bob p",
        ["d ann a o", "d bob b c p"],
    ),
    "an order long after, during another's visit": (
        "0 d ann a, 1000 d bob b, 2000 d bob c, 2500 - ann o",
        ["d ann a", "d bob b c", "d ann o"],
    ),
    "the first comes back": ("0 d ann a, 1 d bob b, 2 d ann c", ["d ann a", "d bob b", "d ann c"]),
    "an alias of the device": ("0 d - a, 1 - ann <d, 2 d - b, 3 - ann o", ["d ann a b o"]),
    "an alias from the device": ("0 d - a, 1 d ann <d, 3 - ann o", ["d ann a o"]),
    "an alias of a user": (
        "0 d old a, 1 - old n, 2 - ann <old, 3 - ann o, 4 d ann b, 5 - old p",
        ["d ann a n o b p"],
    ),
    "an alias of a user on no device": ("0 - old a, 99 - ann <old, 200 - ann b", ["old ann a b"]),
    "aliases do not make two people one": (
        "0 d - a, 1 - ann <d, 2 d ann b, 3 - bob <d, 4 d bob c",
        ["d ann a b", "d bob c"],
    ),
    "links alone": ("0 d ann !, 1 - bob !, 2 e - !, 3 f - a", ["f - a"]),
}


@pytest.mark.parametrize("name", CASES)
def test_whose_visit_each_call_is_in(name):
    records, rng = list(calls(CASES[name][0])), random.Random(0)
    words = map(str.split, CASES[name][1])
    expected = Counter(Visit(k, None if p == "-" else p, tuple(items)) for k, p, *items in words)
    for rows in records, records[::-1]:
        batch, skipped = backfilled(rows, **SEGMENT)
        assert visits_in([batch]) == expected
    events = batch.facts["length"].sum() + skipped["link"]
    assert events == read_messages(records, **SEGMENT)[1].events
    for rows in records, jostled(records, 30, seed=1):
        assert visits_in(streamed(rows, rng, restores=0.3, **SEGMENT).waiting) == expected


def test_two_people_at_one_instant_have_two_ids_and_the_first_has_a_reason():
    batch = backfilled(list(calls("0 d ann a, 0 d bob b")), **SEGMENT).batch
    assert len(set(batch.facts["id"].tolist())) == 2
    assert [REASONS[each] for each in batch.facts["reason"]] == ["next_person", "end_of_input"]


def test_a_dropped_record_counts_for_its_own_persons_visit():
    records = list(calls("0 d ann a, 1 d bob b, 2 - ann o, 3 e eve !, 4 - eve o"))
    batch = backfilled(records, **SEGMENT, drop="^o$", outcome="bought=has o").batch
    found = zip(batch.details["person"].to_list(), batch.details["rate.bought"], strict=True)
    assert dict(found) == {"ann": 1, "bob": 0}


@pytest.mark.parametrize(
    ("preset", "fields", "unit"),
    [
        ("snowplow", ("domain_userid", "user_id", "event_name", "derived_tstamp"), 1),
        ("ga4", ("user_pseudo_id", "user_id", "event_name", "event_timestamp"), 10**6),
    ],
)
def test_other_trackers(preset, fields, unit):
    rows = ("d", None, "a"), ("d", "ann", "b"), ("d", "bob", "c"), (None, "ann", "o")
    records = [
        dict(zip(fields, (*row, (START + n) * unit), strict=True)) for n, row in enumerate(rows)
    ]
    expected = Counter([Visit("d", "ann", ("a", "b", "o")), Visit("d", "bob", ("c",))])
    assert visits_in([backfilled(records, preset=preset).batch]) == expected


@pytest.mark.parametrize("seed", range(3))
def test_a_stream_with_disorder_and_restores_gives_the_true_visits_and_a_backfills_ids(seed):
    records, truth = shop(250, seed, seconds=9000)
    partition = streamed(jostled(records, 40, seed), random.Random(seed), 60, 0.15, **SEGMENT)
    assert visits_in(partition.waiting) == Counter(truth)
    assert partition.open.late == 0
    ids = sorted(each for batch in partition.waiting for each in batch.facts["id"].tolist())
    assert ids == sorted(backfilled(records, **SEGMENT).batch.facts["id"].tolist())


@pytest.fixture(scope="module")
def shuffled(tmp_path_factory):
    records, truth = shop(700, seed=7)
    random.Random(0).shuffle(records)
    return write_lines(tmp_path_factory.mktemp("shop") / "calls.jsonl", records), truth


@pytest.mark.parametrize("flags", [[], ["--as-live"], ["--ties", "rows"]])
def test_each_cluster_has_its_true_conversion(cli, shuffled, tmp_path, monkeypatch, flags):
    monkeypatch.setattr(pieces, "PIECE_EVENTS", 2000)
    monkeypatch.setattr(spool, "MOST_HELD", 20_000)
    (file, truth), out, rows = shuffled, tmp_path / "finals.jsonl", tmp_path / "events.jsonl"
    outputs = "--out", out, "--events-out", rows, "--clusters-out", tmp_path / "clusters.json"
    result = cli("replay", file, "--preset", "segment", "--outcome", BOUGHT, *outputs, *flags)
    assert result.code == 0, result.err
    finals, records = read_lines(out), read_lines(rows)
    assert shown(finals) == as_finals(truth)

    links = [each for each in records if each["type"] == "identify"]
    assert f"{len(links):,} link" in result.out + result.err
    assert not any(each["sequence"] for each in links)
    bought = {each["sequence"] for each in records if each.get("event") == ORDER}
    assert bought == {each["sequence"] for each in finals if each["outcomes"]["bought"]}
    for cluster in orjson.loads((tmp_path / "clusters.json").read_bytes())["clusters"]:
        its = [
            each["sequence"] in bought for each in finals if each["cluster"] == cluster["cluster"]
        ]
        rate = cluster["outcomes"]["bought"]["mean"]
        assert rate == pytest.approx(sum(its) / len(its), abs=1e-4)


def test_hashed_keys_and_inspect_find_the_same_visits(cli, shuffled):
    file, truth = shuffled
    table = streamclust.cluster(file, preset="segment", key_secret="pepper", k=2).assignments
    assert sorted(table["length"].tolist()) == sorted(len(each.items) for each in truth)
    assert not any(str(each).startswith(("user", "device")) for each in table["person"].tolist())
    out = cli("inspect", file, "--preset", "segment")
    assert f"in {len(truth):,} sequences" in out.out + out.err


def test_links_are_bounded_and_an_increment_has_only_the_new_ones():
    def signed_in(first, stop):
        text = ",".join(f"{n} d{n} u{n} a" for n in range(first, stop))
        return read_messages(list(calls(text)), **SEGMENT)[0]

    partition = Partition(Settings(**SEGMENT, max_links=1000))
    chain, links = Chain(partition), partition.sequencer.links
    partition.feed(signed_in(0, 3000))
    partition.wait()
    assert 900 <= links.devices.size <= 1000
    chain.weigh(chain.save()[0], 10**9)
    partition.feed(signed_in(3000, 3100))
    partition.wait()
    [saved] = chain.save()[1]["sequencer"]["links"].values()
    assert 0 < len(saved["devices"]["times"]) <= 120


def test_a_service_from_before_links_goes_on_without_them():
    given = Settings(**SEGMENT)
    settings = inherited(given, Pseudonyms(given), {"key": "userId or anonymousId", "gap": 1800.0})
    bodies = map(orjson.dumps, calls(CASES["a sign-in"][0]))
    messages, ledger = [Message(body, n) for n, body in enumerate(bodies)], Ledger()
    batch = cut([MessageReader(settings).events(messages, ledger)], settings).batch
    assert visits_in([batch]) == Counter(
        [Visit("d", None, ("a",)), Visit("ann", "ann", ("b", "o"))]
    )
    assert ledger.skipped == {"filtered": 1}


def test_a_held_order_goes_on_in_a_silence_and_can_end_its_visit():
    settings = SEGMENT | {"end_item": "o"}
    partition = Partition(Settings(**settings))
    partition.feed(read_messages(list(calls("0 d - a, 5 - ann o, 4 d ann b")), **settings)[0])
    partition.wait(30)
    assert (partition.events, partition.waiting) == (2, [])
    partition.wait(31)
    assert visits_in(partition.waiting) == Counter([Visit("d", "ann", ("a", "b", "o"))])


def test_events_stop_waiting_in_a_feed_that_has_no_devices():
    events = read_messages(list(calls(",".join(f"{n} - u{n} a" for n in range(400)))), **SEGMENT)[0]
    partition = Partition(Settings(**SEGMENT))
    partition.feed(events.between(0, 300))
    assert partition.events < 300
    partition.feed(events.between(300, 350))
    partition.feed(events.between(350, 400))
    assert partition.events == 400


@pytest.mark.parametrize("seed", range(8))
def test_a_stream_agrees_with_a_backfill_on_a_tangle_of_people_and_devices(seed):
    rng, time, lines = random.Random(seed), 0, []
    for number in range(60):
        time += rng.choice([0, 3, 20, 700, 1500])
        ids = rng.choice("def-"), rng.choice(["ann", "bob", "eve", "-"])
        lines.append(f"{time} {' '.join(ids)} {rng.choice(['!', *[f'i{number}'] * 3])}")
    records = list(calls(",".join(lines)))
    expected = visits_in([backfilled(records[::-1], **SEGMENT).batch])
    assert visits_in(streamed(records, rng, 8, 0.2, **SEGMENT).waiting) == expected
