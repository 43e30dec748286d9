"""The settings, as pydantic models that validate themselves, and the code that loads them."""

from icsl_stream.settings.deployment import Settings
from icsl_stream.settings.loading import checked_settings, load_settings
from icsl_stream.settings.stream import StreamSettings

__all__ = ["Settings", "StreamSettings", "checked_settings", "load_settings"]
