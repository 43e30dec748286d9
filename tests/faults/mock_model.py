"""The real model worker with a network that loads at once and costs nothing."""

import asyncio
import sys

from icsl_stream.model_worker.server import serve_model
from icsl_stream.models.networks.runner import Runner
from icsl_stream.settings import Settings
from tests.support.networks import Shares

if __name__ == "__main__":
    asyncio.run(serve_model(Settings(model_port=sys.argv[-1]), Runner("tabpfn", Shares())))
