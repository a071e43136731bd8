"""A model's clusters as JSON, for the clusters topic, the API and the pages."""

from dataclasses import asdict
from typing import Any

import orjson

from streamclust.model.model import Model


def clusters_of(model: Model | None) -> dict[str, Any]:
    if model is None:
        return {"model": None, "clusters": [], "lineage": []}
    return {
        "model": model.number,
        "recluster": model.recluster,
        "algorithm": model.algorithm,
        "sample": model.fit.sample_size,
        "clusters": [
            asdict(each) | {"share": None} if each.withheld or each.uncounted else each
            for each in model.descriptions
        ],
        "lineage": model.lineage,
        "edits": model.catalogue.edits,
        "cohorts": model.cohorts,
        "drift": round(model.drift, 3),
    }


def clusters_json(model: Model | None) -> bytes:
    return orjson.dumps(clusters_of(model))
