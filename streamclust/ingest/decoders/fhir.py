"""FHIR resources, R4 or R5, where a field alone does not tell enough.

A Bundle gives a record for each entry. References to a Patient in the same Bundle, and to a
Medication there or contained, are followed. A finished Encounter gives a second record, whose
`ended` is the time of its end. One that may take back an earlier version's end has "never" there.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streamclust.columns.texts import Texts
from streamclust.ingest import columns
from streamclust.ingest.decoders.json_objects import JsonDecoder
from streamclust.ingest.decoders.mixed import LEFT_OUT, Merged
from streamclust.ingest.decoders.protocol import (
    MAX_BATCH_BYTES,
    Decoded,
    Decoder,
    Document,
    Fields,
)
from streamclust.ingest.records import FLAW
from streamclust.settings.input import InputSettings

_ENDED = "ended"
_ENDS = "period.end", "actualPeriod.end"
_NEVER = "never"
_FINISHED = "^(finished|completed|discharged|discontinued|)$"
_WITHDRAWN = "^(entered-in-error|cancelled)$"
_VERSIONS = "meta.versionId", "meta.lastUpdated"
_DEEPEST = 8  # Bundles within Bundles, as a batch of searches has two levels
# A body is parsed whole only if one of these fields matches.
_SIGNS = {
    "resourceType": "^Bundle$",
    "medicationReference.reference": "^#",
    "medication.reference.reference": "^#",
}


def reads_fhir(settings: InputSettings) -> bool:
    """By the fields named and not by the preset, which stored state does not keep."""
    return settings.format == "fhir" or "resourceType" in f"{settings.item}{settings.keep_if}"


def json_decoder_for(settings: InputSettings) -> Decoder:
    return FhirDecoder(settings) if reads_fhir(settings) else JsonDecoder()


class FhirDecoder:
    """Reads a resource of at most `limit` bytes from each body."""

    def __init__(self, settings: InputSettings, limit: int = MAX_BATCH_BYTES) -> None:
        self._json = JsonDecoder(limit)
        # Unless both know of it, an end would only repeat the start.
        self._with_ends = _ENDED in settings.item and _ENDED in settings.time
        self._takes_back = settings.has_corrections and f"{_ENDED}={_NEVER}" in settings.drop_if

    def decode(self, bodies: Sequence[bytes | None], fields: Fields = None) -> Decoded:
        records = self._unpacked(bodies) if fields is None else self._selected(bodies, fields)
        return _WithEnds(records, self._takes_back) if self._with_ends else records

    def _selected(self, bodies: Sequence[bytes | None], fields: tuple[str, ...]) -> Decoded:
        plain = self._json.decode(
            bodies, tuple(dict.fromkeys([*fields, *_SIGNS, *_ENDS, "status", *_VERSIONS]))
        )
        signs = [columns.matching(plain.column(field), regex) for field, regex in _SIGNS.items()]
        rows = np.flatnonzero(special := np.logical_or.reduce(signs))
        if not len(rows):
            return plain
        unpacked = self._unpacked([bodies[row] for row in rows.tolist()])
        others = np.where(special, LEFT_OUT, np.arange(len(bodies)))
        return Merged([(others, plain), (rows, unpacked)], fields)

    def _unpacked(self, bodies: Sequence[bytes | None]) -> Decoded:
        whole = self._json.decode(bodies)
        records: list[Document] = []
        flaws, counts = whole.flaws, []
        for row, document in enumerate(whole.documents):
            before = len(records)
            self._add(document, {}, records, _DEEPEST)
            if len(records) == before:
                records.append({})
                flaws[row] = FLAW["blank"]
            counts.append(len(records) - before)
        origins = np.repeat(np.arange(len(bodies)), np.array(counts, np.int64))
        return Decoded(records, flaws[origins], origins)

    def _add(
        self, resource: Document, bundled: dict[str, Document], records: list[Document], depth: int
    ) -> None:
        if resource.get("resourceType") == "Bundle" and depth:
            entries = list(_entries(resource))
            bundled = {f"{each.get('resourceType')}/{each.get('id')}": each for _, each in entries}
            bundled |= {url: each for url, each in entries if type(url) is str}
            for _, each in entries:
                self._add(each, bundled, records, depth - 1)
            return
        if bundled:
            _name_patient(resource, bundled)
        if "medicationReference" in resource or "medication" in resource:
            _name_medication(resource, bundled)
        records.append(resource)


class _WithEnds(Decoded):
    """Some records, with an Encounter a second time for its end."""

    def __init__(self, records: Decoded, takes_back: bool) -> None:
        self._records, column = records, records.column
        r4, r5 = map(column, _ENDS)
        ends = columns.where(columns.present(r4), r4, r5)
        ending = np.flatnonzero(columns.matching(column("resourceType"), "^Encounter$"))
        statuses, ends = column("status").take(ending), ends.take(ending)
        finished = columns.matching(statuses, _FINISHED)
        later = columns.matching(statuses, _WITHDRAWN)
        numbers, times = (column(field).take(ending) for field in _VERSIONS)
        later |= (columns.present(numbers) | columns.present(times)) & ~columns.matching(
            numbers, "^1$"
        )
        never = columns.only(later & takes_back, columns.repeated(_NEVER, len(ending)))
        ends = columns.where(finished, ends, never)
        ending, ends = ending[dated := columns.present(ends)], ends.take(np.flatnonzero(dated))
        self._rows = rows = np.insert(np.arange(len(records.flaws)), ending + 1, ending)
        copies = ending + 1 + np.arange(len(ending))
        self._ends = columns.put(Texts.blank(len(rows)), copies, ends)
        documents = [records.documents[row] for row in rows.tolist()] if records.documents else []
        for copy, end in zip(copies, ends.to_list(), strict=True) if documents else ():
            documents[copy] = documents[copy] | {_ENDED: end}
        origins = rows if records.origins is None else records.origins[rows]
        super().__init__(documents, records.flaws[rows], origins)

    def column(self, field: str) -> Texts:
        texts = self._records.column(field)
        texts = texts.take(self._rows) if len(texts.data) else Texts.blank(len(self._rows))
        # What `send` writes has the field already.
        return (
            columns.where(columns.present(self._ends), self._ends, texts)
            if field == _ENDED
            else texts
        )


def _entries(bundle: Document) -> Iterator[tuple[Any, Document]]:
    for entry in _listed(bundle.get("entry")):
        if type(resource := _at(entry, "resource")) is dict:
            yield entry.get("fullUrl"), resource


def _name_patient(resource: Document, bundled: dict[str, Document]) -> None:
    """A urn:uuid: holds only within its Bundle, and may be a Group's as well as a Patient's."""
    for role in "subject", "patient":
        reference = _at(resource, role, "reference")
        target = bundled.get(reference) if type(reference) is str else None
        if target and target.get("id"):
            resource[role]["reference"] = f"{target.get('resourceType')}/{target['id']}"


def _name_medication(resource: Document, bundled: dict[str, Document]) -> None:
    link = resource.get("medicationReference") or _at(resource, "medication", "reference")
    reference = _at(link, "reference")
    if type(reference) is str:
        contained = {f"#{_at(each, 'id')}": each for each in _listed(resource.get("contained"))}
        if code := _at(contained.get(reference) or bundled.get(reference), "code"):
            resource["medicationCodeableConcept"] = code


def _at(value: Any, *names: str) -> Any:
    for name in names:
        value = value.get(name) if type(value) is dict else None
    return value


def _listed(value: Any) -> list[Any]:
    return value if type(value) is list else []
