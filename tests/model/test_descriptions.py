"""What is said of each cluster, and that enough keys stand behind all of it."""

import dataclasses
import itertools

import numpy as np
import orjson
import pytest

from streamclust.algorithms.registry import ALGORITHMS
from streamclust.columns.batch import GAP, OPEN, SequenceBatch
from streamclust.columns.events import SECOND, Events
from streamclust.demo.simulated import SCENARIOS
from streamclust.engine.engine import Engine
from streamclust.engine.learning import refresh
from streamclust.engine.storage.model_format import dump_model, load_model
from streamclust.model.descriptions import Description, paths
from streamclust.model.descriptions.claims import ENDS, HAS, LENGTH, Claim
from streamclust.model.descriptions.groups import Features, SequenceGroup
from streamclust.model.descriptions.naming import Name, told_apart
from streamclust.model.descriptions.sample import Cluster, Sample
from streamclust.model.descriptions.steps import Steps
from streamclust.model.fitting import described, fit
from streamclust.output.clusters import clusters_json
from streamclust.patterns.protocol import Pattern
from streamclust.settings import Settings, load_settings

SHOP = SCENARIOS["shop"]


def learnt(rows, owners=None, closed=None, **settings):
    """Each event takes an hour. Unless told otherwise, each sequence has a key of its own."""
    size = len(rows)
    draw = SequenceBatch.of(rows)
    draw = draw._replace(times=np.zeros(len(draw.sequences.items), np.int64))
    draw.facts["end"] = 3600 * SECOND * draw.sequences.lengths
    draw.facts["owner"] = owners or range(size)
    draw.facts["reason"] = np.where(closed or True, GAP, OPEN)
    return fit(None, draw, size, Settings(**settings))


def visits(each=80):
    rng = np.random.default_rng(0)
    return [SHOP.visit(kind, rng) for _ in range(each) for kind in SHOP.kinds]


def having(model, word):
    [found] = [each for each in model.descriptions if word in each.name]
    return found


def contains(row, path):
    rest = iter(row)
    return all(item in rest for item in path)


def follows(row, path, gaps=True):
    if not gaps:
        runs = (row[at : at + len(path)] for at in range(len(row) - len(path) + 1))
        return any(all(map(set.issubset, path, run)) for run in runs)
    rest = iter(row)
    return all(any(wanted <= step for step in rest) for wanted in path)


def random_members(seed):
    """Steps of up to three of five items, as a batch and as (list of sets, key) pairs."""
    rng = np.random.default_rng(seed)
    rows = [
        [set(rng.choice(list("01234"), 1 + rng.integers(1 + seed % 3))) for _ in range(length)]
        for length in rng.integers(1, 10, size=70)
    ]
    batch = SequenceBatch.of([item for step in row for item in sorted(step)] for row in rows)
    tied = np.array([at > 0 for row in rows for step in row for at in range(len(step))])
    batch.facts["owner"] = rng.integers(9, size=70)
    members = list(zip(rows, batch.owners.tolist(), strict=True))
    return batch._replace(tied=tied if tied.any() else None), members, int(rng.integers(1, 7))


@pytest.mark.parametrize("seed", range(12))
def test_counts_and_matches_equal_those_of_sets(seed):
    batch, members, min_keys = random_members(seed)
    group = SequenceGroup.of(batch.owners, min_keys)
    counts = group.count_features(Features.of(batch.sequences, 6))
    for item in range(6):
        owners = [owner for row, owner in members if follows(row, [{str(item)}])]
        assert counts.sequences[item] == len(owners)
        assert counts.meets_min_keys[item] == (len(set(owners)) >= min_keys)
    shapes = itertools.product([(0, 1, 1), (2, 3, 4), (4, 5, 0)], [False, True], [(), (1,)])
    for items, gaps, tied in shapes:
        pattern = Pattern(items, gaps, frozenset(tied))
        path = [set(map(str, step)) for step in pattern.steps]
        expected = [follows(row, path, gaps) for row, _ in members]
        assert Steps(batch).contains(pattern).tolist() == expected


@pytest.mark.parametrize("seed", range(12))
def test_a_typical_path_has_its_support_and_cannot_grow(seed):
    batch, members, min_keys = random_members(seed)

    def support(path):
        owners = [owner for row, owner in members if follows(row, path)]
        return len(owners) / len(members) * (len(set(owners)) >= min_keys)

    found = paths.typical_path(batch, min_keys, list("01234"), None)
    path = [set(step.split(" + ")) for step in found.items]
    least = paths.KEPT * max(support([{item}]) for item in "01234")
    assert found.support == round(support(path), 3)
    assert support(path) >= least
    for at, item in itertools.product(range(len(path) + 1), "01234"):
        if sum(item in step for step in path) < 2:
            assert support([*path[:at], {item}, *path[at:]]) < least
            if at < len(path) and item not in path[at]:
                assert support([*path[:at], path[at] | {item}, *path[at + 1 :]]) < least


