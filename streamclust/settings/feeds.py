"""Where the schemas of messages come from."""

import re
import warnings
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from streamclust.errors import StreamclustError
from streamclust.settings.conditions import Condition, only
from streamclust.settings.group import SettingsGroup
from streamclust.settings.kinds import Name, setting

# Pydantic's models have a deprecated method of that name.
warnings.filterwarnings("ignore", 'Field name "schema" in', UserWarning)


def _urls(text: str) -> str:
    if not all(re.fullmatch(r"\s*https?://[^\s/?#]+[^\s?#]*\s*", url) for url in text.split(",")):
        raise ValueError("expected a URL such as https://registry.example.com:8081")
    return text


READING_MESSAGES = Condition(lambda _, use: not use.reads_files, "to files")
Urls = Annotated[str, AfterValidator(_urls)]


@only(READING_MESSAGES)
class SchemaSettings(SettingsGroup):
    """Schemas of messages"""

    schema_registry: Urls | None = setting(
        None, "read Avro, Protobuf and JSON Schema through the registry at this URL"
    )
    schema_registry_user: Name | None = setting(
        None, "log in there as this user, with STREAMCLUST_SCHEMA_REGISTRY_PASSWORD"
    )
    schema_registry_password_file: Path | None = setting(None, "or with the password in this file")
    schema_registry_ca: Path | None = setting(None, "trust the authority in this PEM file there")
    schema_registry_cert: Path | None = setting(
        None, "a client certificate for it, with its private key, as PEM"
    )
    schema: Path | None = setting(  # type: ignore[assignment]
        None, "or read every message with this .avsc, .proto or .desc file"
    )
    schema_message: Name | None = setting(
        None, "the Protobuf message in that file (default: the first)"
    )

    def check_schemas(self) -> None:
        if self.schema and self.schema_registry:
            raise StreamclustError("give --schema or --schema-registry, not both")
        for name in SchemaSettings.model_fields:
            needed = "schema_registry" if name.startswith("schema_registry") else "schema"
            if getattr(self, name) and not getattr(self, needed):
                raise StreamclustError(f"--{name} needs --{needed}".replace("_", "-"))
