"""A partition's whole state as bytes, and its summary likewise."""

import hashlib
from collections import Counter
from collections.abc import Callable
from typing import Any

from streamclust.columns.texts import Texts, Vocabulary
from streamclust.columns.traces import Assignments, Traces
from streamclust.engine.partition import Partition
from streamclust.engine.storage.archive import flatten, nest, pack, unflatten, unnest, unpack
from streamclust.engine.summary import Progress, Summary
from streamclust.engine.window import Closed
from streamclust.errors import StreamclustError
from streamclust.model.model import Model
from streamclust.model.sampling import Draw
from streamclust.settings import Settings, flag_for

# What is stored was keyed, named and cut by these, so they cannot change under it.
BINDING = (
    "key",
    "item",
    "time",
    "value",
    "attributes",
    "event_id",
    "tie_break",
    "gap",
    "end_item",
    "max_duration",
    "collapse_repeats",
    "min_length",
)
_TALLY = ("supports", "sums", "sizes")


def snapshot_of(partition: Partition) -> Callable[[], bytes]:
    """Copies the state at once. Packing it takes longer, and can be done on any thread."""
    clock, scoring = partition.open.clock, partition.scoring
    header = {
        "settings": _binding(partition.settings),
        "events": partition.events,
        "closed": partition.closed,
        "late": partition.open.late,
        "skipped": dict(partition.skipped),
        "fit": scoring and scoring.model.digest,
        "waiting": bool(partition.waiting),
    }
    arrays = {"clock": clock.state.copy(), "sources": clock.sources.copy()}
    arrays |= flatten("names", partition.open.names.texts) | nest(
        "open", partition.open.to_arrays()
    )
    arrays |= flatten("window", partition.window.all())
    if partition.waiting:
        arrays |= flatten("waiting", Traces.join(partition.waiting))
    if scoring:
        arrays |= nest("tally", {name: getattr(scoring.stats, name).copy() for name in _TALLY})
    return lambda: pack("snapshot", header, arrays)


def restore_partition(
    partition: Partition, data: bytes, model: Model | None, place: str
) -> list[Assignments]:
    """Fill a new partition and give it the present model, which releases anything that waited."""
    header, arrays = unpack("snapshot", data, place)
    given = _binding(partition.settings)
    for name, stored in header["settings"].items():
        if stored != given[name]:
            raise StreamclustError(
                f"{place} was made with {flag_for(name)} {stored!r}, not {given[name]!r}: "
                "set it back, or start afresh under a new --name"
            )
    partition.events, partition.closed = header["events"], header["closed"]
    partition.open.late, partition.skipped = header["late"], Counter(header["skipped"])
    partition.open.clock.state, partition.open.clock.sources = arrays["clock"], arrays["sources"]
    partition.open.names = Vocabulary(unflatten("names", Texts, arrays))
    if header["fit"] and model is None:
        raise StreamclustError(
            f"{place} was made with a model, and there is none now: give --model, "
            "or start afresh under a new --name"
        )
    same_fit = model is not None and model.digest == header["fit"]
    if model and same_fit:
        partition.install(model)
        assert partition.scoring
        for name, array in unnest("tally", arrays).items():
            setattr(partition.scoring.stats, name, array)
    partition.open.restore(unnest("open", arrays))
    partition.window.add(unflatten("window", Closed, arrays))
    if header["waiting"]:
        partition.waiting = [unflatten("waiting", Traces, arrays)]
    return partition.install(model) if model else []


def dump_summary(summary: Summary) -> bytes:
    header = {"progress": summary.progress._asdict(), "fit": summary.fit}
    arrays = {"keys": summary.keys, "sums": summary.sums, "sizes": summary.sizes}
    return pack("summary", header, arrays | flatten("draw", summary.draw))


def load_summary(data: bytes, place: str) -> Summary:
    header, arrays = unpack("summary", data, place)
    progress, draw = Progress(**header["progress"]), unflatten("draw", Draw, arrays)
    return Summary(progress, draw, arrays["keys"], header["fit"], arrays["sums"], arrays["sizes"])


def _binding(settings: Settings) -> dict[str, Any]:
    values = settings.model_dump(mode="json", include=set(BINDING))
    if secret := settings.secret("key_secret"):  # enough of a digest to tell that it has changed
        values["key_secret_file"] = "#" + hashlib.sha256(secret.encode()).hexdigest()[:4]
    return {"key_secret_file": None} | values | {"end_item": sorted(set(settings.end_item))}
