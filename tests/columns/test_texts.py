import numpy as np

from streamclust.columns.batch import SequenceBatch
from streamclust.columns.sequences import Sequences
from streamclust.columns.texts import UNKNOWN, Texts, Vocabulary


def test_a_vocabulary_numbers_like_a_dict():
    rng, vocabulary, numbers = np.random.default_rng(0), Vocabulary(), {}
    for size in 0, 1, 50, 70_000, 3:
        words = ["é" * (n % 3) + str(n)[1:] for n in rng.integers(10**6, size=size).tolist()]
        texts = Texts.of(words)
        assert vocabulary.find(texts).tolist() == [numbers.get(word, UNKNOWN) for word in words]
        assert vocabulary.add(texts).tolist() == [
            numbers.setdefault(w, len(numbers)) for w in words
        ]
    assert vocabulary.texts.to_list() == list(numbers)


def test_hashes_equal_their_definition_on_which_sequence_ids_rest():
    def dull(text):
        data = text.encode()
        word = (mix(0xCBF29CE484222325) + len(data)) * 0x9E3779B97F4A7C15 % 2**64
        for at in range(0, len(data), 8):
            word = mix(word ^ int.from_bytes(data[at : at + 8], "little"))
        return word

    def mix(word):
        word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        word = (word ^ word >> 27) * 0x94D049BB133111EB % 2**64
        return word ^ word >> 31

    words = ["", "7", "7\0", "007", "né", "x" * 100, "12345678", "123456789", "a", ""]
    assert Texts.of(words).hashes().tolist() == list(map(dull, words))


def test_packed_sequences_behave_like_lists():
    rng = np.random.default_rng(0)
    lists = [rng.integers(2, size=rng.integers(5)).tolist() for _ in range(200)]
    packed, rows = Sequences.of(lists), rng.integers(200, size=50)
    assert packed.take(rows).to_lists() == [lists[row] for row in rows]
    blocks = SequenceBatch.of_items(packed, None).blocks(7)
    assert [row for _, block in blocks for row in block.sequences.to_lists()] == lists
    different, which = packed.distinct()
    assert different.take(which).to_lists() == lists
    assert different.size == len(set(map(tuple, lists)))


def test_item_numbers_do_not_depend_on_what_was_met_first():
    joined = (
        SequenceBatch.merge([SequenceBatch.of(["zb"]), SequenceBatch.of(["ab", "q"])])
        .take(np.arange(2))
        .canonical()
    )
    assert (joined.names.to_list(), joined.sequences.to_lists()) == (
        ["a", "b", "z"],
        [[2, 1], [0, 1]],
    )
