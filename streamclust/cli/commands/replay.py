"""Cluster the events in files, and write each sequence's final assignment."""

import argparse
from pathlib import Path

from streamclust.cli.options import add_settings
from streamclust.errors import StreamclustError
from streamclust.settings import Settings
from streamclust.settings.algorithms import AlgorithmSettings
from streamclust.settings.engine import LearningSettings, ModelSettings, SequenceSettings
from streamclust.settings.input import InputSettings
from streamclust.settings.service import ReplaySettings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="+", type=Path, metavar="FILE", help="CSV, TSV, JSON Lines or Parquet"
    )
    add_settings(
        parser,
        InputSettings,
        ReplaySettings,
        AlgorithmSettings,
        ModelSettings,
        SequenceSettings,
        LearningSettings,
    )


def execute(arguments: argparse.Namespace, settings: Settings) -> None:
    from rich.console import Console

    from streamclust.cli.progress import progress_bar
    from streamclust.ingest.files.source import FileSource
    from streamclust.service.replay import replay

    _refuse_clashes(arguments.files, settings)
    source = FileSource(arguments.files, settings)
    with progress_bar() as report:
        census = replay(source, settings, report)

    console = Console(stderr="-" in (settings.out, settings.events_out), highlight=False)
    console.print(census.table())
    ledger = source.ledger
    closings = ", ".join(f"{count:,} {reason}" for reason, count in census.reasons.most_common())
    console.out(
        f"{ledger.read:,} records: {ledger.events:,} events in {census.sizes.total():,} sequences, "
        f"{ledger.skipped.total():,} skipped. {census.outliers:,} outliers."
    )
    if settings.gap or len(census.reasons) > 1:
        console.out(f"Closed by: {closings}. {census.reclusters} reclusters.")
    for skip in source.skips():
        console.out(f"Skipped: {skip}")
    if not source.timed:
        console.out(f"No column {settings.time!r}: events were taken in row order (see --time).")


def _refuse_clashes(inputs: list[Path], settings: Settings) -> None:
    taken = {path.resolve() for path in inputs}
    for target in map(str, filter(None, (settings.out, settings.events_out, settings.save_model))):
        if Path(target).resolve() in taken:
            raise StreamclustError(f"cannot write {target}: it is also an input or another output")
        taken.add(Path(target).resolve())
