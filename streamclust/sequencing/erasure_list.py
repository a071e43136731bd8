"""Erasures as the text of a list, for rebuilds and backfills."""

import functools

import numpy as np

from streamclust.sequencing.erasures import NOBODY, Erasures
from streamclust.settings.engine import ModelSettings
from streamclust.settings.erased import ENTRY, HEADING, NO_SECRET


def list_text(erasures: Erasures, fingerprint: str | None) -> str:
    entries = zip(erasures.marks.tolist(), erasures.untils.tolist(), strict=True)
    lines = (f"{mark:016x} {until}\n" for mark, until in entries)
    return f"{HEADING}{fingerprint or NO_SECRET}\n{''.join(lines)}"


def given_list(settings: ModelSettings) -> Erasures:
    return _parsed(settings.erased) if settings.erased else NOBODY


@functools.lru_cache(1)
def _parsed(text: str) -> Erasures:
    entries = ENTRY.findall(text)
    marks = np.array([int(mark, 16) for mark, _ in entries], np.uint64)
    return Erasures.latest(marks, np.array([int(until) for _, until in entries], np.int64))
