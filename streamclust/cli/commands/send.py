"""Put the events of files on a topic, keyed and in time order."""

import argparse
from collections import Counter
from pathlib import Path

from streamclust.cli.options import FIELDS, TOPIC, add_flags, add_settings
from streamclust.cli.parser import shorten_help
from streamclust.errors import StreamclustError
from streamclust.output.account import skips
from streamclust.settings import Settings
from streamclust.settings.input import InputSettings
from streamclust.settings.outcomes import OutcomeSettings
from streamclust.settings.service import KafkaSettings, SendSettings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="files of events")
    add_flags(parser, "threads")
    add_settings(parser, KafkaSettings, SendSettings, InputSettings, OutcomeSettings)
    shorten_help(parser, *FIELDS, *TOPIC, "rate", "partitions")


def execute(arguments: argparse.Namespace, settings: Settings) -> None:
    if settings.topic is None:
        raise StreamclustError("--topic is needed: the topic to send to")
    if "," in settings.topic:
        raise StreamclustError(f"send takes one --topic, and was given {settings.topic}")
    from streamclust.backfill.send import send
    from streamclust.cli.progress import progress_bar
    from streamclust.ingest.files.source import FileSource
    from streamclust.output.terminal import printable

    source = FileSource(arguments.files, settings)
    with progress_bar() as progress:
        send(source, settings.topic, settings, progress)
    print(f"Sent {source.ledger.events:,} events to {settings.topic}.")
    for line in skips(source, Counter()) + source.notes():
        print(printable(line))
