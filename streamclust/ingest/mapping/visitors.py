"""The address of the visitor whose request a proxy or a CDN may have forwarded."""

import numpy as np

from streamclust.columns.ragged import distinct
from streamclust.columns.texts import Texts
from streamclust.ingest import columns
from streamclust.ingest.decoders.addresses import are_public, client_address
from streamclust.kernels import Bools, Hashes

_REMEMBERED = 50_000  # browsers, and up to twice as many


class Visitors:
    """A proxy forwards every request, so a browser that also comes unforwarded is behind none."""

    def __init__(self) -> None:
        self._direct: set[int] = set()  # hashes of an address with a browser
        self._older: set[int] = set()

    def addresses(self, near: Texts, header: Texts, browser: Texts) -> Texts:
        """The forwarded one where that counts, and else the request's own."""
        far = columns.each_distinct(header, client_address) if len(header.data) else header
        senders, forwarded = near.hashes() ^ browser.hashes(1), columns.present(far)
        self._remember(senders[~forwarded])
        if not forwarded.any():
            return near
        rows = np.flatnonzero(forwarded & are_public(near))
        # Many networks have the same private addresses, so those tell only our own visitors apart.
        forwarded[rows] = are_public(far.take(rows)) & ~self._came_direct(senders[rows])
        return columns.where(forwarded, far, near)

    def _remember(self, senders: Hashes) -> None:
        if len(self._direct) > _REMEMBERED:
            self._direct, self._older = set(), self._direct
        self._direct.update(distinct(senders).tolist())

    def _came_direct(self, senders: Hashes) -> Bools:
        asked = set(distinct(senders).tolist())
        return np.isin(senders.view(np.int64), [*asked & self._direct, *asked & self._older])
