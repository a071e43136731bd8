"""What is said of each cluster, and that enough keys stand behind all of it."""

import dataclasses
import itertools

import numpy as np
import orjson
import pytest

from streamclust.algorithms.registry import ALGORITHMS
from streamclust.columns.batch import GAP, OPEN, SequenceBatch
from streamclust.columns.events import SECOND
from streamclust.columns.sequences import Sequences
from streamclust.demo.simulated import SCENARIOS
from streamclust.engine.storage.model_format import dump_model, load_model
from streamclust.model.descriptions import Description, paths
from streamclust.model.descriptions.groups import Features, SequenceGroup
from streamclust.model.descriptions.naming import told_apart
from streamclust.model.fitting import elaborate, fit
from streamclust.output.clusters import clusters_json
from streamclust.settings import Settings, load_settings

SHOP = SCENARIOS["shop"]


def learnt(rows, owners=None, closed=None, thorough=True, **settings):
    """Each event takes an hour. Unless told otherwise, each sequence has a key of its own."""
    size = len(rows)
    draw = SequenceBatch.of(rows)
    draw = draw._replace(times=np.zeros(len(draw.sequences.items), np.int64))
    draw.facts["end"] = 3600 * SECOND * draw.sequences.lengths
    draw.facts["owner"] = owners or range(size)
    draw.facts["reason"] = np.where(closed or True, GAP, OPEN)
    model = fit(None, draw, size, Settings(**settings))
    return elaborate(model, Settings(**settings)) if thorough else model


def visits(each=80):
    rng = np.random.default_rng(0)
    return [SHOP.visit(kind, rng) for _ in range(each) for kind in SHOP.kinds]


def having(model, word):
    [found] = [each for each in model.descriptions if word in each.name]
    return found


def contains(row, path):
    rest = iter(row)
    return all(item in rest for item in path)


def random_crowd(seed):
    rng = np.random.default_rng(seed)
    rows = [rng.integers(5, size=rng.integers(12)).tolist() for _ in range(25)]
    which, owners = rng.integers(25, size=70), rng.integers(9, size=70).astype(np.uint64)
    min_keys = int(rng.integers(1, 7))
    members = [(rows[row], owner) for row, owner in zip(which, owners, strict=True)]
    return Sequences.of(rows), SequenceGroup.of(which, owners, min_keys), members


@pytest.mark.parametrize("seed", range(20))
def test_counts_equal_those_of_sets(seed):
    sequences, group, members = random_crowd(seed)
    counts = group.count_features(Features.of(sequences, 6))
    for item in range(6):
        owners = [owner for row, owner in members if item in row]
        assert counts.sequences[item] == len(owners)
        assert counts.shown[item] == (len(set(owners)) >= group.min_keys)


@pytest.mark.parametrize("seed", range(20))
def test_a_typical_path_has_its_support_and_cannot_grow(seed):
    sequences, group, members = random_crowd(seed)

    def support(path):
        owners = [owner for row, owner in members if contains(row, path)]
        return len(owners) / len(members) * (len(set(owners)) >= group.min_keys)

    found = paths.typical_path(group, sequences, list("01234"), None)
    path = list(map(int, found.items))
    least = paths.KEPT * max(support([item]) for item in range(5))
    assert found.support == round(support(path), 3)
    assert support(path) >= least
    for gap, item in itertools.product(range(len(path) + 1), range(5)):
        assert path.count(item) == 2 or support([*path[:gap], item, *path[gap:]]) < least


def test_planted_kinds_are_described_as_they_were_planted():
    model = learnt(visits(), k=5)
    buyer = having(model, "cart")
    assert (buyer.name, buyer.size, buyer.share) == ("cart + confirmation", 80, 0.2)
    assert buyer.duration == 3600 * buyer.length
    assert contains(buyer.paths[0].items, ["product", "cart", "checkout", "payment"])
    assert buyer.endings[0].pattern == "confirmation"
    assert buyer.patterns[0].lift == 5
    assert "product" in [lack.item for lack in having(model, "login").lacks]
    assert min(each.stability for each in model.descriptions) > 0.9


def test_patterns_do_not_repeat_each_other():
    for described in learnt(visits(), k=5).descriptions:
        sets = [set(t.pattern.replace(" … ", " → ").split(" → ")) for t in described.patterns]
        assert sets
        assert all(2 * len(b - a) > len(b) for a, b in itertools.combinations(sets, 2))


def test_clusters_of_noise_are_unstable():
    rows = np.random.default_rng(0).choice(list("abcdefghijkl"), (400, 8)).tolist()
    assert max(each.stability for each in learnt(rows, k=4).descriptions) < 0.6


def test_stability_is_carried_over_only_while_the_clusters_stay():
    model = learnt(visits(), thorough=False, k=5)
    doubted = tuple(
        Description(each.cluster, each.share, stability=0) for each in model.descriptions
    )
    previous, draw = dataclasses.replace(model, descriptions=doubted), model.sample.batch

    def stabilities(k):
        again = elaborate(fit(previous, draw, 400, Settings(k=k)), Settings())
        return [each.stability for each in again.descriptions]

    assert stabilities(5) == pytest.approx([0.5] * 5, abs=0.05)
    assert max(stabilities(4)) > 0.8


def test_two_audiences_are_named_but_a_fork_at_one_step_is_not():
    rows = ["sab"] * 20 + ["scd"] * 20 + ["uvwxy"] * 40 + ["uvwxz"] * 40
    model = learnt(rows, k=2)
    joined = having(model, " or ")
    assert joined.name == "a or c"
    assert ["".join(path.items) for path in joined.paths] == ["sab", "scd"]
    assert having(model, "u").name == "u + x"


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
    for described in model.descriptions:
        best = described.rules[0]
        assert (described.name, best.support, best.precision) == (best.rule, 1, 1)


def test_thoroughness_changes_neither_clusters_nor_words():
    quick, full = (learnt(visits(), thorough=thorough) for thorough in (False, True))
    assert (quick.digest, quick.public_patterns.tolist()) == (
        full.digest,
        full.public_patterns.tolist(),
    )
    assert [each.share for each in quick.descriptions] == [each.share for each in full.descriptions]
    plain = [dataclasses.replace(each, paths=(), stability=None) for each in full.descriptions]
    assert [each.worded() for each in quick.descriptions] == plain


def test_descriptions_are_stored_whole():
    model = learnt(visits(), algorithm="modex")
    assert load_model(dump_model(model), "here").descriptions == model.descriptions


def test_clusters_with_one_name_are_told_apart():
    alike = [Description(n, 0.5, name="a", length=length) for n, length in enumerate([3, 20])]
    assert [each.name for each in told_apart(alike)] == ["a, about 3 events", "a, about 20 events"]


@pytest.mark.parametrize("preset", ["fhir", "omop"])
def test_clinical_presets_ask_for_eleven_keys(preset):
    assert load_settings({"preset": preset}, None).min_keys == 11
