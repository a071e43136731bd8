"""Run the live service on a built-in simulated feed, with no broker."""

import argparse

from streamclust.cli.options import add_flags, add_settings
from streamclust.cli.parser import shorten_help
from streamclust.settings import Settings
from streamclust.settings.algorithms import AlgorithmSettings
from streamclust.settings.engine import LearningSettings, ModelSettings, SequenceSettings
from streamclust.settings.service import DemoSettings, ServiceSettings
from streamclust.settings.tables import FOR_TABLES_ALONE, ColumnSettings, RecordSettings


def configure(parser: argparse.ArgumentParser) -> None:
    groups = AlgorithmSettings, ModelSettings, SequenceSettings, LearningSettings
    records = ColumnSettings, RecordSettings
    add_settings(parser, DemoSettings, ServiceSettings, *groups, *records, without=FOR_TABLES_ALONE)
    add_flags(parser, "api_token_file")
    shorten_help(parser, "scenario", "seconds", "host", "port", "k", "algorithm", "save_model")


def execute(arguments: argparse.Namespace, settings: Settings) -> None:
    import asyncio

    from streamclust.demo.demo import Demo

    asyncio.run(Demo(settings).run())
