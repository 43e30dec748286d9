"""The broker and the model worker, as processes that can go down and come back."""

import socket
import sys
from contextlib import contextmanager
from threading import Lock

from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource

from harness.processes import ROOT, Process, free_port, wait_for


class Server:
    """A process that a fault can take down and bring back."""

    def __init__(self, name, command, folder):
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.lock = Lock()  # held by whoever takes it down, or needs it to stay up
        self.process = None
        self._name = name
        self._folder = folder
        self._command = [*command, "--port", str(self.port)]
        self._starts = 0
        self._closed = False

    def start(self):
        assert not self._closed
        self._starts += 1
        log_path = self._folder / f"{self._name}-{self._starts}.log"
        self.process = Process(self._command, {"PYTHONPATH": str(ROOT)}, log_path)
        wait_for(self._is_listening, timeout_s=280)

    @contextmanager
    def down(self, signal):
        with self.lock:
            self.process.send_signal(signal)
            self.process.wait(90)
            yield
            self.start()

    def close(self):
        self._closed = True
        if self.process:
            self.process.kill()
            self.process.wait()

    def _is_listening(self):
        assert self.process.poll() is None, self.process.log
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class ModelWorker(Server):
    """A model worker with a mock network."""

    def __init__(self, folder):
        super().__init__("model-worker", [sys.executable, "-m", "tests.faults.mock_model"], folder)


class Broker(Server):
    """Apache Kafka."""

    def __init__(self, folder):
        self._data = folder / "kafka"
        properties = folder / "kafka.properties"
        properties.write_text("auto.create.topics.enable=true\n")  # Kafka's own default
        command = [ROOT / "ops/local-kafka", "--data-dir", self._data, "--properties", properties]
        super().__init__("kafka", command, folder)

    def hurry_cleaner(self):
        """By default it looks for work every 15 s."""
        entry = ConfigEntry(
            "log.cleaner.backoff.ms", "300", incremental_operation=AlterConfigOpType.SET
        )
        admin = AdminClient({"bootstrap.servers": self.address})
        (node,) = admin.list_topics(timeout=60).brokers
        resource = ConfigResource("broker", str(node), incremental_configs=[entry])
        admin.incremental_alter_configs([resource])[resource].result()

    def cleaned_offsets(self, topic):
        """How far the cleaner has come, summed over the partitions. No request tells this."""
        lines = (self._data / "log/cleaner-offset-checkpoint").read_text().splitlines()
        return sum(int(line.split()[2]) for line in lines if line.startswith(f"{topic} "))
