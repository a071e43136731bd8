"""Flags made from the settings, so that each is defined once."""

import argparse
from pathlib import Path
from typing import get_origin

from pydantic import BaseModel

from streamclust.settings import Settings, flag_for, load_settings
from streamclust.settings.conditions import Use
from streamclust.settings.fields import declared_with, default_of, is_duration

# The options that most commands show in their short help.
FIELDS = "config", "preset", "key", "item", "time", "person"
ITEMS = "urls", "drop", "labels"
CUTS = "gap", "end_item"
CLUSTERS = "k", "outcome", "by", "model", "freeze", "save_model", "why"
TOPIC = "brokers", "topic"

_SINGULARS = {"attributes": ["--attribute"]}
# What stands for a value in the help, where its type does not say.
_PLACEHOLDERS = {
    "FIELD": "key item time person value attributes tie_break envelope display by merged_from "
    "event_id event_version event_series",
    "FILE": "out events_out clusters_out report labels groups erased",
    "CONDITION": "keep_if drop_if link_if amend_if retract_if",
    "RULE": "rewrite rewrite_key former",
    "PATTERN": "drop",
    "TEST": "keep_sequence_if drop_sequence_if",
    "URL": "schema_registry advertise",
    "TIME": "since until",
    "COLUMN": "ignore categorical",
}


def add_settings(
    parser: argparse.ArgumentParser, *groups: type[BaseModel], without: tuple[str, ...] = ()
) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="a TOML file of settings")
    for group in groups:
        section = parser.add_argument_group(group.__doc__)
        add_flags(section, *(name for name in group.model_fields if name not in without))


def add_flags(parser: argparse._ActionsContainer, *names: str) -> None:
    """Single settings, without the rest of their group."""
    for name in names:
        field = Settings.model_fields[name]
        flags = flag_for(name), *_SINGULARS.get(name, [])
        text = (field.description or "").replace("%", "%%")
        if field.annotation is bool:
            parser.add_argument(*flags, action="store_true", default=None, help=text)
        elif get_origin(field.annotation) is list or name == "topic":
            text += "; repeatable"
            parser.add_argument(*flags, action="append", metavar=_placeholder(name), help=text)
        else:
            text += f" (default: {default})" if (default := default_of(name)) else ""
            parser.add_argument(*flags, metavar=_placeholder(name), help=text)


def _placeholder(name: str) -> str:
    for word, names in _PLACEHOLDERS.items():
        if name in names.split():
            return word
    if is_duration(name):
        return "DURATION"
    kinds = declared_with(name)
    if Path in kinds:
        return "FILE"
    return "N" if int in kinds or float in kinds else name.rpartition("_")[2].upper()


def settings_from(arguments: argparse.Namespace) -> Settings:
    given = {name: getattr(arguments, name, None) for name in Settings.model_fields}
    flags = {name: value for name, value in given.items() if value is not None}
    return load_settings(flags, arguments.config)


def use_of(arguments: argparse.Namespace, settings: Settings) -> Use:
    """A command takes the settings that it has flags for."""
    flags = vars(arguments)
    reads_files = bool(flags.get("files") or flags.get("file"))
    return Use(arguments.command, flags.keys(), _algorithm(arguments, settings), reads_files)


def _algorithm(arguments: argparse.Namespace, settings: Settings) -> str | None:
    if "algorithm" not in arguments:
        return str(getattr(arguments, "method", arguments.command))
    if settings.algorithm or arguments.command == "run":  # a service's stored model may decide
        return settings.algorithm
    from streamclust.algorithms.registry import DEFAULT
    from streamclust.engine.storage.model_file import starting_model

    if settings.model and not settings.model.is_file():  # a pipe can be read only once
        return None
    model = starting_model(settings)
    return model.algorithm if model else DEFAULT
