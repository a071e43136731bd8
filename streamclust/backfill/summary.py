"""What a finished replay tells the person who ran it."""

from rich.console import Console

from streamclust.backfill.replay import Replay
from streamclust.model.nulls import mostly_null
from streamclust.output.account import skips, totals
from streamclust.output.terminal import printable
from streamclust.output.terminal.clusters import cluster_table


def print_summary(replay: Replay, console: Console) -> None:
    console.print(cluster_table(replay.census), highlight=False)
    for line in summary_lines(replay):
        console.out(line, highlight=False)


def summary_lines(replay: Replay) -> list[str]:
    """All but the table of clusters."""
    source, settings, census = replay.source, replay.settings, replay.census
    lines = [
        f"{totals(source, census.sizes.total(), census.skipped)} {census.outliers:,} outliers."
    ]
    if settings.gap or len(census.reasons) > 1:
        reasons = sorted(census.reasons.items(), key=lambda each: (-each[1], each[0]))
        closings = ", ".join(f"{count:,} {why}" for why, count in reasons)
        reclusters = f" {census.reclusters} reclusters." if settings.as_live else ""
        lines.append(f"Closed by: {closings}.{reclusters}")
    if warning := mostly_null(census.sizes[-1], census.sizes.total()):
        lines.append(f"Warning: {warning}.")
    lines += [
        f"k = {k:>2}: explains {explained:.0%}, halves agree {agreed:.2f}, smallest {smallest:.1%}"
        for k, explained, agreed, smallest in replay.qualities()
    ]
    lines += census.figures.notes() if census.figures else []
    for cohort in replay.model.cohorts if replay.model else ():
        lines.append(
            f"Cohort: {', '.join(cohort.items)} move together in {cohort.sequences:,} of the "
            f"{cohort.measured:,} sequences that have them all."
        )
    return list(map(printable, [*lines, *skips(source, census.skipped), *source.notes()]))
