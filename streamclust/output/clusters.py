"""A model's clusters as JSON, for the clusters topic and the API."""

import orjson

from streamclust.engine.model import Model


def clusters_json(model: Model | None) -> bytes:
    if model is None:
        return orjson.dumps({"model": None, "clusters": [], "lineage": []})
    return orjson.dumps(
        {
            "model": model.number,
            "recluster": model.recluster,
            "algorithm": model.algorithm,
            "sample": model.sample_size,
            "clusters": model.descriptions,
            "lineage": model.lineage,
            "cohorts": model.cohorts,
            "drift": round(model.drift, 3),
        }
    )
