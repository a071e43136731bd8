"""The partition that Kafka's common producers give a key, for a whole column of keys."""

import zlib

import numpy as np

from streamclust.columns.texts import Texts
from streamclust.kernels import Int64s, kernel

_WORD = 0xFFFFFFFF
_MURMUR_SEED, _MURMUR_FACTOR = 0x9747B28C, 0x5BD1E995
_CRC_TABLE = np.array([zlib.crc32(bytes([byte]), _WORD) ^ _WORD for byte in range(256)], np.int64)


def java(keys: Texts, partitions: int) -> Int64s:
    """By murmur2, as Java's producer and aiokafka do, and as Streams and ksqlDB joins assume."""
    return (_murmur2(keys) & 0x7FFFFFFF) % partitions


def librdkafka(keys: Texts, partitions: int) -> Int64s:
    """By CRC-32, the default of the C, Python, Go and .NET clients that are built on it."""
    return _crc32(keys, _CRC_TABLE) % partitions


PARTITIONERS = {"java": java, "librdkafka": librdkafka}


@kernel
def _murmur2(keys: Texts) -> Int64s:
    data, starts = keys
    hashes = np.empty(len(starts) - 1, np.int64)
    for row in range(len(hashes)):
        state = _MURMUR_SEED ^ (starts[row + 1] - starts[row])
        for first in range(starts[row], starts[row + 1], 4):
            size, word = min(4, starts[row + 1] - first), np.int64(0)
            for at in range(size):
                word |= np.int64(data[first + at]) << 8 * at
            if size == 4:
                word = word * _MURMUR_FACTOR & _WORD
                word = (word ^ word >> 24) * _MURMUR_FACTOR & _WORD
                state = (state * _MURMUR_FACTOR & _WORD) ^ word
            else:
                state = (state ^ word) * _MURMUR_FACTOR & _WORD
        state = (state ^ state >> 13) * _MURMUR_FACTOR & _WORD
        hashes[row] = state ^ state >> 15
    return hashes


@kernel
def _crc32(keys: Texts, table: Int64s) -> Int64s:
    data, starts = keys
    hashes = np.empty(len(starts) - 1, np.int64)
    for row in range(len(hashes)):
        state = _WORD
        for at in range(starts[row], starts[row + 1]):
            state = table[(state ^ data[at]) & 0xFF] ^ state >> 8
        hashes[row] = state ^ _WORD
    return hashes
