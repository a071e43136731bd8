"""Live clustering of event sequences, from Kafka or from files.

Names are imported on first use, so that the command line starts without numba or scikit-learn.
"""

import importlib
from typing import Any

_EXPORTS = {
    "engine.engine": ["Engine"],
    "columns.events": ["Events"],
    "estimators.mining": ["mine_patterns"],
    "estimators.sequences": ["Bottleneck", "KSPAM", "POPC", "PSClu", "SCWSPS"],
    "model.editing": ["merge", "pin", "rename", "reset", "split"],
    "notebook.clustering": ["cluster"],
    "settings": ["Settings"],
    "tabular.estimators": ["ExDetective", "ModEx", "PCluster", "SeedDetective"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "spark":
        return importlib.import_module(f"{__name__}.spark")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