def test_a_gap_is_of_any_length():
    near, far = ["a", "b", *"x" * 40], ["a", *"x" * 40, "b"]
    model = learnt([near] * 30 + [far] * 20 + [["b", "a", *"x" * 40]] * 50, k=2)
    sample = Sample(model.sample.batch, model.fit, 5)
    counts = sample.everyone.count_features(sample.matches)
    wanted = np.array([model.fit.pattern_text(at) == "a … b" for at in range(len(counts.shares))])
    [found] = sample.best_patterns(counts, wanted * 1.0, sample.everyone.share, 0.1, 1)
    assert (counts.sequences[wanted].item(), found.holds.sum()) == (30, 50)


def test_planted_kinds_are_described_as_they_were_planted():
    model = learnt(visits(), k=5)
    buyer = having(model, "cart")
    assert (buyer.name, buyer.size, buyer.share) == ("cart and confirmation", 80, 0.2)
    assert buyer.duration == 3600 * buyer.length
    assert contains(buyer.paths[0].items, ["product", "cart", "checkout", "payment"])
    assert buyer.endings[0].pattern == "confirmation"
    assert buyer.patterns[0].lift == 5
    assert "product" in [lack.item for lack in having(model, "login").lacks]
    assert min(each.stability for each in model.descriptions) > 0.9


def test_patterns_do_not_repeat_each_other():
    for card in learnt(visits(), k=5).descriptions:
        sets = [set(t.pattern.replace(" … ", " → ").split(" → ")) for t in card.patterns]
        assert sets
        assert all(2 * len(b - a) > len(b) for a, b in itertools.combinations(sets, 2))


def test_clusters_of_noise_are_unstable():
    rows = np.random.default_rng(0).choice(list("abcdefghijkl"), (400, 8)).tolist()
    assert max(each.stability for each in learnt(rows, k=4).descriptions) < 0.6


def test_stability_is_carried_over_only_while_the_clusters_stay():
    model = learnt(visits(), k=5)
    doubted = tuple(
        Description(each.cluster, each.share, stability=0) for each in model.descriptions
    )
    previous, draw = dataclasses.replace(model, descriptions=doubted), model.sample.batch

    def stabilities(k):
        again = fit(previous, draw, 400, Settings(k=k))
        return [each.stability for each in again.descriptions]

    assert stabilities(5) == pytest.approx([0.5] * 5, abs=0.05)
    assert max(stabilities(4)) > 0.8


def renamed(model, rows, **settings):
    """The names that the model's clusters get from these sequences."""
    again = described(model, SequenceBatch.of(rows), Settings(**settings))
    return {each.name: each for each in again.descriptions}


def test_a_name_says_either_or_mixed_unless_most_members_have_it_all():
    model = learnt(["ab"] * 60 + ["uv"] * 60, k=2)
    others = ["uv"] * 60
    assert set(renamed(model, ["ab"] * 60 + others)) == {"a and b", "u and v"}
    either = renamed(model, ["a"] * 30 + ["b"] * 30 + others)["a or b"]
    assert [path.items for path in either.paths] == [("a",), ("b",)]
    assert "a" in renamed(model, ["ab"] * 36 + ["a"] * 24 + others)
    scattered = learnt(["abcdefghijkl"] * 60, k=1)
    assert list(renamed(scattered, list("abcdefghijkl") * 10)) == ["mixed, some a or b or c"]


def test_a_model_described_anew_obeys_todays_min_keys_and_keeps_its_stability():
    model = learnt(["ab"] * 20 + ["uv"] * 20, k=2)
    names = renamed(model, ["ab"] * 20 + ["uv"] * 8, min_keys=11)
    assert set(names) == {"a and b", "too few keys"}
    assert (names["a and b"].size, names["a and b"].stability) == (20, 1)


def events_of(rows, start=0, delay=lambda row, at: at):
    events = [
        (f"key {start + key}", item, start + delay(key, at))
        for key, row in enumerate(rows)
        for at, item in enumerate(row)
    ]
    return Events.of(sorted(events, key=lambda event: event[2]))


