"""A setting's kind and default, read from its declaration."""

from typing import Any, get_args

from pydantic import BeforeValidator

from streamclust.settings.durations import as_flag
from streamclust.settings.kinds import seconds
from streamclust.settings.loading import Settings


def declared_with(name: str) -> list[Any]:
    """Every type and validator in a setting's declaration, however deeply it is nested."""
    field = Settings.model_fields[name]
    parts = [field.annotation, *field.metadata]
    for part in parts:  # which grows as it is read
        parts += get_args(part)
    return parts


def is_duration(name: str) -> bool:
    return BeforeValidator(seconds) in declared_with(name)


def default_of(name: str) -> str:
    """As it would be given. Empty for a setting that is off or unset."""
    default = Settings.model_fields[name].default
    if default is None or default is False or default == []:
        return ""
    return as_flag(default) if is_duration(name) else str(default)
