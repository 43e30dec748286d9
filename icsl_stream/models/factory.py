"""Makes the model that a stream's settings name."""

from collections.abc import Callable
from functools import cache

from icsl_stream.models.builtin.model import BuiltinModel
from icsl_stream.models.protocol import Model
from icsl_stream.models.tabpfn.model import Backend, TabPFNModel
from icsl_stream.settings import Settings, StreamSettings

ModelFactory = Callable[[str, StreamSettings], Model]


def model_factory(make_backend: Callable[[], Backend]) -> ModelFactory:
    """The backend is made when a stream first needs it, and then shared."""
    backend = cache(make_backend)

    def make(stream: str, settings: StreamSettings) -> Model:
        if settings.model == "builtin":
            return BuiltinModel()
        return TabPFNModel(backend(), stream, corrects_rates=settings.memory != "paper")

    return make


def local_backend(settings: Settings) -> Backend:
    from icsl_stream.models.tabpfn.runner import TabPFNRunner  # torch takes seconds to import

    return TabPFNRunner(settings)
