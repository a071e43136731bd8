"""Whether a service regroups its input by key. It can come to need that, and never goes back."""

import asyncio
from collections.abc import Mapping
from typing import Any, NamedTuple

from aiokafka import TopicPartition

from streamclust.columns.roles import MERGE, PERSONAL, SIGHTING, is_filled, link_kinds
from streamclust.columns.texts import Texts
from streamclust.errors import StreamclustError
from streamclust.ingest.messages import MessageReader
from streamclust.ingest.records import Ledger
from streamclust.kafka.clients import consumer
from streamclust.kafka.decisions import WAY_OUT, Decision, decide, decisions
from streamclust.kafka.inputs import Inputs, number_new, numbered, partitions_of
from streamclust.kafka.partitioners import PARTITIONERS
from streamclust.kafka.reading import bounds, read
from streamclust.kafka.schemas import fetch_schemas
from streamclust.kafka.topics import Shape, Topics
from streamclust.settings import Settings

_SAMPLE = 1000  # messages from each end of each partition


class Layout(NamedTuple):
    """How a service's input reaches the partitions of its state."""

    partitions: int  # of the state: those that the input had when the service began
    sources: int  # the partitions that the input has now
    regrouped: bool
    moved: bool = False  # it began without regrouping, and may have snapshots from then
    partitioners: tuple[str, ...] = ()  # that every key so far has followed, and all must
    inputs: Inputs = ()  # the sources in order, if they are of several topics
    deviceless: bool = False  # when it began, no event that named a person named a device too

    @staticmethod
    def of(decided: dict[str, Decision], sources: int) -> "Layout":
        first = decided["layout"]
        moved = "regroup" in decided and not first["regrouped"]
        inputs, regrouped = numbered(decided), first["regrouped"] or moved
        layout = Layout(first["partitions"], len(inputs) or sources, regrouped, moved, (), inputs)
        return layout._replace(deviceless=first.get("deviceless", False))

    def number_of(self, source: TopicPartition) -> int:
        """Of a partition of the input."""
        return self.inputs.index(source) if self.inputs else int(source.partition)

    def source(self, number: int, topics: Topics) -> TopicPartition:
        return self.inputs[number] if self.inputs else TopicPartition(topics.events, number)


class OutdatedError(Exception):
    """What this instance knows of the topics no longer holds, so it must look at them afresh."""


class ScatteredError(OutdatedError):
    """A sequence's events no longer all come in one partition."""


class StrayKeyError(OutdatedError):
    """A key has ruled out a partitioner. If one still fits every key, the service stays put."""

    def __init__(self, partition: int, partitioner: str) -> None:
        super().__init__(f"a key in partition {partition} is not where {partitioner} would put it")
        self.partitioner = partitioner


def check_growth(known: Mapping[str, int], found: Mapping[str, int]) -> None:
    """Of the number of partitions of each topic."""
    for name, partitions in known.items():
        if found.get(name, 0) > partitions:
            raise OutdatedError(f"{name} has more partitions than it had")


class _Survey(NamedTuple):
    """What a sample of the input shows."""

    partitioners: list[str]  # that put every key where it is
    has_keys: bool = True
    deviceless: bool = False


async def settle_layout(
    settings: Settings,
    topics: Topics,
    inputs: dict[str, Shape],
    change: OutdatedError | None = None,
) -> Layout:
    """After that `change`, if the instance ran before. Waits for a first message if it must."""
    if len(inputs) > 1:
        return await _of_several(settings, topics, inputs)
    sources = inputs[topics.events].partitions
    watches_keys = settings.regroup == "auto" and sources > 1
    async with consumer(settings, fetch_max_wait_ms=20) as reader:
        decided, survey = await decisions(reader, topics), None
        if "layout" not in decided:
            while watches_keys and not (survey := await _survey(reader, settings, sources)):
                await asyncio.sleep(0.5)
            regrouped = not survey.partitioners if survey else settings.regroup == "yes"
            proposal = {"topic": topics.events, "partitions": sources, "regrouped": regrouped}
            proposal |= {"deviceless": True} if survey and survey.deviceless else {}
            decided["layout"] = await decide(settings, topics, "layout", proposal)
        layout = Layout.of(decided, sources)
        _check(settings, decided["layout"]["topic"], layout)
        if layout.regrouped:
            return layout
        if watches_keys and "partitioner" not in decided:
            survey = survey or await _survey(reader, settings, sources)
    fitting = await _fitting(settings, topics, decided, survey, change) if watches_keys else ()
    scattered = isinstance(change, ScatteredError) or (watches_keys and not fitting)
    if scattered or sources > layout.partitions or settings.regroup == "yes":
        await decide(settings, topics, "regroup", {})
        return layout._replace(regrouped=True, moved=True)
    return layout._replace(partitioners=fitting)


