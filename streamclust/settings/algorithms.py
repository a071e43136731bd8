"""Which algorithm, and its parameters."""

from typing import Literal

from pydantic import BaseModel

from streamclust.settings.kinds import (
    setting,
)

AlgorithmName = Literal["bottleneck"]


class AlgorithmSettings(BaseModel):
    """Algorithm"""

    algorithm: AlgorithmName | None = setting(None, "(default: the model's, or else bottleneck)")
    k: int | None = setting(None, "the number of clusters (default: chosen)", ge=1, le=256)
    seed: int = setting(0, "the seed of every random choice", ge=0)
