"""Makes the model that a stream's settings name."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from icsl_stream.models.builtin.gate import load_gate
from icsl_stream.models.builtin.model import BuiltinModel
from icsl_stream.models.majority import MajorityModel
from icsl_stream.models.networks.backend import Backend
from icsl_stream.models.networks.blend import BlendModel
from icsl_stream.models.networks.model import NetworkModel
from icsl_stream.models.networks.registry import load_runner
from icsl_stream.models.protocol import Model
from icsl_stream.settings import Settings, StreamSettings

ModelFactory = Callable[[str, StreamSettings], Model]


def model_factory(
    backend_of: Callable[[StreamSettings], Backend], gate_file: Path | None = None
) -> ModelFactory:
    gate = load_gate(gate_file) if gate_file else None

    def make(stream: str, settings: StreamSettings) -> Model:
        if settings.model == "builtin":
            return BuiltinModel(gate)
        if settings.model == "majority":
            return MajorityModel()
        corrects = settings.memory != "paper"
        network = NetworkModel(
            settings.network, backend_of(settings), stream, corrects_rates=corrects
        )
        if settings.model == "blend":
            return BlendModel(BuiltinModel(gate), network, settings.refresh)
        return network

    return make


def local_models(settings: Settings) -> ModelFactory:
    """Models that run in this process. A network is loaded when a stream first needs it."""
    runner = cache(lambda name: load_runner(name, settings))
    return model_factory(lambda own: runner(own.network), settings.gate_file)
