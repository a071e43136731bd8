"""Every setting, once. Flags win over STREAMCLUST_* variables, which win over the TOML file."""

from streamclust.settings.loading import Settings, flag_for, load_settings

__all__ = ["Settings", "flag_for", "load_settings"]
