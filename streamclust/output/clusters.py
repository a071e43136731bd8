"""A model's clusters as JSON, for the clusters topic, the API and the pages."""

from typing import Any

import orjson

from streamclust.model.descriptions import Description
from streamclust.model.model import Model


def clusters_of(model: Model | None) -> dict[str, Any]:
    if model is None:
        return {"model": None, "clusters": [], "lineage": []}
    return {
        "model": model.number,
        "recluster": model.recluster,
        "algorithm": model.algorithm,
        "sample": model.fit.sample_size,
        "clusters": list(map(_card, model.descriptions)),
        "lineage": model.lineage,
        "edits": model.catalogue.edits,
        "cohorts": model.cohorts,
        "drift": round(model.drift, 3),
    }


def clusters_json(model: Model | None) -> bytes:
    return orjson.dumps(clusters_of(model))


def _card(description: Description) -> dict[str, Any]:
    is_unknown = description.withheld or description.uncounted
    return vars(description) | {"share": None if is_unknown else description.share}
