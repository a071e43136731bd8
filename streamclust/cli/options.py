"""Flags made from the settings, so that each is defined once."""

import argparse
from pathlib import Path
from typing import get_origin

from pydantic import BaseModel

from streamclust.settings import Settings, flag_for, load_settings
from streamclust.settings.conditions import Use

_SINGULARS = {"attributes": ["--attribute"]}


def add_settings(
    parser: argparse.ArgumentParser, *groups: type[BaseModel], without: tuple[str, ...] = ()
) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="a TOML file of settings")
    for group in groups:
        section = parser.add_argument_group(group.__doc__)
        for name, field in group.model_fields.items():
            if name in without:
                continue
            text = (field.description or "").replace("%", "%%")
            if field.annotation is bool:
                section.add_argument(flag_for(name), action="store_true", default=None, help=text)
            elif get_origin(field.annotation) is list or name == "topic":
                flags = [flag_for(name), *_SINGULARS.get(name, [])]
                section.add_argument(*flags, action="append", help=f"{text}; repeatable")
            else:
                default = "" if field.default is None else f" (default: {field.default})"
                section.add_argument(flag_for(name), help=text + default)


def add_flags(parser: argparse.ArgumentParser, *names: str) -> None:
    """Single settings of one value each, without the rest of their group."""
    for name in names:
        parser.add_argument(flag_for(name), help=Settings.model_fields[name].description)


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
