import re

import pytest

from streamclust.errors import StreamclustError
from streamclust.ingest.mapping import Mapping
from streamclust.settings import Settings, load_settings
from streamclust.settings.loading import PRESETS

NAMES = sorted(path.stem for path in PRESETS.glob("*.toml"))


@pytest.fixture
def config(tmp_path):
    def write(text, encoding="utf-8"):
        (path := tmp_path / "settings.toml").write_bytes(text.encode(encoding))
        return path

    return write


def test_flags_over_variables_over_file_over_preset(config, monkeypatch):
    path = config('preset = "ga4"\nkey = "file"\nitem = "file"\ntime = "file"')
    monkeypatch.setenv("STREAMCLUST_KEY", "variable")
    monkeypatch.setenv("STREAMCLUST_ITEM", "variable")
    settings = load_settings({"key": "flag"}, path)
    assert (settings.key, settings.item, settings.time) == ("flag", "variable", "file")
    assert settings.gap == 1800


def test_filters_add_to_a_presets_and_none_takes_those_away():
    theirs = load_settings({"preset": "segment"}).drop
    assert load_settings({"preset": "segment", "drop": ["x"]}).drop == [*theirs, "x"]
    assert load_settings({"preset": "segment", "drop": ["none", "x"]}).drop == ["x"]
    assert load_settings({"preset": "segment", "gap": "none"}).gap is None


@pytest.mark.parametrize("name", NAMES)
def test_a_preset_is_a_config_file(name):
    settings = load_settings({"preset": name})
    as_file = load_settings({}, PRESETS / f"{name}.toml")
    assert as_file.model_dump() | {"preset": name} == settings.model_dump()
    assert Mapping(settings).fields


def test_help_lists_the_presets():
    listed = re.split(", | or ", Settings.model_fields["preset"].description.split(": ")[1])
    assert listed == NAMES


def test_a_file_as_notepad_saves_it(config):
    settings = load_settings({}, config('\ufeffmin-length = 2 \r\n\r\n  drop = "x"\r\n'))
    assert (settings.min_length, settings.drop) == (2, ["x"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('gapp = "1m"', "unknown setting gapp in .*did you mean gap"),
        ('gap = "soon"', "gap in .*expected a duration"),
        ("gap = 30m", "not valid TOML.*line 1"),
        ('preset = "../input"', "no preset '../input'; choose from access-log"),
        ('timezone = "Mars/Olympus"', "timezone in .*Europe/Berlin"),
        ('encoding = "base64"', "encoding in .*cp1252"),
        ('preset = "segment"\ndrop = 7', "drop in "),
    ],
)
def test_a_bad_setting_is_named_with_its_place(config, text, message):
    with pytest.raises(StreamclustError, match=message):
        load_settings({}, config(text))
