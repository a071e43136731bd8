"""The algorithms by name. Each is imported, and so compiled, only when asked for."""

import dataclasses
import pkgutil
from typing import Any

from streamclust.algorithms.protocol import Algorithm

DEFAULT = "bottleneck"
ALGORITHMS = {
    "bottleneck": "streamclust.algorithms.bottleneck.centres:Bottleneck",
    "scwsps": "streamclust.algorithms.scwsps:Scwsps",
    "kspam": "streamclust.algorithms.kspam:Kspam",
    "popc": "streamclust.algorithms.popc:Popc",
    "psclu": "streamclust.algorithms.psclu:Psclu",
    "ex-detective": "streamclust.tabular.detectives.on_sequences:ExDetective",
    "modex": "streamclust.tabular.detectives.on_sequences:ModEx",
    "seed-detective": "streamclust.tabular.detectives.on_sequences:SeedDetective",
}


def algorithm_named(name: str, settings: dict[str, Any] | None = None) -> Algorithm:
    """The algorithm, with its parameters taken from the settings of the same name that are set."""
    kind = pkgutil.resolve_name(ALGORITHMS[name])
    parameters = {field.name for field in dataclasses.fields(kind)}
    given = {k: v for k, v in (settings or {}).items() if k in parameters and v is not None}
    algorithm: Algorithm = kind(**given)
    return algorithm
