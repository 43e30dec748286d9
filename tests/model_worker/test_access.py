from http.client import HTTPConnection

import pytest
import urllib3

from harness.driver import prequential, threshold_task
from harness.model_workers import remote_driver, urls
from harness.processes import error_of, free_port
from icsl_stream.errors import IcslError
from icsl_stream.model_worker.access import client_tls, require_token_beyond_loopback, server_tls
from icsl_stream.model_worker.wire import CONTENT_TYPE, MAX_REQUEST_BYTES, PREDICT_PATH
from icsl_stream.settings import Settings, checked_settings
from tests.support.certificates import make_certificates

pytestmark = pytest.mark.usefixtures("registered")
TOKEN = "token-secret-7be0a1"


def test_only_a_client_with_the_token_that_trusts_the_certificate_is_answered(processes, tmp_path):
    port = free_port()
    folder = make_certificates(tmp_path)
    files = {"ICSL_MODEL_CERT_FILE": "broker.pem", "ICSL_MODEL_KEY_FILE": "broker.key"}
    env = {name: str(folder / file) for name, file in files.items()} | {"ICSL_MODEL_TOKEN": TOKEN}
    worker = processes.model_worker(port, "--model", "neighbours", env=env)
    url = urls(port, scheme="https")
    right = {"model_token": TOKEN, "model_ca_file": folder / "ca.pem"}

    def complaints(**settings):
        driver = remote_driver(url, **right | settings)
        driver.run(*prequential(*threshold_task(10)))
        return " ".join(alert.message for alert in driver.alerts)

    assert not complaints()
    assert "401: model_token is missing or wrong" in complaints(model_token=None)
    assert "401" in complaints(model_token=TOKEN + "x")
    assert "certificate verify failed" in complaints(model_ca_file=folder / "other-ca.pem")
    pool = urllib3.PoolManager(ca_certs=folder / "ca.pem")
    assert [pool.request("GET", url + path).status for path in ("/health", "/metrics")] == [
        200,
        401,
    ]
    assert TOKEN not in worker.log


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "0", "192.0.2.1"])
def test_beyond_loopback_a_token_is_required(host):
    with pytest.raises(IcslError, match="ICSL_MODEL_TOKEN"):
        require_token_beyond_loopback(Settings(model_host=host))
    require_token_beyond_loopback(Settings(model_host=host, model_token=TOKEN))


def test_the_command_refuses_before_it_loads_any_weights():
    assert "needs a token" in error_of("model-worker", "--host", "0.0.0.0")


def test_bad_settings_are_named_and_their_values_are_not(tmp_path):
    with pytest.raises(IcslError, match="model_token: expected 16 or more") as error:
        checked_settings({"model_token": "short secret"})
    assert "secret" not in str(error.value)
    with pytest.raises(IcslError, match="model_cert_file or model_key_file"):
        server_tls(Settings(model_cert_file=tmp_path / "missing.pem"))
    with pytest.raises(IcslError, match="it needs model_cert_file"):
        server_tls(Settings(model_key_file=tmp_path / "key.pem"))
    with pytest.raises(IcslError, match="model_ca_file"):
        client_tls(Settings(model_ca_file=tmp_path / "missing.pem"))


def test_bad_requests_are_refused_and_a_large_one_before_it_is_read(processes):
    port = free_port()
    processes.model_worker(port, "--model", "neighbours")

    def status(body, **headers):
        connection = HTTPConnection("127.0.0.1", port, timeout=30)
        connection.request("POST", PREDICT_PATH, body, {"Content-Type": CONTENT_TYPE} | headers)
        return connection.getresponse().status

    assert status(b"junk") == status(b"\x91" * 100_000) == 400
    assert status(b"", **{"Content-Length": MAX_REQUEST_BYTES + 1}) == 413
