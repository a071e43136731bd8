"""All the groups as one model, read from flags, the environment and a file."""

import contextlib
import difflib
import functools
import os
import reprlib
import tomllib
from pathlib import Path
from typing import Any, Self

from pydantic import ModelWrapValidatorHandler, PrivateAttr, ValidationError, model_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from streamclust.errors import StreamclustError
from streamclust.settings.algorithms import AlgorithmSettings, MiningSettings
from streamclust.settings.carried import Carrier, carried_by
from streamclust.settings.conditions import Condition, Use
from streamclust.settings.engine import LearningSettings, ModelSettings, SequenceSettings
from streamclust.settings.feeds import SchemaSettings
from streamclust.settings.input import NONE, InputSettings
from streamclust.settings.lookups import LookupSettings
from streamclust.settings.outcomes import OutcomeSettings
from streamclust.settings.service import (
    DaemonSettings,
    DemoSettings,
    KafkaSettings,
    ReplaySettings,
    Secrets,
    SendSettings,
    ServiceSettings,
)
from streamclust.settings.tables import FOR_TABLES_ALONE, TableSettings

PREFIX = "STREAMCLUST_"
PRESETS = Path(__file__).with_name("presets")
# One more filter should not bring back all that a preset leaves out.
_ADDED_TO_PRESET = {"keep_if", "drop_if", "drop", "placeholder", "rewrite", "rewrite_key"}
_ADDED_TO_PRESET |= {"amend_if", "retract_if"}
# An engine is given events, so it neither reads records nor hashes keys, and it writes no file.
FOR_ENGINE = {"value", "labels", "follow_logins", "max_links"}.union(
    SequenceSettings.model_fields,
    AlgorithmSettings.model_fields,
    ModelSettings.model_fields,
    LearningSettings.model_fields,
    TableSettings.model_fields,
) - {"save_model", "key_secret_file", *FOR_TABLES_ALONE}


class Settings(
    BaseSettings,
    InputSettings,
    SequenceSettings,
    OutcomeSettings,
    AlgorithmSettings,
    MiningSettings,
    TableSettings,
    ModelSettings,
    LearningSettings,
    KafkaSettings,
    SchemaSettings,
    Secrets,
    ServiceSettings,
    DaemonSettings,
    LookupSettings,
    ReplaySettings,
    SendSettings,
    DemoSettings,
):
    """Every setting. Each is declared in its group."""

    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_ignore_empty=True, extra="forbid", frozen=True, allow_inf_nan=False
    )

    _chosen: dict[str, Any] = PrivateAttr({})  # by the user, and not by a preset
    _places: dict[str, str] = PrivateAttr({})  # where each was given, on a command line
    _warned: frozenset[str] | None = PrivateAttr(None)  # of these; None until a use is stated

    @model_validator(mode="after")
    def _have_their_companions(self) -> Self:
        if self.cohorts and not self.value:
            raise StreamclustError("--cohorts needs --value: the field with each event's number")
        if self.tls_key and not self.tls_cert:
            raise StreamclustError("--tls-key needs --tls-cert: the certificate that it belongs to")
        self.check_login()
        self.check_schemas()
        return self

    def secret(self, name: str) -> str | None:
        """A secret, from the file that its setting names or else from the setting itself."""
        if path := getattr(self, f"{name}_file"):
            with contextlib.suppress(UnicodeDecodeError):
                if text := str(path.read_text("utf-8")).rstrip("\r\n"):
                    return text
            raise StreamclustError(f"{path} is empty or binary, and should hold a secret as text")
        return str(value.get_secret_value()) if (value := getattr(self, name)) else None

    @property
    def follows_persons(self) -> bool:
        return bool(self.follow_logins) and self.person not in (None, self.key)

    @property
    def has_links(self) -> bool:
        return self.follows_persons or self.merged_from is not None

    def given(self, name: str) -> bool:
        """Whether the user or their preset chose this setting, rather than leaving the default."""
        return name in self.model_fields_set

    def from_preset(self, name: str, value: str) -> bool:
        """Whether this is the preset's value for the setting, or one of its values."""
        theirs = _preset(self.preset).get(name, [])
        return value in ([theirs] if isinstance(theirs, str) else [*theirs, " or ".join(theirs)])

    @property
    def has_use(self) -> bool:
        """Whether `put_to` has been called. The outermost caller knows best what they are for."""
        return self._warned is not None

    def put_to(self, use: Use) -> list[str]:
        """Warnings, a line for each reason, of the user's settings that have no effect in this use.

        Call it again when more is known, and it leaves out those that it has named.
        """
        warned = self._warned or frozenset()
        unused: dict[str, list[str]] = {}
        for name in type(self).model_fields:
            value = getattr(self, name)
            is_off = value is None or value is False or value == []
            if name not in self._chosen or name in warned or is_off:
                continue
            if reason := self._why_unused(name, use):
                unused.setdefault(reason, []).append(self._places.get(name, name))
                warned |= {name}
        self._warned = warned
        return [
            f"{', '.join(places)} {'do' if places[1:] else 'does'} not apply {reason}"
            for reason, places in unused.items()
        ]

    def _why_unused(self, name: str, use: Use) -> str | None:
        # A secret is taken wherever its file is, and a preset wherever one of its settings is.
        names = {name, f"{name}_file", *(_preset(self.preset) if name == "preset" else ())}
        if names.isdisjoint(use.offered):
            return f"to {use.command}"
        for mark in type(self).model_fields[name].metadata:
            if isinstance(mark, Condition) and not mark.holds(self, use):
                return mark.otherwise.format_map(use._asdict())
        return None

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
                    f"{source} was made with {flag_for(name)} {brief(stored[name])}, not "
                    f"{brief(getattr(self, name))}: leave that setting out, or {way_out}"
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
        if merged.get("time") == NONE:  # Kafka gives one time to many messages that are in order
            merged.setdefault("ties", "rows")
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
        settings = Settings(**(in_file | EnvSettingsSource(Settings)() | flags))
    except SettingsError as error:
        raise StreamclustError(f'{error}: write a list as JSON, like ["a", "b"]') from None
    except ValidationError as error:
        problem = error.errors()[0]
        message = problem["msg"].removeprefix("Value error, ")
        raise StreamclustError(f"{places[str(problem['loc'][0])]}: {message}") from None
    settings._places = places
    return settings


def flag_for(name: str) -> str:
    return f"-{name}" if len(name) == 1 else f"--{name.replace('_', '-')}"


def brief(value: Any) -> str:
    """A setting's value for a message. A table could fill the screen."""
    if isinstance(value, dict):
        return f"of {len(value):,} items, {reprlib.repr(value)}"
    return repr(value)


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
