"""TLS and SASL against Apache Kafka."""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest
from typer.testing import CliRunner

from harness.broker import NoKafkaError
from harness.processes import error_of, wait_for
from icsl_stream.cli import app
from icsl_stream.errors import IcslError
from icsl_stream.kafka.cluster import Cluster
from icsl_stream.settings import load_settings
from tests.support.certificates import KEY_PASSWORD, make_certificates
from tests.support.secure_broker import PASSWORD, USERS, secure_kafka

TLS = {"security_protocol": "SSL", "ssl_ca_file": "ca.pem"}
CLIENT = {
    "ssl_cert_file": "client.pem",
    "ssl_key_file": "client.key",
    "ssl_key_password": KEY_PASSWORD,
}
STRANGER = {"ssl_cert_file": "stranger.pem", "ssl_key_file": "stranger.key"}


def sasl(mechanism, password=PASSWORD):
    return {
        "security_protocol": "SASL_PLAINTEXT",
        "sasl_mechanism": mechanism,
        "sasl_username": USERS[mechanism],
        "sasl_password": password,
    }


def sasl_tls(*login):
    return TLS | sasl(*login) | {"security_protocol": "SASL_SSL"}


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return make_certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def variables(tmp_path_factory, certificates):
    """Turns a listener's name and some settings into ICSL_* variables."""

    def of(listener, settings):
        values = {"brokers": addresses[listener], "prefix": uuid4().hex, "web_port": 0} | settings
        return {
            f"ICSL_{name.upper()}": str(certificates / value if name.endswith("_file") else value)
            for name, value in values.items()
        }

    try:
        with secure_kafka(tmp_path_factory.mktemp("secure-kafka"), certificates) as addresses:
            yield of
    except NoKafkaError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


@pytest.mark.parametrize(
    ("listener", "settings"),
    [
        pytest.param("TLS", {"security_protocol": "SSL"}, id="TLS with the system's authorities"),
        pytest.param("MISNAMED", TLS | {"ssl_check_hostname": "false"}, id="TLS to any name"),
        pytest.param("MUTUAL", TLS | CLIENT, id="mutual TLS"),
        pytest.param("SASLTLS", sasl_tls("PLAIN"), id="PLAIN over TLS"),
        pytest.param("SASLTLS", sasl_tls("SCRAM-SHA-512"), id="SCRAM-SHA-512 over TLS"),
        pytest.param("SASL", sasl("SCRAM-SHA-256"), id="SCRAM-SHA-256 without TLS"),
    ],
)
def test_the_worker_and_the_commands_connect(
    variables, certificates, processes, tmp_path, listener, settings
):
    env = variables(listener, settings)
    if "ssl_ca_file" not in settings:
        env["SSL_CERT_FILE"] = str(certificates / "ca.pem")  # OpenSSL's name for the system's

    def icsl(*arguments):  # in this process, which saves the imports
        done = CliRunner().invoke(app, [*map(str, arguments)], env=env, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.stdout

    def labels_seen():
        assert worker.poll() is None, worker.log
        return json.loads(icsl("status", "--json"))["streams"].get("default", {}).get("labels_seen")

    icsl("topics", "create", "--partitions", 1)
    worker = processes.start("worker", "--data-dir", tmp_path / "disk", env=env)
    icsl("topics", "check")
    (tmp_path / "rows.csv").write_text("x,label\n" + "1,a\n" * 5)
    icsl("replay", tmp_path / "rows.csv")
    worker.await_log("Worker ready")
    wait_for(lambda: labels_seen() == 5)
    lines = icsl("tail", "predictions", "--from-beginning", "--limit", 5).splitlines()
    assert [json.loads(line)["label"] for line in lines] == [None, "a", "a", "a", "a"]
    assert PASSWORD not in worker.log
    assert KEY_PASSWORD not in worker.log


WRONG = "wrong-secret"
REFUSALS = [
    ("SASL", sasl("PLAIN", WRONG), "refused sasl_username or sasl_password for PLAIN"),
    ("SASLTLS", sasl_tls("SCRAM-SHA-512", WRONG), "refused sasl_username or sasl_password"),
    ("SASL", sasl("SCRAM-SHA-512"), "does not offer SCRAM-SHA-512: .* PLAIN,SCRAM-SHA-256"),
    ("SASL", {}, "or require SASL"),
    ("SASLTLS", TLS, "or require SASL"),
    ("TLS", sasl_tls("PLAIN"), "does not use SASL"),
    ("TLS", {}, "expects TLS"),
    ("SASLTLS", sasl("PLAIN"), "expects TLS"),
    ("SASL", sasl_tls("PLAIN"), "does not use TLS"),
    ("TLS", {"security_protocol": "SSL"}, "certificate that fails against the system's"),
    ("TLS", TLS | {"ssl_ca_file": "other-ca.pem"}, "certificate that fails against .*other-ca"),
    ("MISNAMED", TLS, "certificate is not valid for '127.0.0.1'"),
    ("MUTUAL", TLS, "requires a client certificate"),
    ("MUTUAL", TLS | STRANGER, "refused the client certificate .*stranger.pem"),
    ("TLS", TLS | {"ssl_ca_file": "gone.pem"}, "cannot read .*gone.pem"),
]


def test_each_refusal_names_its_cause(variables):
    def refusal(case):
        values = {name[5:].lower(): value for name, value in variables(*case[:2]).items()}
        with pytest.raises(IcslError) as raised:
            Cluster(load_settings(**values))
        return str(raised.value)

    with ThreadPoolExecutor(len(REFUSALS)) as pool:  # each waits for the connection's timeout
        lines = pool.map(refusal, REFUSALS)
    for line, (*_, cause) in zip(lines, REFUSALS, strict=True):
        assert re.search(cause, line)
        assert PASSWORD not in line
        assert WRONG not in line


def test_a_refused_worker_prints_one_line_and_no_secret(variables):
    line = error_of("worker", env=variables("SASLTLS", sasl_tls("PLAIN", WRONG) | CLIENT))
    assert "refused sasl_username or sasl_password" in line
    assert WRONG not in line
    assert KEY_PASSWORD not in line
