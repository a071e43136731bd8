"""The record and matrix algorithms."""

from pydantic import BaseModel

from streamclust.settings.kinds import (
    Names,
    setting,
)


class TableSettings(BaseModel):
    """Tables"""

    ignore: Names = setting([], "leave this column out")
