"""All that a fault can strike."""

import logging
from collections import defaultdict
from contextlib import ExitStack, closing, contextmanager
from threading import Lock

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from tests.faults.fleet import Fleet
from tests.faults.servers import Broker, ModelWorker
from tests.faults.traffic import TABPFN_STREAMS
from tests.support.deployment import Deployment
from tests.support.processes import wait_for

PARTITIONS = 6

# The harness's own clients would complain at length about each outage.
QUIET = logging.getLogger("tests.faults.clients")
QUIET.disabled = True


class Rig(ExitStack):
    """Leaving it ends every process that it started."""

    def __init__(self, folder, report):
        super().__init__()
        self.folder, self.report = folder, report
        self.broker = self.enter_context(closing(Broker(folder)))
        self.model_worker = self.enter_context(closing(ModelWorker(folder)))
        self.client = {"bootstrap.servers": self.broker.address, "logger": QUIET}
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
        env = deployment.env | {"ICSL_CONFIG": str(config)}
        return self.enter_context(closing(Fleet(size, env, folder, self.report)))

    @contextmanager
    def configured(self, topic, settings):
        """Change a topic's settings for a while."""
        with self._setting_locks[topic, *settings]:
            usual = {key: self._ask(self.deployment.setting, topic, key) for key in settings}
            self._configure(topic, settings)
            yield
            self._configure(topic, usual)

    def _configure(self, topic, settings):
        for key, value in settings.items():
            self._ask(self.deployment.configure, topic, key, value)
        self.report.say(f"  {topic} has {settings}")

    def _ask(self, request, *arguments):
        """A broker that has just come back listens before it answers."""

        def attempt():
            try:
                return [request(*arguments)]
            except KafkaException:
                return None

        with self.broker.lock:
            return wait_for(attempt)[0]
