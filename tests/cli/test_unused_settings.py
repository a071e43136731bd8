"""No setting is silently ignored."""

import dataclasses
import pkgutil
import warnings

import pytest

from scripts.harness import ROOT
from streamclust import Engine, Settings
from streamclust.algorithms.registry import ALGORITHMS
from streamclust.settings.conditions import Condition, Use


@pytest.fixture
def events(tmp_path):
    visits = ["abc", "xyz", "abcc", "xyyz"] * 5
    rows = [
        f"{key},{item},{1772442000 + 100 * key + at},{key % 7}\n"
        for key, visit in enumerate(visits)
        for at, item in enumerate(visit)
    ]
    (path := tmp_path / "events.csv").write_text("key,item,ts,age\n" + "".join(rows))
    return path


def warned(outcome):
    assert outcome.code == 0, outcome.err
    start = "streamclust: warning: "
    return [line.removeprefix(start) for line in outcome.err.splitlines() if start in line]


@pytest.mark.parametrize(
    "words",
    [
        "run --name a --name b",
        "replay x --config a --config b",
        "replay x -k2 -k 3",
        "table x --algorithm seed-detective --algorithm modex",
    ],
)
def test_two_values_for_one_flag_are_refused(cli, words):
    outcome = cli(*words.split())
    assert outcome.code == 2
    assert f"{words.split()[-2]} takes one value" in outcome.err


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("replay -k 2 -k 2 --drop q --drop r --sample-size 50", None),
        ("replay --preset xes --key key --item item --time ts", None),
        ("replay --eps 0 --linkage jaccard", "--eps, --linkage do not apply to bottleneck"),
        ("replay --attribute age", "--attributes does not apply to bottleneck, only to seed-"),
        ("replay --attribute age --algorithm seed-detective", None),
        ("replay --value age", "--value does not apply unless --cohorts"),
        ("replay --value age --cohorts --delta 1", None),
        ("replay --topic t --tls", "--topic, --tls do not apply when only files"),
        ("replay --window 9", "--window does not apply when each key is one whole sequence"),
        ("replay --gap 1m --lateness 0", "--lateness does not apply to replay, which is not live"),
        ("inspect --attribute age", "--attributes does not apply to inspect"),
        ("inspect --time none --timezone UTC", "--timezone does not apply with --time none"),
        ("patterns --top 3", None),
        ("table --delta 1", "--delta does not apply unless cohorts or pClusters"),
        ("table --inner-k 2", "--inner-k does not apply to seed-detective"),
        ("table --algorithm pcluster -k 2 --delta 1", "-k does not apply to pcluster"),
    ],
)
def test_a_flag_without_effect_is_named_with_the_reason(cli, events, words, expected):
    lines = warned(cli(*words.split(), events))
    assert [line[: len(expected or "")] for line in lines] == ([expected] if expected else [])


def test_the_algorithm_may_come_from_the_model(cli, events, tmp_path):
    model = tmp_path / "model"
    assert not warned(cli("replay", events, "--algorithm", "scwsps", "--save-model", model))
    again = "replay", events, "--model", model, "--eps", 0.1
    assert warned(cli(*again, "--refine")) == ["--refine does not apply to scwsps"]
    assert warned(cli(*again, "--freeze")) == ["--eps does not apply under --freeze"]
    with pytest.warns(UserWarning, match="^linkage does not apply to scwsps$"):
        Engine(Settings(gap=60, model=model, eps=0.1, linkage="jaccard"))


def test_a_services_file_serves_a_replay_and_each_place_is_named(cli, events, monkeypatch):
    monkeypatch.setenv("STREAMCLUST_PORT", "1")
    config = ROOT / "config" / "shop.toml"
    mapping = "--key", "key", "--item", "item", "--time", "ts"
    assert sorted(warned(cli("replay", events, "--config", config, *mapping))) == [
        f"brokers in {config}, topic in {config} do not apply when only files are read and written",
        f"name in {config}, STREAMCLUST_PORT do not apply to replay",
    ]


def test_an_engine_warns_of_what_it_does_not_do():
    with pytest.warns(UserWarning, match="key_secret, drop do not apply to Engine"):
        Engine(Settings(gap=60, drop="x", key_secret="s"))
    with warnings.catch_warnings(action="error"):
        Engine(Settings(gap=60, k=2, lateness=5, refresh_interval=9, eps=None, refine=False))


def test_a_setting_is_named_once_and_only_when_the_algorithm_is_known():
    settings, offered = Settings(eps=0.1, skip_lines=1), Settings.model_fields
    assert settings.put_to(Use("run", offered, None)) == [
        "skip_lines does not apply to a topic's messages"
    ]
    assert settings.put_to(Use("run", offered, "popc")) == ["eps does not apply to popc"]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_conditions_agree_with_the_parameters_that_algorithms_take(algorithm):
    parameters = {
        name: {field.name for field in dataclasses.fields(pkgutil.resolve_name(path))}
        for name, path in ALGORITHMS.items()
    }
    settings, use = Settings(init="paper"), Use("replay", (), algorithm)
    applying = {
        name
        for name in set().union(*parameters.values()) & Settings.model_fields.keys()
        if all(
            mark.holds(settings, use)
            for mark in Settings.model_fields[name].metadata
            if isinstance(mark, Condition)
        )
    }
    # The three detectives share one list of parameters, and each passes over some.
    shared = {"min_cluster_size", "inner_k", "random_start"}
    assert applying - shared == parameters[algorithm] & Settings.model_fields.keys() - shared
