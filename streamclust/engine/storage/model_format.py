"""Models as bytes."""

from streamclust.algorithms.registry import ALGORITHMS, algorithm_named
from streamclust.columns.texts import Texts, Vocabulary
from streamclust.engine.storage.archive import flatten, nest, pack, unflatten, unnest, unpack
from streamclust.errors import StreamclustError
from streamclust.model.cohorts import Cohort
from streamclust.model.descriptions import Description
from streamclust.model.forecast import Forecast
from streamclust.model.identity import Change
from streamclust.model.model import Model

_PLAIN = (
    "number",
    "recluster",
    "algorithm",
    "k",
    "next_id",
    "outlier_below",
    "outlier_share",
    "drift",
    "sample_size",
    "population",
)


def dump_model(model: Model) -> bytes:
    header = {
        name: getattr(model, name) for name in (*_PLAIN, "descriptions", "lineage", "cohorts")
    }
    header["fit"] = model.digest
    arrays = flatten("items", model.items.texts) | nest("fit", model.clusterer.to_arrays())
    arrays |= flatten("forecast", model.forecast)
    return pack(
        "model",
        header,
        arrays | {"ids": model.ids, "baseline": model.baseline, "shown": model.shown},
    )


def load_model(data: bytes, place: str) -> Model:
    header, arrays = unpack("model", data, place)
    if header["algorithm"] not in ALGORITHMS:
        raise StreamclustError(
            f"{place} needs the {header['algorithm']} algorithm: upgrade streamclust"
        )
    return Model(
        **{name: header[name] for name in _PLAIN},
        digest=header["fit"],
        items=Vocabulary(unflatten("items", Texts, arrays)),
        clusterer=algorithm_named(header["algorithm"]).from_arrays(unnest("fit", arrays)),
        ids=arrays["ids"],
        baseline=arrays["baseline"],
        shown=arrays["shown"],
        descriptions=tuple(map(Description.from_json, header["descriptions"])),
        forecast=unflatten("forecast", Forecast, arrays) if unnest("forecast", arrays) else None,
        cohorts=tuple(Cohort(**f | {"items": tuple(f["items"])}) for f in header["cohorts"]),
        lineage=tuple(Change(**fields) for fields in header["lineage"]),
    )
