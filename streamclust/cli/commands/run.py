"""Cluster the events of a Kafka topic, live."""

import argparse

from streamclust.cli.options import CLUSTERS, CUTS, FIELDS, ITEMS, TOPIC, add_settings
from streamclust.cli.parser import shorten_help
from streamclust.settings import Settings
from streamclust.settings.algorithms import AlgorithmSettings
from streamclust.settings.engine import LearningSettings, ModelSettings, SequenceSettings
from streamclust.settings.feeds import SchemaSettings
from streamclust.settings.input import InputSettings
from streamclust.settings.lookups import LookupSettings
from streamclust.settings.outcomes import OutcomeSettings
from streamclust.settings.service import DaemonSettings, KafkaSettings, ServiceSettings
from streamclust.settings.tables import (
    FOR_TABLES_ALONE,
    ColumnSettings,
    PClusterSettings,
    RecordSettings,
)

_USUAL = *FIELDS, *ITEMS, *CUTS, *CLUSTERS, *TOPIC, "name", "lateness", "host", "port"


def configure(parser: argparse.ArgumentParser) -> None:
    groups = InputSettings, SequenceSettings, AlgorithmSettings, ModelSettings, LearningSettings
    add_settings(
        parser,
        KafkaSettings,
        SchemaSettings,
        DaemonSettings,
        ServiceSettings,
        LookupSettings,
        *groups,
        OutcomeSettings,
        ColumnSettings,
        RecordSettings,
        PClusterSettings,
        without=FOR_TABLES_ALONE,
    )
    shorten_help(parser, *_USUAL)


def execute(arguments: argparse.Namespace, settings: Settings) -> None:
    import asyncio

    from streamclust.daemon.main import run
    from streamclust.daemon.runtime import reuse_freed_memory

    reuse_freed_memory()
    asyncio.run(run(settings))
