"""What every group of settings is."""

from pydantic import BaseModel, ConfigDict


class SettingsGroup(BaseModel):
    """Settings that belong together. Most are only ever validated as a part of `Settings`."""

    model_config = ConfigDict(defer_build=True)  # a validator for each would slow every start
