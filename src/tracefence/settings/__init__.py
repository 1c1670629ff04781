"""Every setting, defined once. An argument beats the environment, which beats tracefence.toml."""

from tracefence.settings.loading import find_settings_file, load_settings, state_folder
from tracefence.settings.model import Settings

__all__ = ["Settings", "find_settings_file", "load_settings", "state_folder"]
