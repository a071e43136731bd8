"""The readable names that records give their own items, as FHIR's `display` does."""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from streamclust.columns.texts import Texts

_MOST_ITEMS = 50_000  # later ones are shown as their codes
_MOST_SPELLINGS = 16  # of one item
_LONGEST = 200  # letters


class Displays(Mapping[str, str]):
    """Each item's commonest name, so that one record's odd text does not stand for all."""

    def __init__(self) -> None:
        self._counts: dict[str, Counter[str]] = {}

    def __getitem__(self, item: str) -> str:
        return min((-times, text) for text, times in self._counts[item].items())[1]

    def __iter__(self) -> Iterator[str]:
        return iter(self._counts)

    def __len__(self) -> int:
        return len(self._counts)

    def note(self, items: Texts, texts: Texts) -> None:
        """Of each record. An empty text is no name."""
        named = np.flatnonzero(np.diff(texts.starts))
        pairs = (items.hashes() * np.uint64(3) + texts.hashes())[named]
        _, firsts, counts = np.unique(pairs, return_index=True, return_counts=True)
        rows = named[firsts]
        for entry in zip(
            items.take(rows).to_list(), texts.take(rows).to_list(), counts.tolist(), strict=True
        ):
            self._add(*entry)

    def merge(self, other: "Displays") -> None:
        for item, counts in other._counts.items():
            for text, times in counts.items():
                self._add(item, text, times)

    def _add(self, item: str, text: str, times: int) -> None:
        if item in self._counts or len(self._counts) < _MOST_ITEMS:
            counts, text = self._counts.setdefault(item, Counter()), text[:_LONGEST]
            if text in counts or len(counts) < _MOST_SPELLINGS:
                counts[text] += times
