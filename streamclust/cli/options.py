"""Flags made from the settings, so that each is defined once."""

import argparse
from pathlib import Path
from typing import get_origin

from pydantic import BaseModel

from streamclust.settings import Settings, flag_for, load_settings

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
            elif get_origin(field.annotation) is list:
                flags = [flag_for(name), *_SINGULARS.get(name, [])]
                section.add_argument(*flags, action="append", help=f"{text}; repeatable")
            else:
                default = "" if field.default is None else f" (default: {field.default})"
                section.add_argument(flag_for(name), help=text + default)


def settings_from(arguments: argparse.Namespace) -> Settings:
    given = {name: getattr(arguments, name, None) for name in Settings.model_fields}
    flags = {name: value for name, value in given.items() if value is not None}
    return load_settings(flags, arguments.config)
