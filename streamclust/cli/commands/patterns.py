"""List the patterns that many sequences contain, in order, with or without gaps."""

import argparse
import sys
from pathlib import Path

from streamclust.cli.options import CUTS, FIELDS, ITEMS, add_flags, add_settings
from streamclust.cli.parser import shorten_help
from streamclust.cli.progress import progress_bar
from streamclust.output.account import skips
from streamclust.settings import Settings
from streamclust.settings.algorithms import MiningSettings
from streamclust.settings.code_tables import relabelled
from streamclust.settings.engine import SequenceSettings
from streamclust.settings.input import InputSettings

_USUAL = *FIELDS, *ITEMS, *CUTS, "json", "min_support", "top", "max_pattern_length"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="+", type=Path, metavar="FILE", help="files of events, or - for a pipe"
    )
    parser.add_argument(
        "--json", action="store_true", help="print each pattern and its support, one a line"
    )
    parser.add_argument(
        "--itemsets", action="store_true", help="write every step as a list, even one of one item"
    )
    add_flags(parser, "threads")
    add_settings(parser, MiningSettings, InputSettings, SequenceSettings)
    shorten_help(parser, *_USUAL)


def execute(arguments: argparse.Namespace, settings: Settings) -> None:
    import orjson

    from streamclust.backfill.mining import sequences_to_mine
    from streamclust.ingest.files.source import FileSource
    from streamclust.output.terminal import printable
    from streamclust.patterns.mining import mine, spelled
    from streamclust.sequencing.steps import coarse_times

    source = FileSource(arguments.files, settings)
    with progress_bar("Mining"):
        batch, set_aside = sequences_to_mine(source, settings)
        found = mine(batch.distinct()[0], settings, settings.threads)

    names, total = batch.names.to_list(), batch.size
    labels = relabelled(names, settings.labels, source.ledger.displays)
    for codes, support in found:
        pattern = spelled(codes, names, arguments.itemsets)
        if arguments.json:
            line = {"pattern": pattern, "support": support}
            sys.stdout.buffer.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))
        else:
            steps = [" + ".join(step) for step in spelled(codes, labels, as_sets=True)]
            print(f"{support:>10,} {support / total:6.1%}  {printable(' … '.join(steps))}")
    sys.stdout.flush()
    notes = skips(source, set_aside) + source.notes() + [*filter(None, [coarse_times(batch)])]
    summary = f"{len(found):,} patterns in {total:,} sequences."
    print(summary, *map(printable, notes), sep="\n", file=sys.stderr)
