"""The form in which a part saves itself."""

from typing import Any

# Nested dicts whose leaves are arrays or JSON values. Its keys are part of the stored format, so
# they are spelt out, and do not follow the names in the code. None has a full stop in it.
Stored = dict[str, Any]
