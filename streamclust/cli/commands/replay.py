"""Cluster the events in files or on a topic, and write each sequence's final assignment."""

import argparse
from pathlib import Path

from streamclust.backfill import offered
from streamclust.cli.options import CLUSTERS, CUTS, FIELDS, ITEMS, TOPIC, add_flags, add_settings
from streamclust.cli.parser import shorten_help
from streamclust.settings import Settings

_USUAL = *FIELDS, *ITEMS, *CUTS, *CLUSTERS, *TOPIC, "out", "clusters_out", "report"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="*",
        type=Path,
        metavar="FILE",
        help="files or folders of events, or - for a pipe",
    )
    add_flags(parser, *offered.SINGLES)
    add_settings(parser, *offered.GROUPS, without=offered.WITHOUT)
    shorten_help(parser, *_USUAL)


def execute(arguments: argparse.Namespace, settings: Settings) -> None:
    from rich.console import Console

    from streamclust.backfill.replay import Replay, prepared
    from streamclust.backfill.sources import open_source
    from streamclust.backfill.summary import print_summary
    from streamclust.cli.progress import progress_bar

    settings, model = prepared(settings, arguments.files)
    source = open_source(arguments.files, settings)
    with progress_bar() as progress:
        replay = Replay(source, settings, model, progress)
        replay.run()
    print_summary(replay, Console(stderr="-" in (settings.out, settings.events_out)))
