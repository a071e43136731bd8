"""Patient merges, and the table behind them."""

import random
from collections import Counter

import numpy as np
import pytest

from streamclust.columns.texts import Texts
from streamclust.sequencing.links.merges import Merges
from streamclust.sequencing.links.table import Entries
from tests.feeds.test_hl7 import message
from tests.links.driving import backfilled, streamed
from tests.links.shop import Visit, visits_in

HL7 = {"preset": "hl7", "gap": "2h"}


def adt(text):
    """Each is HOUR PATIENT EVENT, and then perhaps a stay, or <ID for the id that is merged."""
    for number, line in enumerate(text.split(",")):
        hour, patient, event, *rest = line.split()
        segments = [f"MRG|{e[1:]}^^^H^MR" if e[0] == "<" else f"PV1{'|' * 19}{e}" for e in rest]
        sent = f"20260302{int(hour):02}{number:02}00"
        yield message(f"ADT^{event}", *segments, number=number, sent=sent, patient=patient)


def stays(*texts):
    rows = map(str.split, texts)
    return Counter(
        Visit(key, person, tuple(f"ADT:{e}" for e in rest)) for key, person, *rest in rows
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 x A04, 2 p A01, 3 p A40 <x, 4 x A02, 4 p A03", "p p A04 A01 A40 A02 A03"),
        ("1 x A04, 2 x A01, 3 x A02, 4 x A08, 5 x A06, 6 p A34 <x", "p p A04 A01 A02 A08 A06 A34"),
        ("1 x A04, 2 y A40 <x, 3 z A40 <y, 4 x A03", "z z A04 A40 A40 A03"),
        ("1 x A04, 2 p A40 <x, 3 x A40 <p, 4 p A03", "x x A04 A40 A40 A03"),
        ("1 p A04, 2 p A40 <p", "p p A04 A40"),
    ],
)
def test_a_merged_patient_has_one_sequence(text, expected):
    messages = list(adt(text))
    for rows in messages, messages[::-1]:
        assert visits_in([(batch := backfilled(rows, **HL7).batch)]) == stays(expected)
    for most in 1, 3:
        partition = streamed(messages, random.Random(most), most, restores=0.5, **HL7)
        assert visits_in(partition.waiting) == stays(expected)
        assert partition.waiting[0].facts["id"] == batch.facts["id"]
        assert (partition.events, partition.open.late) == (len(messages), 0)


def test_a_backfill_merges_earlier_stays_too_and_a_service_leaves_them_published():
    messages = list(adt("1 x A01, 9 q A01, 9 r A01, 9 s A01, 9 t A01, 9 p A40 <x"))
    assert stays("p p A01") <= visits_in([backfilled(messages, **HL7).batch])
    assert stays("x x A01") <= visits_in(streamed(messages, random.Random(0), **HL7).waiting)


def test_where_stays_are_the_keys_a_merge_changes_their_person():
    messages, settings = list(adt("1 x A04 s1, 1 p A01 s2, 2 p A40 <x")), HL7 | {"key": "PV1.19"}
    batch, skipped = backfilled(messages, **settings)
    assert (visits_in([batch]), skipped) == (stays("s1 p A04", "s2 p A01"), {"link": 1})
    assert visits_in(streamed(messages, random.Random(0), **settings).waiting) == visits_in([batch])


def dull_survivor(merges, start):
    latest = {old: (time, new) for time, old, new in sorted(merges)}
    path = [start]
    while path[-1] in latest:
        if (new := latest[path[-1]][1]) in path:
            return min(path[path.index(new) :], key=latest.get)
        path.append(new)
    return path[-1]


@pytest.mark.parametrize("seed", range(20))
def test_survivors_are_those_of_following_each_merge_in_any_order(seed):
    rng, ids, table = random.Random(seed), [f"id{n}" for n in range(14)], Merges()
    merges = [(time, *rng.sample(ids, 2)) for time in range(rng.randint(1, 25))]
    for time, old, new in rng.sample(merges, len(merges)):
        table.update(Entries(Texts.of([old]), Texts.of([new]), np.array([time])))
    assert table.survivors(Texts.of(ids)).to_list() == [dull_survivor(merges, e) for e in ids]
