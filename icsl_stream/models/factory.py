"""Makes the model that a stream's settings name."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from icsl_stream.models.builtin.gate import SUFFIX, load_gate
from icsl_stream.models.builtin.model import BuiltinModel
from icsl_stream.models.majority import MajorityModel
from icsl_stream.models.protocol import Model
from icsl_stream.models.tabpfn.model import Backend, TabPFNModel
from icsl_stream.settings import Settings, StreamSettings

ModelFactory = Callable[[str, StreamSettings], Model]


def model_factory(
    make_backend: Callable[[], Backend], checkpoint: Path | None = None
) -> ModelFactory:
    """The backend is made when a stream first needs it, and then shared. A `checkpoint` that is
    not a gate's is the backend's business."""
    backend = cache(make_backend)
    gate = load_gate(checkpoint) if checkpoint and checkpoint.suffix == SUFFIX else None

    def make(stream: str, settings: StreamSettings) -> Model:
        if settings.model == "builtin":
            return BuiltinModel(gate)
        if settings.model == "majority":
            return MajorityModel()
        return TabPFNModel(backend(), stream, corrects_rates=settings.memory != "paper")

    return make


def local_models(settings: Settings) -> ModelFactory:
    """Models that run in this process."""
    return model_factory(lambda: _local_backend(settings), settings.checkpoint)


def _local_backend(settings: Settings) -> Backend:
    from icsl_stream.models.tabpfn.runner import TabPFNRunner  # torch takes seconds to import

    return TabPFNRunner(settings)
