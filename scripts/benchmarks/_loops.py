"""The daemon's peer for latency, as a program: a bare aiokafka loop."""

import asyncio
import gc
import sys

import orjson
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer


async def bare(brokers: str, source: str, target: str, outputs_per_event: float) -> None:
    """Consume, parse, and produce in batches."""
    consumer = AIOKafkaConsumer(
        source,
        bootstrap_servers=brokers,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
    )
    producer = AIOKafkaProducer(
        bootstrap_servers=brokers, enable_idempotence=True, max_batch_size=1 << 18
    )
    gc.freeze()
    gc.set_threshold(100_000, 50, 100)
    owed = 0.0
    async with consumer, producer:
        print("joining the group", flush=True)
        while True:
            for place, records in (
                await consumer.getmany(timeout_ms=200, max_records=10_000)
            ).items():
                batch = producer.create_batch()
                for record in records:
                    event = orjson.loads(record.value)
                    owed += outputs_per_event
                    if owed >= 1:
                        owed -= 1
                        value = orjson.dumps({"key": event["key"], "end": event["ts"]})
                        while batch.append(timestamp=None, key=record.key, value=value) is None:
                            await producer.send_batch(batch, target, partition=place.partition)
                            batch = producer.create_batch()
                if batch.record_count():
                    await producer.send_batch(batch, target, partition=place.partition)


if __name__ == "__main__":
    brokers, source, target, share, *_ = sys.argv[1:]
    asyncio.run(bare(brokers, source, target, float(share)))
