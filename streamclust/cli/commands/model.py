"""Install a model file in a running service."""

import argparse
from pathlib import Path

from streamclust.cli.options import add_settings
from streamclust.settings import Settings
from streamclust.settings.service import DaemonSettings, KafkaSettings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=["install"])
    parser.add_argument("model_file", type=Path, metavar="FILE", help="written by --save-model")
    unused = "topic", *DaemonSettings.model_fields.keys() - {"name"}
    add_settings(parser, KafkaSettings, DaemonSettings, without=unused)


def execute(arguments: argparse.Namespace, settings: Settings) -> None:
    import asyncio

    from streamclust.daemon.models import install
    from streamclust.engine.storage.model_format import load_model

    model = load_model(arguments.model_file.read_bytes(), str(arguments.model_file))
    installed = asyncio.run(install(settings, model))
    print(f"Installed as model {installed.number} of {settings.name}.")
