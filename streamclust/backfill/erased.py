"""Leaving those who are on the list of `--erased` out of a backfill."""

from collections import Counter

import numpy as np

from streamclust.columns.events import Events
from streamclust.sequencing.cutting import cut
from streamclust.sequencing.erasure_list import given_list
from streamclust.sequencing.erasures import ERASED, Whose
from streamclust.settings import Settings


def without_erased(piece: Events, settings: Settings, skipped: Counter[str]) -> Events:
    """A piece has all the events of its keys, so it shows every key that a person has used."""
    if not (erasures := given_list(settings)).may_predate(piece):
        return piece
    erasures = erasures.with_keys_in(whose := Whose.of_events(piece))
    unwanted, anonymous = erasures.predate(whose), whose.owners == whose.keys
    touched = np.isin(whose.keys, whose.keys[unwanted])
    if (touched & ~unwanted & ~anonymous).any():  # somebody else's visit begins before their login
        visits = cut([piece.filtered(touched)], settings).batch
        if (kept := visits.take(erasures.others(visits)).positions) is not None:
            unwanted &= ~(anonymous & np.isin(piece.positions, kept))
    skipped[ERASED] += int(np.count_nonzero(unwanted & piece.has_item))
    return piece.filtered(~unwanted)
