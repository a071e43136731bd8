"""Records through a backfill's cut, and through a live partition."""

from streamclust.backfill.linking import linked_whole
from streamclust.engine.partition import Partition
from streamclust.engine.storage.increments import Chain
from streamclust.engine.storage.snapshot import dump_piece, restore_partition
from streamclust.sequencing.cutting import cut
from streamclust.settings import Settings
from tests.ingest.helpers import read_messages


def backfilled(records, **settings):
    events = linked_whole([read_messages(records, **settings)[0]], Settings(**settings))
    return cut([events], Settings(**settings))


def streamed(records, rng, most=1, restores=0.0, **settings):
    """In batches of up to `most`, with an increment after each, and now and then a restore."""
    events, settings = read_messages(records, **settings)[0], Settings(**settings)
    partition, saved, first = Partition(settings), [], 0
    chain = Chain(partition)
    while first < events.size:
        partition.feed(events.between(first, first := first + rng.randint(1, most)))
        number, stored = chain.save()
        saved[number:] = [b"".join(dump_piece(number, stored))]
        chain.weigh(number, 1000 if number == 0 else 1)
        if rng.random() < restores:
            restore_partition(partition := Partition(settings), b"".join(saved), None, "it")
            chain = Chain(partition)
    partition.finish()
    return partition
