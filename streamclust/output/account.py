"""What became of every record, in the same words for each command."""

from collections import Counter
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamclust.ingest.source import Source


def totals(source: "Source", sequences: int, set_aside: Counter[str]) -> str:
    """`set_aside` counts the events that were read well, and then left out of any sequence."""
    read, skipped = source.ledger.read, source.ledger.skipped.total() + set_aside.total()
    kept = f"{read - skipped:,} events in {sequences:,} sequences"
    return f"{read:,} records: {kept}, {skipped:,} skipped."


def skips(source: "Source", set_aside: Counter[str]) -> list[str]:
    later = [f"{count:,} {reason}" for reason, count in (+set_aside).most_common()]
    return [f"Skipped: {skip}" for skip in source.skips() + later]
