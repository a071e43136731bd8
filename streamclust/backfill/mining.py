"""All the sequences of a source at once, for mining."""

from streamclust.columns.itemsets import with_itemsets
from streamclust.errors import StreamclustError
from streamclust.ingest.source import Source
from streamclust.sequencing.cutting import Cut, cut
from streamclust.settings.engine import SequenceSettings


def sequences_to_mine(source: Source, settings: SequenceSettings, itemsets: bool) -> Cut:
    if itemsets and (settings.collapse_repeats or not source.timed):
        raise StreamclustError("--itemsets needs times (see --time), and no --collapse-repeats")
    batch, set_aside = cut(source.events(), settings)
    if not batch.size:
        raise StreamclustError(f"no sequence has --min-length {settings.min_length} events")
    batch = batch.canonical()
    assert batch.times is not None
    return Cut(with_itemsets(batch, batch.times) if itemsets else batch, set_aside)
