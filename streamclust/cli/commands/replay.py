"""Cluster the events in files or on a topic, and write each sequence's final assignment."""

import argparse
from pathlib import Path

from streamclust.backfill import offered
from streamclust.cli.account import skips, totals
from streamclust.cli.options import add_flags, add_settings
from streamclust.errors import StreamclustError
from streamclust.settings import Settings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="*",
        type=Path,
        metavar="FILE",
        help="events, in any format of docs/inputs.md; - is standard input",
    )
    add_flags(parser, *offered.SINGLES)
    add_settings(parser, *offered.GROUPS, without=offered.WITHOUT)


def execute(arguments: argparse.Namespace, settings: Settings) -> None:
    from rich.console import Console

    from streamclust.backfill.replay import Replay
    from streamclust.backfill.sources import open_source
    from streamclust.cli.progress import progress_bar
    from streamclust.engine.storage.model_file import starting_model
    from streamclust.output.terminal import printable

    _refuse_clashes(arguments.files, settings)
    if model := starting_model(settings):
        settings = model.inherited(settings, str(settings.model))
    source = open_source(arguments.files, settings)
    with progress_bar() as progress:
        replay = Replay(source, settings, model, progress)
        replay.run()

    census = replay.census
    lines = [
        f"{totals(source, census.sizes.total(), census.skipped)} {census.outliers:,} outliers."
    ]
    if settings.gap or len(census.reasons) > 1:
        closings = ", ".join(f"{count:,} {why}" for why, count in census.reasons.most_common())
        reclusters = f" {census.reclusters} reclusters." if settings.as_live else ""
        lines.append(f"Closed by: {closings}.{reclusters}")
    for cohort in replay.model.cohorts if replay.model else ():
        lines.append(
            f"Cohort: {', '.join(cohort.items)} move together in {cohort.sequences:,} of the "
            f"{cohort.measured:,} sequences that have them all."
        )
    console = Console(stderr="-" in (settings.out, settings.events_out), highlight=False)
    console.print(census.table())
    for line in [*lines, *skips(source, census.skipped), *source.notes()]:
        console.out(printable(line))


def _refuse_clashes(inputs: list[Path], settings: Settings) -> None:
    if settings.out_topic and settings.out_topic == settings.topic:
        raise StreamclustError(f"cannot write to {settings.topic}: it is the topic of events")
    from streamclust.ingest.files.finding import would_find

    inputs, taken = [path for path in inputs if str(path) != "-"], set()
    outputs = settings.out, settings.events_out, settings.save_model, settings.report
    for target in map(str, filter(None, outputs)):
        is_input = target != "-" and any(would_find(path, Path(target)) for path in inputs)
        if is_input or Path(target).resolve() in taken:
            raise StreamclustError(f"cannot write {target}: it is also an input or another output")
        taken.add(Path(target).resolve())
