"""Settings that outlive a run, because what is stored only makes sense under them."""

from enum import IntEnum
from typing import Any

from pydantic import BaseModel


class Carrier(IntEnum):
    """What keeps a setting. Mark the setting with one where it is declared."""

    MODEL = 1  # it says what an item or a step is, so models keep it, and stored state too
    STATE = 2  # it keyed, named or cut what a service has stored


def carried_by(carrier: Carrier, group: type[BaseModel]) -> list[str]:
    def mark(extra: Any) -> int:
        return int((extra or {}).get("carrier", len(Carrier) + 1))

    fields = group.model_fields.items()
    return [name for name, field in fields if mark(field.json_schema_extra) <= carrier]
