"""All the groups as one model, read from flags, the environment and a file."""

import contextlib
import difflib
import functools
import os
import tomllib
from pathlib import Path
from typing import Any, Self

from pydantic import ModelWrapValidatorHandler, PrivateAttr, ValidationError, model_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from streamclust.errors import StreamclustError
from streamclust.settings.algorithms import AlgorithmSettings, MiningSettings
from streamclust.settings.carried import Carrier, carried_by
from streamclust.settings.engine import LearningSettings, ModelSettings, SequenceSettings
from streamclust.settings.input import NONE, InputSettings
from streamclust.settings.service import (
    DaemonSettings,
    DemoSettings,
    KafkaSettings,
    ReplaySettings,
    Secrets,
    SendSettings,
    ServiceSettings,
)
from streamclust.settings.tables import TableSettings

PREFIX = "STREAMCLUST_"
PRESETS = Path(__file__).with_name("presets")
# One more filter should not bring back all that a preset leaves out.
_ADDED_TO_PRESET = {"keep_if", "drop_if", "drop", "placeholder", "rewrite", "rewrite_key"}


class Settings(
    BaseSettings,
    InputSettings,
    SequenceSettings,
    AlgorithmSettings,
    MiningSettings,
    TableSettings,
    ModelSettings,
    LearningSettings,
    KafkaSettings,
    Secrets,
    ServiceSettings,
    DaemonSettings,
    ReplaySettings,
    SendSettings,
    DemoSettings,
):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_ignore_empty=True, extra="forbid", frozen=True, allow_inf_nan=False
    )

    _chosen: dict[str, Any] = PrivateAttr({})  # by the user, and not by a preset

    @model_validator(mode="after")
    def _have_their_companions(self) -> Self:
        if self.cohorts and not self.value:
            raise StreamclustError("--cohorts needs --value: the field with each event's number")
        if self.tls_key and not self.tls_cert:
            raise StreamclustError("--tls-key needs --tls-cert: the certificate that it belongs to")
        return self

    def secret(self, name: str) -> str | None:
        """A secret, from the file that its setting names or else from the setting itself."""
        if path := getattr(self, f"{name}_file"):
            with contextlib.suppress(UnicodeDecodeError):
                if text := str(path.read_text("utf-8")).rstrip("\r\n"):
                    return text
            raise StreamclustError(f"{path} is empty or binary, and should hold a secret as text")
        return str(value.get_secret_value()) if (value := getattr(self, name)) else None

    def given(self, name: str) -> bool:
        """Whether the user or their preset chose this setting, rather than leaving the default."""
        return name in self.model_fields_set

    def from_preset(self, name: str, value: str) -> bool:
        """Whether this is the preset's value for the setting, or one of its values."""
        theirs = _preset(self.preset).get(name, [])
        return value in ([theirs] if isinstance(theirs, str) else [*theirs, " or ".join(theirs)])

    def carried(self, carrier: Carrier) -> dict[str, Any]:
        """What a model or a service's state must keep of these settings, as JSON."""
        return self.model_dump(mode="json", include=set(carried_by(carrier, type(self))))

    def inheriting(self, stored: dict[str, Any], source: str, way_out: str) -> Self:
        """With what `source` carries, which wins over defaults and presets, not over the user."""
        if unknown := sorted(stored.keys() - type(self).model_fields.keys()):
            raise StreamclustError(f"{source} needs {flag_for(unknown[0])}: upgrade streamclust")
        changes = {name: value for name, value in stored.items() if value != getattr(self, name)}
        for name in sorted(changes.keys() & self._chosen.keys()):
            if not self._agrees(name, stored[name]):
                raise StreamclustError(
                    f"{source} was made with {flag_for(name)} {stored[name]!r}, not "
                    f"{getattr(self, name)!r}: leave that setting out, or {way_out}"
                )
        return self.model_copy(update=changes)

    def _agrees(self, name: str, stored: Any) -> bool:
        if name == "end_item":  # the one list whose order means nothing
            return set(stored) == set(self.end_item)
        # What the user adds to a preset's list still agrees once that list has changed.
        own = _listed(self._chosen[name])
        added = name in _ADDED_TO_PRESET and name in _preset(self.preset) and NONE not in own
        return added and stored[-len(own) :] == own

    @model_validator(mode="wrap")
    @classmethod
    def _over_preset(cls, given: dict[str, Any], validate: ModelWrapValidatorHandler[Self]) -> Self:
        preset = _preset(str(given.get("preset") or ""))
        merged = preset | given
        for name in preset.keys() & given.keys() - {"time"}:
            own = _listed(given[name])
            if own == [NONE]:
                del merged[name]
            elif own[:1] == [NONE]:
                merged[name] = own[1:]
            elif name in _ADDED_TO_PRESET:
                merged[name] = [rule for rule in preset[name] if rule not in own] + own
        settings = validate(merged)
        settings._chosen = given
        return settings


def load_settings(flags: dict[str, Any], config: Path | None = None) -> Settings:
    in_file = _read_toml(config) if config else {}
    variables = {
        name[len(PREFIX) :].lower(): name for name in os.environ if name.upper().startswith(PREFIX)
    }
    if "key_secret" in variables and not os.environ[variables["key_secret"]]:
        raise StreamclustError(
            f"{variables['key_secret']} is empty; unset it to leave keys unhashed"
        )
    places = (
        {name: f"{name} in {config}" for name in in_file}
        | variables
        | {name: flag_for(name) for name in flags}
    )
    for name in places.keys() - Settings.model_fields.keys():
        close = difflib.get_close_matches(name, Settings.model_fields, n=1)
        hint = f"; did you mean {close[0]}?" if close else ""
        raise StreamclustError(f"unknown setting {places[name]}{hint}")
    try:
        return Settings(**(in_file | EnvSettingsSource(Settings)() | flags))
    except SettingsError as error:
        raise StreamclustError(f'{error}: write a list as JSON, like ["a", "b"]') from None
    except ValidationError as error:
        problem = error.errors()[0]
        message = problem["msg"].removeprefix("Value error, ")
        raise StreamclustError(f"{places[str(problem['loc'][0])]}: {message}") from None


def flag_for(name: str) -> str:
    return f"-{name}" if len(name) == 1 else f"--{name.replace('_', '-')}"


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


@functools.cache
def _preset(name: str | None) -> dict[str, Any]:
    if not name:
        return {}
    paths = {path.stem: path for path in sorted(PRESETS.glob("*.toml"))}
    if name not in paths:
        raise StreamclustError(f"there is no preset {name!r}; choose from {', '.join(paths)}")
    return _read_toml(paths[name])


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise StreamclustError(f"{path} is not valid TOML in UTF-8: {error}") from None
    return {name.replace("-", "_"): value for name, value in table.items()}
