"""What people have made of a model's clusters: names, merges, splits and pinned segments.

The catalogue stands between the ids of behaviours (`Identity`) and the clusters that are published.
No fit sees it, so no recluster can undo it.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

import numpy as np

from streamclust.columns.batch import SequenceBatch
from streamclust.columns.stored import Stored
from streamclust.kernels import Bools, Int32s
from streamclust.model.identity import Change, Identity
from streamclust.model.segments import Rule

MOST_EDITS = 100  # remembered for the lineage; their effects are kept however old


@dataclass(frozen=True)
class Edit(Change):
    """A change that a person made."""

    name: str | None = None
    rule: str | None = None
    model: int = 0  # the number of the model that it gave
    at: float | None = None  # in seconds since 1970
    edit: bool = True  # tells it from a recluster's changes in JSON


class Move(NamedTuple):
    """Sequences of one cluster that go to another: by no rule a merge, and from anywhere a pin."""

    source: int | None
    target: int
    rules: tuple[Rule, ...] = ()  # all must hold

    @property
    def rule(self) -> str:
        return ", ".join(rule.text for rule in self.rules)

    @property
    def meaning(self) -> tuple[int | None, set[Rule]]:
        """What it takes, however its rules were spelt."""
        return self.source, {rule._replace(text="") for rule in self.rules}


class Catalogue(NamedTuple):
    """Every edit that is in force. Moves apply in the order in which they were made."""

    names: Mapping[int, str] = {}
    moves: tuple[Move, ...] = ()
    parts: Mapping[int, int] = {}  # ids that a recluster split from an edited cluster, to its id
    edits: tuple[Edit, ...] = ()
    news: int = 0  # how many of the latest edits are in the model's lineage

    @property
    def segments(self) -> dict[int, Move]:
        """The clusters that rules define, by id."""
        return {move.target: move for move in self.moves if move.rules}

    @property
    def edited(self) -> set[int]:
        ids = {id_ for move in self.moves for id_ in move[:2] if id_ is not None}
        return ids | {*self.names, *self.parts.values()}

    def ids(self, behaviours: Int32s) -> Int32s:
        """The clusters that are published while a fit has these ids."""
        ids = [self.parts.get(id_, id_) for id_ in behaviours.tolist()]
        for source, target, rules in self.moves:
            if not rules:
                ids = [target if id_ == source else id_ for id_ in ids]
            elif source is None or source in ids:
                ids.append(target)
        return np.array(list(dict.fromkeys(ids)), np.int32)

    def merged(self, id_: int) -> int:
        """The cluster that a behaviour's sequences are in, if no rule takes them."""
        return int(self.ids(np.array([id_], np.int32))[0])

    def apply(self, behaviours: Int32s, batch: SequenceBatch) -> tuple[Int32s, Bools]:
        """Each sequence's cluster, and whether a pin decided it. An earlier pin wins."""
        clusters, pinned = behaviours, np.zeros(len(behaviours), bool)
        for source, target, rules in (*map(Move, self.parts, self.parts.values()), *self.moves):
            moved = ~pinned if source is None else clusters == source
            for rule in rules:
                moved &= rule.holds(batch)
            pinned |= moved & (source is None)
            clusters = np.where(moved, np.int32(target), clusters)
        return clusters, pinned

    def after(self, before: Identity, now: Identity) -> "tuple[Catalogue, Identity]":
        """For a recluster. An edited cluster stays whole, and changes within it are no news."""
        parts, owned = dict(self.parts), self.edited
        for change in now.lineage:
            if change.kind == "split" and change.other is not None:
                parent = parts.get(change.other, change.other)
                parts |= {change.cluster: parent} if parent in owned else {}
        known = {*now.ids.tolist(), *now.dormant}
        kept = self._replace(parts={id_: parts[id_] for id_ in parts if id_ in known}, news=0)
        changed = {*self.ids(before.ids).tolist()} ^ {*kept.ids(now.ids).tolist()}
        merged, lineage = self._replace(parts=parts).merged, {}
        for change in now.lineage:
            kind, id_, other = change.kind, merged(change.cluster), change.other
            if id_ in changed or (kind == "retirement" and id_ not in owned):
                lineage[id_, kind] = Change(kind, id_, None if other is None else merged(other))
        return kept, now._replace(lineage=tuple(lineage.values()))

    def without(self, id_: int) -> "Catalogue":
        """With none of the edits that named, made or merged this cluster, or split it."""
        gone, moves = {id_}, []
        for move in self.moves:
            if gone.isdisjoint(move[:2]):
                moves.append(move)
            elif move.rules:
                gone.add(move.target)
        return self._replace(
            names={each: name for each, name in self.names.items() if each not in gone},
            moves=tuple(moves),
            parts={part: whole for part, whole in self.parts.items() if whole != id_},
        )

    def dated(self, time: float) -> "Catalogue":
        """With the time of its latest edit, which only a caller with a clock knows."""
        return self._replace(edits=(*self.edits[:-1], replace(self.edits[-1], at=time)))

    def save(self) -> Stored:
        return {
            "names": list(self.names.items()),
            "moves": [[*move[:2], [rule._asdict() for rule in move.rules]] for move in self.moves],
            "parts": list(self.parts.items()),
            "edits": list(map(asdict, self.edits)),
            "news": self.news,
        }

    @staticmethod
    def restore(stored: Stored) -> "Catalogue":
        return Catalogue(
            dict(stored["names"]),
            tuple(Move(a, b, tuple(map(Rule.restore, rules))) for a, b, rules in stored["moves"]),
            dict(stored["parts"]),
            tuple(Edit(**fields) for fields in stored["edits"]),
            stored["news"],
        )


NO_EDITS = Catalogue()
