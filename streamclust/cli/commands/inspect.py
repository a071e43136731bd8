"""Show the sequences that settings make of events, and what helps to choose those settings."""

import argparse
import sys
from pathlib import Path

from streamclust.cli.options import CUTS, FIELDS, ITEMS, TOPIC, add_flags, add_settings
from streamclust.cli.parser import shorten_help
from streamclust.cli.progress import progress_bar
from streamclust.output.account import skips, totals
from streamclust.settings import Settings
from streamclust.settings.code_tables import relabelled
from streamclust.settings.engine import SequenceSettings
from streamclust.settings.feeds import SchemaSettings
from streamclust.settings.input import InputSettings
from streamclust.settings.service import KafkaSettings

_LONGEST_SHOWN = 100  # characters of a preset's expression
_USUAL = *FIELDS, *ITEMS, *CUTS, *TOPIC, "json", "keep_if", "timezone", "format"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="*", type=Path, metavar="FILE", help="files of events, or - for a pipe"
    )
    parser.add_argument(
        "--json", action="store_true", help="print every sequence's key and items, one a line"
    )
    add_flags(parser, "threads")
    add_settings(parser, InputSettings, SequenceSettings, KafkaSettings, SchemaSettings)
    shorten_help(parser, *_USUAL)


def execute(arguments: argparse.Namespace, settings: Settings) -> None:
    from streamclust.backfill.inspection import inspect
    from streamclust.backfill.sources import open_source
    from streamclust.output.terminal import inspection as show
    from streamclust.output.terminal import printable
    from streamclust.sequencing.steps import coarse_times

    source = open_source(arguments.files, settings)
    with progress_bar("Reading"):
        batch, set_aside, key_sizes, pauses, longest_pauses = inspect(source, settings)
    account = [
        totals(source, batch.size, set_aside),
        *skips(source, set_aside),
        *(_using(role, settings) for role in ("key", "item", "time") if settings.given(role)),
        *source.notes(),
        *filter(None, [coarse_times(batch)]),
    ]
    print(*map(printable, account), sep="\n", file=sys.stderr if arguments.json else sys.stdout)
    if arguments.json:
        sys.stdout.buffer.writelines(show.sequence_lines(batch))
    elif batch.size:
        labels = relabelled(batch.names.to_list(), settings.labels, source.ledger.displays)
        print("", *show.first_sequences(batch, labels), sep="\n")
        print("", *show.commonest_items(batch, labels), sep="\n")
        print("", *show.lengths(batch, key_sizes), sep="\n")
        if source.timed and len(pauses):
            print("", *show.pauses_and_gaps(pauses, longest_pauses, settings.gap), sep="\n")
    sys.stdout.flush()


def _using(role: str, settings: Settings) -> str:
    text = getattr(settings, role)
    if len(text) > _LONGEST_SHOWN and settings.from_preset(role, text):
        return f"Using the --{role} of --preset {settings.preset}"
    return f"Using --{role} {text!r}"
