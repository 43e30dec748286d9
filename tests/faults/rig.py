"""The system under test: the broker, the model worker, the topics and the workers."""

import logging
import time
from collections import defaultdict
from contextlib import ExitStack, closing, contextmanager
from threading import Lock

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from harness.deployment import Deployment
from harness.processes import wait_for
from icsl_stream.errors import IcslError
from icsl_stream.kafka.cluster import Cluster
from icsl_stream.settings import Settings
from tests.faults.fleet import Fleet
from tests.faults.servers import Broker, ModelWorker
from tests.faults.traffic import TABPFN_STREAMS

PARTITIONS = 6

# The harness's own clients would complain at length about each outage.
QUIET = logging.getLogger("tests.faults.clients")
QUIET.disabled = True


class Rig(ExitStack):
    """All that a fault can act on. As a context manager, it ends every process that it started."""

    def __init__(self, folder, report, traffic):
        super().__init__()
        self.folder = folder
        self.report = report
        self.traffic = traffic
        self.broker = self.enter_context(closing(Broker(folder)))
        self.model_worker = self.enter_context(closing(ModelWorker(folder)))
        self.client = {"bootstrap.servers": self.broker.address, "logger": QUIET}
        self.group_lock = Lock()  # held by a fault until the workers have acted on the offsets
        self._setting_locks = defaultdict(Lock)

    def start(self, workers):
        self.broker.start()
        self.model_worker.start()
        self.broker.hurry_cleaner()
        self.deployment = self.deploy()
        self.fleet = self.start_fleet(self.deployment, workers, "disturbed")

    def deploy(self):
        deployment = Deployment(self.broker.address, None, self.folder)
        deployment.admin = AdminClient(self.client)
        return deployment.create(PARTITIONS)

    def start_fleet(self, deployment, size, name):
        folder = self.folder / name
        folder.mkdir()
        config = folder / "icsl.toml"
        config.write_text(
            f'model_url = "http://{self.model_worker.address}"\nmodel_timeout = "2s"\n'
            + "".join(f'[streams.{stream}]\nmodel = "tabpfn"\n' for stream in TABPFN_STREAMS)
        )
        deployment.env["ICSL_CONFIG"] = str(config)
        return self.enter_context(closing(Fleet(size, deployment.env, folder, self.report)))

    def cluster(self):
        return Cluster(Settings(brokers=self.broker.address, prefix=self.deployment.prefix))

    @contextmanager
    def configured(self, topic, settings):
        """Change a topic's settings for a while."""
        with self._setting_locks[topic, *settings]:
            usual = {key: self.ask(self.deployment.setting, topic, key) for key in settings}
            self._configure(topic, settings)
            yield
            self._configure(topic, usual)

    def _configure(self, topic, settings):
        for key, value in settings.items():
            self.ask(self.deployment.configure, topic, key, value)
        self.report.say(f"  {topic} has {settings}")

    def ask(self, request, *arguments):
        """Make a request, with retries: a restarted broker listens before it answers."""

        def attempt():
            try:
                return [request(*arguments)]
            except (KafkaException, IcslError):
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.3)
                return None

        with self.broker.lock:
            deadline = time.monotonic() + 90
            return wait_for(attempt, timeout_s=300)[0]
