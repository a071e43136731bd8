"""The daemon's peers, as programs: a bare aiokafka loop, and the least that Quix Streams can do."""

import asyncio
import gc
import sys
import tempfile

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


def quix(brokers: str, source: str, target: str) -> None:
    """Append each item to its key's state, and emit."""
    from quixstreams import Application

    def append(event: dict, state) -> dict:
        items = [*state.get("items", []), event["item"]]
        state.set("items", items)
        return {"key": event["key"], "length": len(items)}

    with tempfile.TemporaryDirectory() as folder:
        app = Application(
            brokers,
            consumer_group=target,
            auto_offset_reset="earliest",
            state_dir=folder,
            loglevel="ERROR",
        )
        app.dataframe(app.topic(source)).apply(append, stateful=True).to_topic(app.topic(target))
        print("joining the group", flush=True)
        app.run()


if __name__ == "__main__":
    kind, brokers, source, target, share, *_ = sys.argv[1:]
    if kind == "bare":
        asyncio.run(bare(brokers, source, target, float(share)))
    else:
        quix(brokers, source, target)