def test_names_are_true_again_once_centres_have_moved(monkeypatch):
    monkeypatch.setattr("streamclust.engine.learning.drift", lambda *_: 0)  # or it would recluster
    engine = Engine(settings := Settings(k=2, gap=60, window=100), ordered=True)
    engine.feed(events_of(["ab", "uv"] * 50))
    engine.finish()
    assert {each.name for each in engine.model.descriptions} == {"a and b", "u and v"}
    engine.feed(events_of(["a", "uv", "ab", "uv"] * 25, start=1000))
    engine.finish()
    assert engine.recount()
    moved = refresh(engine.model, engine.summaries(), settings)
    assert moved.recluster == engine.model.recluster < moved.number
    assert {each.name for each in moved.descriptions} == {"a", "u and v"}


def test_timing_can_name_a_cluster():
    engine = Engine(Settings(k=2, timing=True), ordered=True)
    rows = [["triage", "antibiotics"]] * 400
    engine.feed(events_of(rows, delay=lambda key, at: at * (1800 + 18_000 * (key % 2))))
    engine.finish()
    names = sorted(each.name for each in engine.model.descriptions)
    assert [name.rsplit(" ", 2)[0] for name in names] == ["antibiotics after", "antibiotics within"]


def test_a_cluster_is_named_for_a_lack_or_an_order_if_no_item_is_its_own():
    assert having(learnt(["ab"] * 30 + ["abcde"] * 30, k=2), "no ").name == "no c"
    names = {each.name for each in learnt(["abc", "cba"] * 30, k=2).descriptions}
    assert names == {"a → b → c", "c → b → a"}


def test_open_sequences_count_for_no_share_and_no_ending():
    model = learnt(["abc", "xyz"] * 10 + ["ab"] * 6, closed=[True] * 20 + [False] * 6, k=2)
    assert [each.share for each in model.descriptions] == [0.5, 0.5]
    assert {t.pattern for each in model.descriptions for t in each.endings} == {"c", "z"}
    assert not learnt(["ab"] * 9, closed=[False] * 9).descriptions[0].endings


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_what_four_keys_do_however_often_is_never_told(algorithm):
    rows = visits(30) + [["secret", "cart", "secret place"]] * 60
    owners = [*range(150), *[200, 201, 202, 203] * 15]
    model = learnt(rows, owners, algorithm=algorithm, k=4)
    assert b"secret" not in clusters_json(model)
    assert not any(
        "secret" in model.fit.pattern_text(at) for at in np.flatnonzero(model.public_patterns)
    )
    assert all(each.name for each in model.descriptions)
    assert b"secret" in clusters_json(learnt(rows, owners, algorithm=algorithm, k=4, min_keys=4))


def test_a_cluster_of_too_few_keys_has_not_even_a_size():
    model = learnt(["abc"] * 20 + ["xyz"] * 20, [*range(20), *[50, 51] * 10], k=2)
    hidden = {each["name"]: each for each in orjson.loads(clusters_json(model))["clusters"]}
    told = {field for field, value in hidden["too few keys"].items() if value}
    assert told <= {"cluster", "name", "withheld"}


def test_record_clusters_are_named_by_their_rules():
    rows = [["in", *"x" * (n % 3), "home"] for n in range(60)]
    rows += [["ambulance", *"x" * (50 + n % 3), "ward"] for n in range(60)]
    model = learnt(rows, algorithm="seed-detective", k=2)
    for card in model.descriptions:
        best = card.rules[0]
        assert (card.name, best.support, best.precision) == (best.rule, 1, 1)


def test_descriptions_are_stored_whole():
    model = learnt(visits(), algorithm="modex")
    assert load_model(dump_model(model), "here").descriptions == model.descriptions


def test_clusters_with_one_name_are_told_apart():
    labels = np.repeat([0, 1, 2], 20)
    everyone = SequenceGroup.of(np.arange(60, dtype=np.uint64), 5)
    clusters = {n: Cluster(everyone, labels == n, labels != n) for n in (0, 1)}
    names = dict.fromkeys(clusters, Name((Claim("a", labels < 2, HAS),)))
    claims = [Claim("ends at b", labels != 1, ENDS), Claim("1 event", labels != 0, LENGTH)]
    told = told_apart(names, clusters, dict.fromkeys(clusters, claims))
    assert [name.text for name in told.values()] == ["a, ends at b", "a, 1 event"]


@pytest.mark.parametrize("preset", ["fhir", "omop"])
def test_clinical_presets_ask_for_eleven_keys(preset):
    assert load_settings({"preset": preset}, None).min_keys == 11
