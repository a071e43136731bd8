"""Cluster the events of a Kafka topic, live."""

import argparse

from streamclust.cli.options import add_settings
from streamclust.settings import Settings
from streamclust.settings.algorithms import AlgorithmSettings
from streamclust.settings.answers import LookupSettings
from streamclust.settings.engine import LearningSettings, ModelSettings, SequenceSettings
from streamclust.settings.feeds import SchemaSettings
from streamclust.settings.input import InputSettings
from streamclust.settings.outcomes import OutcomeSettings
from streamclust.settings.service import DaemonSettings, KafkaSettings, ServiceSettings
from streamclust.settings.tables import (
    FOR_TABLES_ALONE,
    ColumnSettings,
    PClusterSettings,
    RecordSettings,
)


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


def execute(arguments: argparse.Namespace, settings: Settings) -> None:
    import asyncio

    from streamclust.daemon.main import run

    asyncio.run(run(settings))
