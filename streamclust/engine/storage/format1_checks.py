"""Format 1 has no checksum, and kernels check no bounds: so a model's arrays must fit together."""

from typing import Any

import numpy as np

from streamclust.columns.stored import Stored

# Each array's type, and a letter for each dimension: p patterns, k clusters, and so on.
_SHAPES = {
    "ids": "i4 k",
    "baseline": "f4 p",
    "shown": "b1 p",
    "items.data": "u1 b",
    "items.starts": "i8 n",
    "fit.parents": "i4 p",
    "fit.items": "i4 p",
    "fit.alphabet": "i8 ",
}
_FORECAST = {"forecast.weights": "f4 wk", "forecast.odds": "f8 lk", "forecast.trust": "f8 l"}
_GRAMS = {"fit.blocks": "i4 p"}
_SUBSEQUENCES = {"fit.itemsets": "b1 "}
_RECORDS = _GRAMS | {"fit.seeds": "f8 kc", "fit.names": "u1 b", "fit.name_starts": "i8 n"}
_RECORDS |= {"fit.lows": "f8 c", "fit.spans": "f8 c", "fit.weights": "f8 c"}
_BY_ALGORITHM = {
    "bottleneck": _GRAMS | {"fit.rarities": "f8 p", "fit.sums": "f4 kp"},
    "scwsps": _SUBSEQUENCES | {"fit.rarities": "f8 p", "fit.medoids": "f8 kp"},
    "kspam": _SUBSEQUENCES | {"fit.counts": "f8 kp", "fit.sizes": "f8 k"},
    "popc": _SUBSEQUENCES | {"fit.homes": "i8 p"},
    "psclu": _GRAMS | {"fit.centre_items": "i4 c", "fit.centre_starts": "i8 s"},
}
_LENGTH_BANDS, _PAIR_LINES = 13, 8192


def check_model(algorithm: str, arrays: Stored) -> None:
    """Raises a ValueError or a KeyError if they do not."""
    wanted = _SHAPES | _BY_ALGORITHM.get(algorithm, _RECORDS)
    fit, items, k = arrays["fit"], arrays["items"], len(arrays["ids"])
    alphabet = int(fit["alphabet"])
    sizes = {"n": alphabet + 1, "s": k + 1, "l": _LENGTH_BANDS, "w": 2 * alphabet + _PAIR_LINES + k}
    for path, layout in (wanted | _FORECAST if "forecast" in arrays else wanted).items():
        group, _, name = path.rpartition(".")
        array, (kind, letters) = (arrays[group] if group else arrays)[name], layout.split(" ")
        shape = zip(letters, array.shape, strict=True)
        if array.dtype != kind or any(sizes.setdefault(at, size) != size for at, size in shape):
            raise ValueError(f"{path} does not fit the other arrays")
    bounds = [(fit["items"], 0, alphabet), (fit["parents"], -1, np.arange(sizes["p"]))]
    optional = {"blocks": 4, "homes": k, "centre_items": alphabet}
    bounds += [(fit[name], 0, stop) for name, stop in optional.items() if name in fit]
    texts = [(items["data"], items["starts"])]
    texts += [(fit["centre_items"], fit["centre_starts"])] if "centre_items" in fit else []
    texts += [(fit["names"], fit["name_starts"])] if "names" in fit else []
    in_bounds = all(((low <= each) & (each < stop)).all() for each, low, stop in bounds)
    if not (in_bounds and all(_is_ragged(*each) for each in texts)):
        raise ValueError("an index is out of range")


def _is_ragged(values: Any, starts: Any) -> bool:
    return bool(starts[0] == 0 and starts[-1] == len(values) and (np.diff(starts) >= 0).all())
