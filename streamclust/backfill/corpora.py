"""All the sequences in some files at once, for mining."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from streamclust.backfill.inspection import inspect
from streamclust.columns.events import Events
from streamclust.columns.itemsets import with_itemsets
from streamclust.columns.sequences import Corpus
from streamclust.engine.whole import group
from streamclust.errors import StreamclustError
from streamclust.ingest.files.source import FileSource
from streamclust.kernels import Int64s
from streamclust.settings import Settings


class FileCorpus(FileSource):
    """Notes each event's time as it passes, since sequences keep only their first and last."""

    def __init__(self, paths: list[Path], settings: Settings) -> None:
        super().__init__(paths, settings)
        self.set_aside: Counter[str] = Counter()
        self._passed: list[tuple[Int64s, Int64s]] = []

    def events(self) -> Iterator[Events]:
        for events in super().events():
            self._passed.append((events.positions, events.times))
            yield events

    def corpus(self, settings: Settings, itemsets: bool) -> Corpus:
        if itemsets and (settings.collapse_repeats or not self.timed):
            raise StreamclustError("--itemsets needs times (see --time), and no --collapse-repeats")
        whole = not settings.cuts_sequences
        found = group(self.events(), settings) if whole else inspect(self, settings)
        traces, names, self.set_aside = found[:3]
        if not traces.size:
            raise StreamclustError(f"no sequence has --min-length {settings.min_length} events")
        corpus = Corpus(traces.sequences, names).canonical()
        if not itemsets:
            return corpus
        positions, times = map(np.concatenate, zip(*self._passed, strict=True))
        return with_itemsets(corpus, times[np.searchsorted(positions, traces.positions)])
