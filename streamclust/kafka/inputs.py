"""Several input topics as one: each of their partitions is a numbered source."""

from typing import Any

from aiokafka import TopicPartition

from streamclust.kafka.admin import shape_of
from streamclust.kafka.decisions import Decision, decide
from streamclust.kafka.topics import Shape, Topics
from streamclust.settings import Settings

Inputs = tuple[TopicPartition, ...]


async def input_shapes(client: Any, topics: Topics) -> dict[str, Shape]:
    return {name: await shape_of(client, name) for name in topics.inputs}


def as_one(shapes: dict[str, Shape]) -> Shape:
    """With the partitions of them all, and as safe and as lasting as any of them."""
    configs = [shape.config for shape in shapes.values()]
    config = dict(configs[0])
    for name in "min.insync.replicas", "retention.ms":
        if values := [int(each[name]) for each in configs if name in each]:
            config[name] = str(-1 if -1 in values else max(values))
    replicas = max(shape.replicas for shape in shapes.values())
    return Shape(len(partitions_of(shapes)), replicas, config)


def partitions_of(shapes: dict[str, Shape]) -> Inputs:
    return tuple(TopicPartition(name, n) for name, s in shapes.items() for n in range(s.partitions))


def numbered(decided: dict[str, Decision]) -> Inputs:
    """The sources so far. A topic can gain partitions, and no number may ever change."""
    inputs: Inputs = ()
    while more := decided.get(_key(inputs)):
        inputs += tuple(TopicPartition(*each) for each in more["inputs"])
    return inputs


async def number_new(
    settings: Settings, topics: Topics, decided: dict[str, Decision], shapes: dict[str, Shape]
) -> None:
    """Adds to `decided` until every partition has its number."""
    while new := sorted({*partitions_of(shapes)} - {*numbered(decided)}):
        key, proposal = _key(numbered(decided)), {"inputs": [list(each) for each in new]}
        decided[key] = await decide(settings, topics, key, proposal)


def _key(earlier: Inputs) -> str:
    return f"sources from {len(earlier)}"
