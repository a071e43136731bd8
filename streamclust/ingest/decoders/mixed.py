"""Batches whose bodies need different decoders."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamclust.columns.texts import Texts
from streamclust.ingest.decoders.protocol import Decoded, Decoder, Fields
from streamclust.kernels import Int64s

Choice = tuple[Decoder, int]  # and how many bytes of a body come before what it reads
LEFT_OUT = -1


class Merged(Decoded):
    """The records of several batches, in the order of their bodies."""

    def __init__(self, parts: list[tuple[Sequence[int] | Int64s, Decoded]], fields: Fields) -> None:
        """With each part comes the index of each of its bodies in the whole, or LEFT_OUT."""
        self._parts = [part for _, part in parts]
        indexes = [(np.array(rows, np.int64), part.origins) for rows, part in parts]
        origins = np.concatenate([rows if own is None else rows[own] for rows, own in indexes])
        self._order = np.argsort(origins, kind="stable")[np.count_nonzero(origins == LEFT_OUT) :]
        documents = []
        if fields is None:
            joined = [document for part in self._parts for document in part.documents]
            documents = [joined[row] for row in self._order.tolist()]
        flaws = np.concatenate([part.flaws for part in self._parts])
        super().__init__(documents, flaws[self._order], origins[self._order])

    def column(self, field: str) -> Texts:
        return Texts.join([part.column(field) for part in self._parts]).take(self._order)


def decode_each(bodies: Sequence[Any], choices: list[Choice], fields: Fields) -> Decoded:
    """Each decoder gets its bodies as one batch. There must be at least one body."""
    if choices.count(choices[0]) == len(choices):
        return _decode(choices[0], bodies, fields)
    groups: dict[Choice, list[int]] = {}
    for row, choice in enumerate(choices):
        groups.setdefault(choice, []).append(row)
    return Merged(
        [
            (rows, _decode(how, [bodies[row] for row in rows], fields))
            for how, rows in groups.items()
        ],
        fields,
    )


def _decode(choice: Choice, bodies: Sequence[Any], fields: Fields) -> Decoded:
    decoder, start = choice
    return decoder.decode([body[start:] for body in bodies] if start else bodies, fields)
