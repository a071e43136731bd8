"""The commands around the engine."""

from pydantic import BaseModel

from streamclust.settings.kinds import (
    Count,
    Duration,
    Name,
    TopicName,
    setting,
)


class KafkaSettings(BaseModel):
    """Kafka"""

    brokers: Name = setting("localhost:9092", "host:port of one or more brokers, with commas")
    topic: TopicName | None = setting(None, "the topic of events")


class ServiceSettings(BaseModel):
    """Service"""

    name: TopicName = setting("streamclust", "the consumer group, and the prefix of its topics")
    host: Name = setting("127.0.0.1", "the address that HTTP is served on")
    port: int = setting(9464, "the HTTP port; 0 picks a free one", ge=0, le=65_535)


class ReplaySettings(BaseModel):
    """Output"""

    out: Name | None = setting(None, "write finals to this .jsonl, .csv or .parquet file, or to -")
    events_out: Name | None = setting(None, "write the input rows with their sequence and cluster")
    threads: Count | None = setting(None, "threads to use (default: one a core)")


class SendSettings(BaseModel):
    """Sending"""

    rate: float | None = setting(None, "events a second (default: as fast as possible)", gt=0)
    partitions: Count = setting(4, "the partitions of the topic, if it has to be created")


class DemoSettings(BaseModel):
    """Demo"""

    seconds: Duration | None = setting(None, "stop after this long (default: on Ctrl-C)")
