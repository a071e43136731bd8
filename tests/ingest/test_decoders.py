"""A body may hold several records, in a message as in a file."""

import numpy as np

from streamclust.ingest import messages
from streamclust.ingest.decoders.protocol import Decoded
from streamclust.ingest.files.content import Content
from streamclust.ingest.files.decoded import DecodedFile, lines_of
from streamclust.ingest.records import Ledger
from streamclust.settings import Settings
from tests.ingest.helpers import Message, pairs


class Words:
    """The first word of a body is the key of each of the others."""

    def decode(self, bodies, fields=None):
        rows = [body.decode().split() for body in bodies]
        documents = [{"key": row[0], "item": word} for row in rows for word in row[1:]]
        origins = np.repeat(np.arange(len(rows)), [len(row) - 1 for row in rows])
        return Decoded(documents, np.zeros(len(documents), np.int8), origins)


def test_the_records_of_a_message_share_its_offset_and_stamp(monkeypatch):
    monkeypatch.setattr(messages, "TextDecoder", lambda *_: Words())
    batch = [Message(b"ann a b", 7, 1000), Message(b"bob c", 9, 2000)]
    events = messages.MessageReader(Settings()).events(batch, Ledger())
    assert pairs(events) == [("ann", "a"), ("ann", "b"), ("bob", "c")]
    assert events.positions.tolist() == [7, 7, 9]
    assert events.times.tolist() == [10**6, 10**6, 2 * 10**6]


def test_the_records_of_a_file_are_placed_by_their_line(tmp_path):
    (path := tmp_path / "words").write_text("ann a b\n" * 3000)
    table = DecodedFile(Content(path, Settings()), Words(), lines_of)
    assert table.fields == ["key", "item"]
    assert sum(batch.num_rows for batch in table.read_all()) == 6000
    assert [table.place(row) for row in (1, 2, 5999)] == ["line 1", "line 2", "line 3000"]
