"""Loads the settings. Flags win over `ICSL_*` variables, which win over the TOML file."""

import os
import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_settings import EnvSettingsSource, SettingsError

from icsl_stream.errors import IcslError
from icsl_stream.settings.deployment import Settings
from icsl_stream.settings.stream import StreamSettings
from icsl_stream.settings.topics import TABLES


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """Combine the file, the variables and the flags. A flag that is None was not given."""
    config = config or (Path(name) if (name := os.environ.get("ICSL_CONFIG")) else None)
    values = read_file(config) if config else {}
    values = overlaid(values, _read_environment(Settings, "ICSL_"))
    tables = {name: _read_environment(table, f"ICSL_{name}_") for name, table in TABLES.items()}
    values = overlaid(values, {name: overrides for name, overrides in tables.items() if overrides})
    return checked_settings(values | {name: v for name, v in flags.items() if v is not None})


def read_file(config: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(config.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise IcslError(f"cannot read the settings file {config}: {error}") from None


def overlaid(values: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """The values with the changes applied. A table such as `[events]` changes key by key."""
    in_both = (
        n for n in TABLES if all(isinstance(each.get(n), dict) for each in (values, changes))
    )
    return values | changes | {name: values[name] | changes[name] for name in in_both}


def _read_environment(table: Any, prefix: str) -> dict[str, Any]:
    try:
        return EnvSettingsSource(table, env_prefix=prefix, env_ignore_empty=True)()
    except SettingsError as error:
        raise IcslError(f"bad setting: {error}") from None


def checked_settings(values: dict[str, Any]) -> Settings:
    """Validate raw values. The first bad one raises an `IcslError` that names it."""
    try:
        return Settings.model_validate(_with_inherited_overrides(values))
    except ValidationError as error:
        raise IcslError(_describe(error)) from None


def _with_inherited_overrides(values: dict[str, Any]) -> dict[str, Any]:
    """Completes each `[streams.NAME]` table with the top-level values that it does not set."""
    streams = values.get("streams", {})
    if not isinstance(streams, dict) or not all(isinstance(s, dict) for s in streams.values()):
        raise IcslError("bad setting streams: expected one [streams.NAME] table for each stream")
    shared = {name: values[name] for name in StreamSettings.model_fields if name in values}
    return values | {"streams": {name: shared | overrides for name, overrides in streams.items()}}


def _describe(error: ValidationError) -> str:
    # The value is left out: it could be a secret under a misspelt name.
    first = error.errors()[0]
    name = ".".join(map(str, first["loc"]))
    reason = "no such setting" if first["type"] == "extra_forbidden" else first["msg"]
    return f"bad setting {name}".strip() + f": {reason.removeprefix('Value error, ')}"
