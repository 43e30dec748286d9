"""Apache Kafka for the tests: in a container where Docker runs, else from Maven."""

import shutil
import socket
import subprocess
from contextlib import contextmanager

from harness.processes import ROOT, Process, wait_for

IMAGE = "apache/kafka:4.1.1"


class NoKafkaError(Exception):
    """This machine has no way to run Apache Kafka."""

    pass


def apache_kafka(folder, port):
    """A context manager that runs a broker, and gives its address.

    Entered again with the same folder and port, the broker comes back with its data.
    """
    if (
        shutil.which("docker")
        and not subprocess.run(["docker", "info"], capture_output=True).returncode
    ):
        return _in_container(folder, port)
    if shutil.which("java") and shutil.which("mvn"):
        return _from_maven(folder, port)
    raise NoKafkaError("Kafka tests need a running Docker engine, or Java 17 and Maven")


def local_kafka(folder, port, *options):
    """Like `apache_kafka`, but always through `ops/local-kafka`, which takes the `options`."""
    if shutil.which("java") and shutil.which("mvn"):
        return _from_maven(folder, port, *options)
    raise NoKafkaError("these Kafka tests need Java 17 and Maven")


def single_node_environment(port):
    return {
        "KAFKA_NODE_ID": "1",
        "KAFKA_PROCESS_ROLES": "broker,controller",
        "KAFKA_CONTROLLER_QUORUM_VOTERS": "1@localhost:9093",
        "KAFKA_CONTROLLER_LISTENER_NAMES": "CONTROLLER",
        "KAFKA_INTER_BROKER_LISTENER_NAME": "OWN",
        "KAFKA_LISTENERS": "HOST://:9092,CONTROLLER://:9093,OWN://:9094",
        "KAFKA_ADVERTISED_LISTENERS": f"HOST://127.0.0.1:{port},OWN://localhost:9094",
        "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP": "HOST:PLAINTEXT,CONTROLLER:PLAINTEXT,OWN:PLAINTEXT",
        "KAFKA_LOG_DIRS": "/var/lib/kafka/data",
        "KAFKA_AUTO_CREATE_TOPICS_ENABLE": "false",
        "KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS": "0",
        "KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR": "1",
        "KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR": "1",
        "KAFKA_TRANSACTION_STATE_LOG_MIN_ISR": "1",
    }


@contextmanager
def _in_container(folder, port):
    from testcontainers.core.container import DockerContainer

    data = folder / "data"
    data.mkdir(exist_ok=True)
    data.chmod(0o777)  # for the image's own user
    container = DockerContainer(IMAGE, env=single_node_environment(port))
    container.with_volume_mapping(str(data), "/var/lib/kafka/data", "rw")
    container.ports["9092/tcp"] = ("127.0.0.1", port)  # with_bind_ports cannot name an address
    with container:
        wait_for(lambda: b"Kafka Server started" in b"".join(container.get_logs()))
        yield f"127.0.0.1:{port}"


@contextmanager
def _from_maven(folder, port, *options):
    arguments = [ROOT / "ops/local-kafka", "--port", str(port), "--data-dir", folder / "data"]
    kafka = Process([*arguments, *options], {}, folder / "kafka.log")

    def is_listening():
        assert kafka.poll() is None, kafka.log
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_for(is_listening, timeout_s=280)
        yield f"127.0.0.1:{port}"
    finally:
        kafka.kill()
        kafka.wait()
