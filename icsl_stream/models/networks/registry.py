"""Loads a network by its name: ours, or one that another package has registered."""

from importlib.metadata import entry_points
from pkgutil import resolve_name

from icsl_stream.constants import NETWORKS
from icsl_stream.errors import IcslError
from icsl_stream.models.networks.runner import Runner
from icsl_stream.settings import Settings
from icsl_stream.settings.stream import ENTRY_POINTS

# The networks that implement `Appending`. A worker must know them without loading any.
APPENDING = {"sequence"}


def load_runner(name: str, settings: Settings) -> Runner:
    settings = settings.model_copy(update={"checkpoint": settings.network_file(name)})
    try:
        make = (
            resolve_name(NETWORKS[name])
            if name in NETWORKS
            else entry_points(group=ENTRY_POINTS)[name].load()
        )
        budget_bytes = settings.model_cache_mb and settings.model_cache_mb << 20
        return Runner(name, make(settings), budget_bytes)
    except IcslError:
        raise
    except Exception as error:
        raise IcslError(f"cannot load the model {name}: {type(error).__name__}: {error}") from error
