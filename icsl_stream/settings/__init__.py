"""Settings, and how they are read."""

from icsl_stream.settings.deployment import Settings
from icsl_stream.settings.loading import checked_settings, load_settings
from icsl_stream.settings.stream import StreamSettings

__all__ = ["Settings", "StreamSettings", "checked_settings", "load_settings"]
