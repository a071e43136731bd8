"""The settings that a report names. Reports get passed around, so not all are spelt out."""

from pathlib import Path
from typing import Any

from streamclust.settings import Settings, flag_for
from streamclust.settings.algorithms import AlgorithmSettings
from streamclust.settings.durations import as_flag
from streamclust.settings.engine import LearningSettings, ModelSettings, SequenceSettings
from streamclust.settings.fields import is_duration
from streamclust.settings.input import InputSettings
from streamclust.settings.outcomes import OutcomeSettings
from streamclust.settings.tables import TableSettings

# Those that shape the result. Addresses, logins and secrets are in other groups.
_GROUPS = (
    InputSettings,
    SequenceSettings,
    OutcomeSettings,
    AlgorithmSettings,
    TableSettings,
    ModelSettings,
    LearningSettings,
)
_NAMES = [*(name for group in _GROUPS for name in group.model_fields), "since", "until", "as_live"]
_LEFT_OUT = {"key_secret_file", "save_model", "erased"}
# A rule can name one person, or the very item that it is there to hide.
_ONLY_COUNTED = {name for name in _NAMES if name.endswith("_if")}.union(
    ("drop", "placeholder", "rewrite", "rewrite_key")
)


def named_settings(settings: Settings) -> list[str]:
    """Those that differ from their defaults, each as a flag and its value.

    A preset stands for its own fields, which can take thousands of characters.
    """
    return [
        f"{flag_for(name)} {text}".strip()
        for name in dict.fromkeys(_NAMES)
        if name not in _LEFT_OUT
        and (value := getattr(settings, name)) != Settings.model_fields[name].default
        for text in _texts(name, value)
        if not (isinstance(value, str | list) and settings.from_preset(name, text))
    ]


def _texts(name: str, value: Any) -> list[str]:
    if name in _ONLY_COUNTED or isinstance(value, dict):
        return [f"({len(value):,}, not shown)"]
    if is_duration(name):
        return [as_flag(value)]
    if isinstance(value, Path):
        return [value.name]
    return [str(each) for each in value] if isinstance(value, list) else [_scalar(value)]


def _scalar(value: Any) -> str:
    return "" if value is True else "off" if value is False else str(value)
