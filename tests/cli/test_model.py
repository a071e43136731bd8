"""`streamclust model` on files, and the same edits in Python."""

import gzip
from collections import Counter

import orjson
import pytest

import streamclust
from scripts.harness import ROOT
from tests.engine.journeys import FIVE, JOURNEYS
from tests.support import read_lines, write_lines


@pytest.fixture
def site(cli, tmp_path):
    """Five journeys, of which buyers sometimes use a coupon; and their model."""

    class Site:
        events, model, out = (tmp_path / name for name in ("e.jsonl", "site.model", "out.jsonl"))

        def replay(self, *more):
            assert (outcome := cli("replay", self.events, "--out", self.out, *more)).code == 0, (
                outcome
            )
            return read_lines(self.out)

        def shown(self):
            return orjson.loads(cli("model", "show", self.model, "--json").out)

    visits = [(f"{name}-{n}", name, n) for name, size in FIVE.items() for n in range(3 * size)]
    write_lines(
        Site.events,
        (
            {"key": key, "item": item, "ts": 1_772_442_000 + 60 * at}
            for key, name, n in visits
            for at, item in enumerate(
                JOURNEYS[name].split() + ["coupon"] * (name == "buy" and n % 2)
            )
        ),
    )
    finals = Site().replay("-k", 5, "--save-model", Site.model)
    Site.ids = {final["key"].split("-")[0]: final["cluster"] for final in finals}
    return Site()


def test_edits_of_a_file_are_what_a_replay_publishes(site, cli):
    ids, before = site.ids, site.model.with_name("before.model")
    before.write_bytes(site.model.read_bytes())
    name = '=[bold]"Readers" <b>\\ é'
    assert cli("model", "rename", site.model, ids["read"], name).code == 0
    assert cli("model", "merge", site.model, ids["help"], ids["bill"]).code == 0
    assert "by has coupon" in cli("model", "split", site.model, ids["buy"]).out
    assert (
        "did you mean 'thanks'" in cli("model", "pin", site.model, "Jobs", "has apply or thank").err
    )
    shown = site.shown()
    assert [each["kind"] for each in shown["lineage"]] == ["rename", "merge", "split", "pin"]
    assert all(each["outdated"] for each in shown["clusters"])
    text = cli("model", "show", site.model).out
    assert all(words in text for words in (name, "2026-03-02", "--ties sets", "before an edit"))

    sizes = {ids["buy"]: 60, 5: 60, 6: 36, ids["read"]: 75, ids["help"]: 69}
    for more in ["--freeze"], []:
        finals = site.replay("--model", site.model, "--save-model", site.model, *more)
        assert Counter(final["cluster"] for final in finals) == sizes
        cards = {each["cluster"]: each for each in site.shown()["clusters"]}
        assert {id_: card["size"] for id_, card in cards.items()} == sizes | {ids["job"]: None}
        assert (cards[ids["read"]]["name"], cards[6]["name"]) == (name, "Jobs")
        assert "coupon" in cards[5]["name"]
        assert all(final["name"] == cards[final["cluster"]]["name"] for final in finals)

    rows = [
        line.split()[:4] for line in cli("model", "compare", before, site.model).out.splitlines()
    ]
    assert [str(ids["bill"]), "8.0%", str(ids["help"]), "23.0%"] in rows
    assert ["none", "6", "12.0%", "Jobs"] in rows


@pytest.mark.parametrize("more", [[], ["--as-live"]])
def test_names_obey_the_threshold_of_today(site, cli, more):
    cli("model", "rename", site.model, site.ids["job"], "Mine")
    frozen = "--model", site.model, "--freeze", "--save-model", site.model, "--gap", "1h"
    finals = site.replay(*frozen, "--min-keys", 40, *more)
    names = {final["key"].split("-")[0]: final["name"] for final in finals}
    assert names["job"] == "Mine"
    assert not any(item in names["bill"] for item in JOURNEYS["bill"].split())
    cards = {each["cluster"]: each["name"] for each in site.shown()["clusters"]}
    assert cards[site.ids["buy"]] == names["buy"]


def test_a_bad_edit_is_refused_and_changes_nothing(site, cli):
    cli("model", "pin", site.model, "Taken", "has pay")
    before = site.model.read_bytes()
    for (action, *words), reason in {
        ("rename", 9, "x"): "cluster 9 is not in the model; the clusters are 0, 1,",
        ("rename", "one", "x"): "not a cluster's id",
        ("rename", 1): "takes FILE ID NAME",
        ("rename", 1, "a\nb"): "on one line",
        ("rename", 1, "Taken"): "cluster 5 is already named",
        ("merge", 1, 1): "with itself",
        ("pin", "x", "buys things"): "is not of the form has ITEM",
        ("pin", "x", "length>many"): "is not of the form",
        ("pin", "x", "has  pay"): "cluster 5 already has the rule",
        ("split", site.ids["read"]): "give a rule",
        ("reset", 1): "has not been edited",
    }.items():
        outcome = cli("model", action, site.model, *words)
        assert (outcome.code, reason in outcome.err) == (1, True), outcome.err
    assert site.model.read_bytes() == before


def test_a_model_of_the_first_release_can_be_edited(cli, tmp_path):
    old, path = tmp_path / "old.model", tmp_path / "edited.model"
    for each in old, path:
        each.write_bytes(gzip.decompress((ROOT / "tests/formats/1/popc.model.gz").read_bytes()))
    assert cli("model", "rename", path, 0, "Mine").code == 0
    assert "Mine" in cli("model", "compare", old, path).out


def test_python_edits_the_same_way(site):
    model = streamclust.cluster(site.events, k=5).model
    model = streamclust.pin(model, "Coupons", "ends at coupon")
    result = streamclust.cluster(site.events, model=model, freeze=True)
    assert result.clusters.set_index("name")["size"]["Coupons"] == 60
    assert all(example.steps[-1] == ("coupon",) for example in result.examples(5))
