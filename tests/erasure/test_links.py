"""Erasing somebody whom links follow from id to id."""

from collections import Counter

import pytest

from streamclust.backfill.erased import without_erased
from streamclust.backfill.linking import linked_whole
from streamclust.columns.events import SECOND
from streamclust.columns.roles import Linking
from streamclust.columns.texts import Texts
from streamclust.engine.engine import Engine
from streamclust.engine.storage.snapshot import snapshot_of
from streamclust.sequencing.cutting import cut
from streamclust.sequencing.erasure_list import list_text
from streamclust.sequencing.erasures import Erasures, Whose
from streamclust.settings import Settings
from tests.erasure.traces import found_in, spellings
from tests.ingest.helpers import read_messages
from tests.links.shop import START, Visit, visits_in
from tests.links.test_logins import calls

UNTIL = int(START + 100_000) * SECOND
MERGED = "0 her-phone her-first a, 1 - her-second <her-first, 2 - her-third <her-second"
MERGED += ", 3 her-laptop her-third b, 4 - her-first o, 5 e bob c"
# The calls, who is named, and the visits that stay.
CASES = {
    "a link and a waiting order": (
        "0 her-phone - a, 1 her-phone her-id !, 2 - her-id o",
        "her-id",
        [],
    ),
    "the last of her ids": (MERGED, "her-third", ["e bob c"]),
    "the first of her ids": (MERGED, "her-first", ["e bob c"]),
    "after her sign-out": ("0 d her-id a, 1 d - b, 2 d bob !, 3 d bob c", "her-id", ["d bob b c"]),
    "before her sign-in": ("0 d bob a, 1 d - b, 2 d her-id c", "her-id", ["d bob a"]),
    "one browser, two aliases": (
        "0 d - a, 1 - bob <d, 2 d bob b, 3 - her-id <d, 4 d her-id c",
        "her-id",
        ["d bob a b"],
    ),
}


def events_of(text, **settings):
    return read_messages(list(calls(text)), **{"preset": "segment"} | settings)[0]


def backfilled(text, erasures):
    settings = Settings(preset="segment", erased=list_text(erasures, None))
    events = without_erased(linked_whole([events_of(text)], settings), settings, Counter())
    return visits_in([cut([events], settings).batch] if events.size else [])


@pytest.mark.filterwarnings("ignore:.*to Engine")
@pytest.mark.parametrize("name", CASES)
def test_all_her_ids_go_and_nobody_else_does(name):
    text, person, staying = CASES[name]
    staying = Counter(Visit(key, who, tuple(items)) for key, who, *items in map(str.split, staying))
    wanted = spellings(*{word.strip("<,") for word in text.split() if "her-" in word})
    engine = Engine(Settings(preset="segment"))
    engine.feed(events_of(text))
    assert found_in(snapshot_of(engine.partition)(), wanted) >= set(wanted[: len(wanted) // 2])
    engine.erase(Erasures.of(None, Texts.of([person]), UNTIL))
    assert found_in(snapshot_of(engine.partition)(), wanted) == set()
    engine.partition.finish()
    assert visits_in(engine.partition.waiting) == staying == backfilled(text, engine.erasures)


def test_a_later_merge_does_not_bring_her_back_under_another_id():
    text = "0 d ann a, 1 - ann o, 200000 - new <ann, 200001 e new b"
    found = backfilled(text, Erasures.of(None, Texts.of(["ann"]), UNTIL))
    assert found == {Visit("e", "new", ("b",)): 1}


@pytest.mark.filterwarnings("ignore:.*to Engine")
def test_where_keys_are_persons_a_former_key_goes_too():
    settings = {"preset": "segment", "key": "userId", "follow_logins": "none", "gap": 10}
    engine = Engine(Settings(**settings), ordered=True)
    engine.feed(events_of("0 - old a, 99 - bob b, 100 - ann <old, 101 - ann c", **settings))
    [erased] = engine.erase(Erasures.of(Texts.of(["ann"]), None, UNTIL))
    assert (erased.closed_sequences, engine.partition.open.size) == (1, 1)


def test_a_sighting_on_its_way_is_the_devices():
    sightings = Linking.of(events_of("0 d ann a, 1 e ann b"), True).sightings
    erasures = Erasures.of(Texts.of(["d"]), None, UNTIL)
    assert erasures.predate(Whose.of_events(sightings)).tolist() == [True, False]
