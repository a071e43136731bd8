"""A base and its increments amount to the snapshot of the whole state, and cost what changed."""

import numpy as np
import pytest

from streamclust.columns.events import Events
from streamclust.columns.texts import Texts
from streamclust.engine import partition as partition_module
from streamclust.engine.engine import Engine
from streamclust.engine.partition import Partition
from streamclust.engine.storage import increments
from streamclust.engine.storage.archive import unpack
from streamclust.engine.storage.increments import Chain
from streamclust.engine.storage.snapshot import (
    dump_piece,
    restore_partition,
    snapshot_of,
    unpack_snapshot,
)
from streamclust.errors import StreamclustError
from streamclust.kafka.blobs import compress
from streamclust.sequencing import open as open_module
from streamclust.settings import Settings
from tests.engine.test_running_stats import busy_settings
from tests.engine.twin import batches, random_feed, rows


class Shelf:
    """Keeps a partition's pieces as a store does."""

    def __init__(self, partition, weigh=None):
        self.chain, self.pieces, self.numbers = Chain(partition), [], []
        self._weigh = weigh or (lambda number, piece: 0 if number else 1)

    def checkpoint(self):
        number, stored = self.chain.save()
        self.pieces[number:] = [b"".join(dump_piece(number, stored))]
        self.chain.weigh(number, self._weigh(number, self.pieces[-1]))
        self.numbers.append(number)
        return b"".join(self.pieces)


def by_key(assignment):
    """Provisionals come in the order of their slots, which compaction changes."""
    return "" if assignment["final"] else assignment["key"]


def leaves(tree, path=""):
    if isinstance(tree, dict):
        return {at: leaf for k in tree for at, leaf in leaves(tree[k], f"{path}.{k}").items()}
    if isinstance(tree, np.ndarray):
        return {path: (tree.dtype, tree.tobytes())}
    return {} if tree is None else {path: tree}


def state(stored):
    """All but what is recounted."""
    window = stored["window"] | {"labels": None}
    return leaves(stored | {"stats": None, "window_size": None, "window": window})


@pytest.mark.parametrize("seed", range(8))
def test_the_pieces_amount_to_the_whole_state_at_every_checkpoint(seed, monkeypatch):
    monkeypatch.setattr(increments, "FAN_IN", 3)
    if seed >= 6:
        monkeypatch.setattr(open_module, "_FEWEST_TO_COMPACT", 8)
        monkeypatch.setattr(partition_module, "_FEWEST_NAMES_TO_COMPACT", 8)
    rng, settings = np.random.default_rng(seed), busy_settings(seed)
    events = random_feed(rng, 1200, disorder=60)
    events.insert(400, ("wrong", "a", 10**9))
    engine = Engine(settings)
    shelf, restored = Shelf(engine.partition), None
    shelf.checkpoint()
    for number, batch in enumerate(batches(rng, events)):
        if seed % 3 == 0 and number > 3:  # columns that the base does not have
            ids = rng.integers(40, size=batch.size).astype(np.uint64)
            batch = batch._replace(ties=Texts.of(map(str, ids)), ids=ids)
        pause = rng.choice([0, 0, 25])
        said = rows(engine.feed(batch) + engine.wait(pause))
        if restored:
            again = rows(restored.feed(batch) + restored.wait(pause))
            assert sorted(again, key=by_key) == sorted(said, key=by_key)
        engine.learn()
        restored = None
        if rng.random() < 0.8:
            data, whole = shelf.checkpoint(), snapshot_of(engine.partition)()
            assert unpack_snapshot(data, "test", state) == unpack("snapshot", whole, "test", state)
            restored = Partition(settings)
            assert restore_partition(restored, data, engine.model, "test") == []
    assert max(shelf.numbers) > 2
    assert (shelf.numbers.count(0) > 1) == (seed >= 6)
    restore_partition(restored := Partition(settings), shelf.checkpoint(), engine.model, "test")
    restored.catch_up()
    engine.partition.catch_up()
    supports = (each.scoring.stats.supports for each in (restored, engine.partition))
    assert np.array_equal(*supports)


def visits(keys, first):
    return Events.of([(f"key-{k}", f"page-{k % 7}", first + k / 1e6) for k in keys], 10**6 * first)


def test_increments_cost_what_changed_and_give_way_to_a_base_once_they_outweigh_it():
    partition = Partition(Settings(gap=10**6))
    for second in range(3):
        partition.feed(visits(range(20_000), second))
    sizes, rng = [], np.random.default_rng(0)

    def weigh(_, piece):
        sizes.append(len(compress(piece)))
        return sizes[-1]

    shelf = Shelf(partition, weigh)
    while shelf.numbers.count(0) < 2:
        shelf.checkpoint()
        partition.feed(visits(rng.integers(20_000, size=10).tolist(), 3 + len(sizes)))
    base, *between, _ = sizes
    growth = 10 * len(between) * base / 60_000
    assert sum(between[:-1]) - growth < base <= sum(between)
    assert np.median(between) < 4000


@pytest.mark.parametrize("closes", [False, True])
def test_a_state_that_only_grows_is_not_written_again(closes):
    partition = Partition(Settings(gap=100 if closes else 10**6, window=1000))
    shelf = Shelf(partition, lambda _, piece: len(compress(piece)))
    rng = np.random.default_rng(0)
    for step in range(12):
        partition.feed(visits(rng.integers(10**7, size=10_000).tolist(), 1000 * step))
        stored, whole = shelf.checkpoint(), snapshot_of(partition)()
        assert len(compress(stored)) < 3 * len(compress(whole))
    assert (shelf.numbers.count(0) > 2) == closes


@pytest.mark.parametrize(("size", "most"), [(0, 30), (10**6, 16)])
def test_small_increments_are_merged_and_large_ones_are_not_written_again(size, most):
    chain, numbers = Chain(Partition(Settings(gap=100))), []
    for _ in range(256):
        numbers.append(chain.save()[0])
        chain.weigh(numbers[-1], size if numbers[-1] else 16 * 10**6)
    assert max(numbers) == most
    assert numbers[:17] == [*range(16), 16 if size else 1]


def test_an_event_of_a_long_sequence_is_saved_without_the_others():
    partition = Partition(Settings(gap=100))
    partition.feed(Events.of([("stay", f"test-{n % 9}", n) for n in range(5000)]))
    (shelf := Shelf(partition)).checkpoint()
    partition.feed(Events.of([("stay", "new", 5000), ("stay", "delayed", 4997.5)], 5000))
    _, stored = shelf.chain.save()
    assert len(stored["sequencer"]["open"]["items"]) == 4


def test_a_base_can_be_forced_and_a_damaged_increment_is_refused():
    partition = Partition(Settings(gap=100))
    shelf = Shelf(partition)
    for second in range(3):
        partition.feed(visits(range(5), second))
        data = shelf.checkpoint()
    shelf.chain.start_afresh()
    shelf.checkpoint()
    assert shelf.numbers == [0, 1, 2, 0]
    with pytest.raises(StreamclustError, match="is damaged"):
        unpack_snapshot(data[:-300] + data[-200:], "test", dict)
