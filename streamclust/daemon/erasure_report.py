"""What `erase` says when it is done: what went, what is going, and what stays. It names nobody."""

from collections.abc import Iterator
from datetime import UTC, datetime

from streamclust.daemon.erasure_request import Receipt
from streamclust.kafka.topics import Shape

_YEAR_SECONDS = 365 * 86_400
_NOT_REFITTED = {
    "frozen": "it is frozen",
    "too_few": "too few sequences are left to replace it",
    "failed": "the fit failed, as the leader's log tells",
}


def report(receipt: Receipt) -> Iterator[str]:
    service, log = receipt.service, receipt.log
    yield f"Erased from {service.settings.name}:"
    yield f"  events of open sequences: {log.removed['open']:,}"
    yield f"  closed sequences: {log.removed['closed']:,}"
    if service.topics.current in service.shapes:
        yield f"  answers in {service.topics.current}: {log.removed['answers']:,}"
    if number := log.outcome.get("model"):
        yield f"  model {number} is fitted without them"
    if receipt.unseen:
        yield (
            f"It held nothing of {receipt.unseen:,} of the {len(receipt.asked):,} ids. They are on "
            "its list all the same; check that they are spelt as in assignments."
        )
    for heading, lines in ("Still on the brokers' disks:", _going), ("Not covered:", _staying):
        yield heading
        yield from (f"  {line}" for line in lines(receipt))


def _going(receipt: Receipt) -> Iterator[str]:
    topics, shapes, outcome = receipt.service.topics, receipt.service.shapes, receipt.log.outcome

    def after(seconds: float) -> str:
        if seconds > _YEAR_SECONDS:
            return "for a time that the topics' settings do not bound, or do not show"
        until = datetime.fromtimestamp(outcome["at"] + seconds + 60, UTC)
        return f"until about {until:%Y-%m-%d %H:%M} UTC"

    compacted = [shapes[name] for name in topics.compacted if name in shapes]
    closed = 2 * max(shape.roll_seconds for shape in compacted)  # the first try can be too early
    cleaned = max(
        max(closed + _seconds(shape, "min.compaction.lag"), _seconds(shape, "max.compaction.lag"))
        for shape in compacted
    )
    yield f"replaced records that await compaction, {after(cleaned)} if the service keeps running"
    if receipt.log.removed["answers"]:
        kept = shapes[topics.current].tombstone_seconds + closed
        yield f"their keys, as tombstones in {topics.current}, {after(cleaned + kept)}"
    if outcome.get("regrouped"):
        rolled = _seconds(shapes[topics.regrouped], "segment")
        yield f"deleted events of {topics.regrouped}, {after(rolled)}"


def _staying(receipt: Receipt) -> Iterator[str]:
    settings, topics, shapes, *_ = receipt.service
    outcome = receipt.log.outcome
    if why := outcome.get("not_refitted"):
        yield (
            f"THE MODEL, as {_NOT_REFITTED[why]}. If it was fitted on their events, fit another "
            "with replay --erased, and install that"
        )
    if outcome.get("regrouped") is False:
        yield f"THEIR EVENTS IN {topics.regrouped}: grant the ACL Delete on it, and erase again"
    yield f"the input, {', '.join(topics.inputs)}"
    published = (name for name in topics.published if name in shapes)
    yield f"what has been published: {', '.join(published)}"
    if settings.predecessor:
        yield f"the internal topics of {settings.predecessor}, which this service took over from"
    yield "model files, reports and other copies"
    yield "a rebuild or backfill, unless it is given --erased with the file from --save-list"


def _seconds(shape: Shape, name: str) -> float:
    return float(shape.config.get(f"{name}.ms", "inf")) / 1000
