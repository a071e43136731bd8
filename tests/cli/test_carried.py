"""A model carries the settings that say what an item and a step are."""

import pytest

from streamclust import Engine, Settings
from streamclust.errors import StreamclustError
from streamclust.settings.carried import Carrier
from tests.support import read_lines


def test_a_frozen_model_reads_its_input_as_it_did_when_fitted(cli, data, tmp_path):
    sepsis, model = data / "clinical" / "sepsis_pm4py.csv.gz", tmp_path / "model"
    flags = ["--tie-break", "item", "--rewrite", "Release . => Release", "--collapse-repeats"]
    cli("replay", sepsis, *flags, "--save-model", model, "--out", tmp_path / "fitted.jsonl")
    frozen = ["replay", sepsis, "--model", model, "--freeze", "--out", tmp_path / "frozen.jsonl"]
    for given in [], flags:
        assert cli(*frozen, *given).code == 0
        assert read_lines(tmp_path / "frozen.jsonl") == read_lines(tmp_path / "fitted.jsonl")
    refused = cli(*frozen, "--urls", "path")
    assert (refused.code, "made with --urls 'raw', not 'path'" in refused.err) == (1, True)
    assert Engine(Settings(model=model, freeze=True)).settings.collapse_repeats


def test_what_is_stored_wins_over_a_preset_but_not_over_the_user():
    stored = Settings(preset="segment", drop="mine").carried(Carrier.STATE)
    stored |= {"key": "an older default", "drop": ["an older rule", "mine"]}
    for own in {}, {"drop": "mine"}, {"gap": "30m"}:
        settings = Settings(preset="segment", **own).inheriting(stored, "it", "stop")
        assert settings.carried(Carrier.STATE) == stored
    for name, value in ("key", "userId"), ("drop", "other"), ("drop", "none"), ("gap", "1h"):
        with pytest.raises(StreamclustError, match=f"it was made with --{name} "):
            Settings(preset="segment", **{name: value}).inheriting(stored, "it", "stop")
