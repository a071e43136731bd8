"""Which clusters of two models are the same, judged without any sequences."""

from typing import NamedTuple

import numpy as np

from streamclust.model.identity import RELATED
from streamclust.model.model import Model


class Match(NamedTuple):
    """A cluster of one model and the closest of another. Either is None if nothing is related."""

    first: int | None
    second: int | None
    likeness: float | None = None  # from 0 to 1


def matches(first: Model, second: Model) -> list[Match]:
    """Every cluster of both models, each with its closest in the other."""
    ours, theirs = sorted(first.ids.tolist()), sorted(second.ids.tolist())
    table = np.array([[_likeness(first, a, second, b) for b in theirs] for a in ours])
    pairs = {
        *enumerate(table.argmax(axis=1)),
        *((a, b) for b, a in enumerate(table.argmax(axis=0))),
    }
    found = [
        Match(ours[a], theirs[b], table[a, b]) for a, b in sorted(pairs) if table[a, b] >= RELATED
    ]
    found += [Match(id_, None) for id_ in ours if all(id_ != match.first for match in found)]
    return found + [Match(None, id_) for id_ in theirs if all(id_ != m.second for m in found)]


def _likeness(first: Model, one: int, second: Model, other: int) -> float:
    """Of their profiles. Segments go by their rules, and a model from 0.1.0 by its ids."""
    segments = first.catalogue.segments.get(one), second.catalogue.segments.get(other)
    if segments[0] and segments[1]:
        return float(segments[0].meaning == segments[1].meaning)
    if not any(segments) and not (first.identity.profiles and second.identity.profiles):
        return RELATED * (one == other)
    pairs = ((a, b) for a in first.profiles(one) for b in second.profiles(other))
    return max((a.likeness(b) for a, b in pairs), default=0)
