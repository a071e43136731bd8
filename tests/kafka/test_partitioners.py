import random
import zlib

from aiokafka.partitioner import murmur2

from streamclust.columns.texts import Texts
from streamclust.kafka.partitioners import java, librdkafka


def test_they_equal_the_libraries():
    rng = random.Random(0)
    keys = ["".join(rng.choices("az09-é€", k=length)) for length in range(40) for _ in range(5)]
    for partitions in 7, 1 << 30:
        assert java(Texts.of(keys), partitions).tolist() == [
            (murmur2(key.encode()) & 0x7FFFFFFF) % partitions for key in keys
        ]
        assert librdkafka(Texts.of(keys), partitions).tolist() == [
            zlib.crc32(key.encode()) % partitions for key in keys
        ]