async def _fitting(
    settings: Settings,
    topics: Topics,
    decided: dict[str, Decision],
    survey: _Survey | None,
    change: OutdatedError | None,
) -> tuple[str, ...]:
    """The partitioners that no key has ruled out. Instances agree on the last before using it."""
    names = survey.partitioners if survey and survey.has_keys else list(PARTITIONERS)
    ruled_out = change.partitioner if isinstance(change, StrayKeyError) else None
    names = [name for name in names if name != ruled_out]
    if "partitioner" in decided or len(names) == 1:
        names = [(await decide(settings, topics, "partitioner", {"name": names[0]}))["name"]]
    return tuple(name for name in names if name and name != ruled_out)


async def _of_several(settings: Settings, topics: Topics, inputs: dict[str, Shape]) -> Layout:
    """Only regrouping brings a key's events from several topics together, in event time."""
    partitions = max(shape.partitions for shape in inputs.values())
    proposal = {"topic": topics.events, "partitions": partitions, "regrouped": True}
    _check_topic(settings, (await decide(settings, topics, "layout", proposal))["topic"])
    async with consumer(settings, fetch_max_wait_ms=20) as reader:
        decided = await decisions(reader, topics)
    await number_new(settings, topics, decided, inputs)
    layout = Layout.of(decided, 0)
    for topic, partition in {*layout.inputs} - {*partitions_of(inputs)}:
        raise StreamclustError(
            f"{topic} has lost its partition {partition}, so it was made anew: give it as many as "
            f"it had, or {WAY_OUT}"
        )
    return layout


def check_decisions(settings: Settings, layout: Layout, decided: dict[str, Decision]) -> None:
    """Another instance may have decided something since this one settled its layout."""
    refuse_if_succeeded(settings, decided)
    if "regroup" in decided and not layout.regrouped:
        raise OutdatedError("another instance has moved the service to regrouping")


def refuse_if_succeeded(settings: Settings, decided: dict[str, Decision]) -> None:
    if successor := decided.get("successor"):
        raise SucceededError(f"the service {settings.name} has handed over to {successor['name']}")


class SucceededError(StreamclustError):
    """Another service carries on from this one's last checkpoints."""


def check_keys(layout: Layout, keys: Texts, partition: int) -> None:
    """Before a batch is used, so that not even a backlog is cut wrongly."""
    if layout.partitioners and not is_filled(keys).all():
        raise ScatteredError("a retraction names no key, so it has to reach every partition")
    for name in layout.partitioners:
        if (PARTITIONERS[name](keys, layout.partitions) != partition).any():
            raise StrayKeyError(partition, name)


def _check_topic(settings: Settings, topic: str) -> None:
    if topic != settings.topic:
        raise StreamclustError(
            f"the service {settings.name} reads {topic}, not {settings.topic}: {WAY_OUT}"
        )


def _check(settings: Settings, topic: str, layout: Layout) -> None:
    _check_topic(settings, topic)
    if layout.sources < layout.partitions:
        raise StreamclustError(
            f"{topic} has {layout.sources} partitions and had {layout.partitions}, so it was made "
            f"anew: give it as many as it had, or {WAY_OUT}"
        )
    if settings.regroup == "no" and layout.regrouped:
        raise StreamclustError("--regroup no contradicts the stored state: leave it out")
    if settings.regroup == "no" and layout.sources > layout.partitions:
        raise StreamclustError(
            f"{topic} has {layout.sources} partitions and had {layout.partitions}, so keys have "
            "moved away from their state: leave out --regroup no"
        )


async def _survey(reader: Any, settings: Settings, partitions: int) -> _Survey | None:
    """Regrouping is always right and only slower, so it takes proof to go without.

    The proof is that every message's Kafka key is its event's key, that one known partitioner puts
    them all where they are, and that no link joins two keys. An empty topic gives None.
    """
    messages, ledger = MessageReader(settings), Ledger()
    fitting, links, unsampled = list(PARTITIONERS), 0, False
    for number in range(partitions):
        source = TopicPartition(settings.topic, number)
        start, end = await bounds(reader, source)
        unsampled |= end - start > 2 * _SAMPLE
        for first in {start, max(start, end - _SAMPLE)}:
            async for records in read(reader, source, first, min(end, first + _SAMPLE)):
                await fetch_schemas(messages, records)
                events = messages.events(records, ledger)
                links |= link_kinds(events, settings.follows_persons)
                sent_with = {record.offset: record.key for record in records}
                keys = [sent_with[offset] for offset in events.positions.tolist()]
                keyed = all(keys) and keys == events.keys.to_bytes()
                if not keyed or links & MERGE or links == PERSONAL | SIGHTING:
                    return _Survey([])
                homes = {name: PARTITIONERS[name](events.keys, partitions) for name in fitting}
                fitting = [name for name in fitting if (homes[name] == number).all()]
    if not ledger.events:
        return _Survey([], has_keys=False) if ledger.read else None
    if unsampled and links & SIGHTING:  # one partition could close a visit before its order is met
        return _Survey([])
    return _Survey(fitting, deviceless=links == PERSONAL)
