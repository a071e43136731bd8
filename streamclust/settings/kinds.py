"""The kinds of value that settings take."""

import re
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from streamclust.settings.carried import Carrier
from streamclust.settings.conditions import Condition

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_CENTURY = 3.2e9


def seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    found = re.fullmatch(r"(-?\d+(?:\.\d+)?) *(ms|s|min|m|h|d|w)?", value.strip())
    if not found:
        raise ValueError("expected a duration such as 90s, 30m, 12h or 7d")
    return float(found[1]) * _UNITS[found[2] or "s"]


def topic_names(topics: str | None) -> list[str]:
    return topics.split(",") if topics else []


def _joined(value: Any) -> Any:
    """In one order, so that the order given changes nothing."""
    names = [value] if isinstance(value, str) else value
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        return value
    return ",".join(sorted({name.strip() for name in ",".join(names).split(",")}))


_TOPIC = "[A-Za-z0-9._-]{1,200}"
Duration = Annotated[float, BeforeValidator(seconds), Field(gt=0, le=_CENTURY)]
DurationOrZero = Annotated[float, BeforeValidator(seconds), Field(ge=0, le=_CENTURY)]
Count = Annotated[int, Field(ge=1, le=1_000_000_000)]
Name = Annotated[str, Field(min_length=1)]
TopicName = Annotated[str, Field(pattern=f"^{_TOPIC}$")]
TopicNames = Annotated[str, Field(pattern=f"^{_TOPIC}(,{_TOPIC})*$"), BeforeValidator(_joined)]
Names = Annotated[list[Name], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


def setting(
    default: Any,
    description: str,
    carrier: Carrier | None = None,
    only: Iterable[Condition] = (),
    **limits: Any,
) -> Any:
    """Declare a setting. Whoever gives it where a condition in `only` fails is told so."""
    mark: Any = carrier and {"carrier": carrier}
    field = Field(default, description=description, json_schema_extra=mark, **limits)
    field.metadata.extend(only)
    return field
