"""The security settings, before any broker is involved."""

import json
import ssl
import subprocess
import sys

import pytest
from faust.transport.drivers.aiokafka import credentials_to_aiokafka_auth
from pydantic import ValidationError

from harness.processes import icsl
from icsl_stream.errors import IcslError
from icsl_stream.kafka.security import check_security
from icsl_stream.settings import Settings, load_settings
from icsl_stream.worker.app import faust_credentials
from tests.support.certificates import KEY_PASSWORD, make_certificates

SECRET = "hunter2"
LOGIN = {"sasl_mechanism": "PLAIN", "sasl_username": "u", "sasl_password": SECRET}
TLS = {"security_protocol": "SSL"}
CLIENT = TLS | {"ssl_cert_file": "client.pem", "ssl_key_file": "client.key"}
STRANGER = TLS | {"ssl_cert_file": "stranger.pem", "ssl_key_file": "stranger.key"}


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return make_certificates(tmp_path_factory.mktemp("certificates"))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"security_protocol": "TLS"}, "security_protocol: .*'SASL_SSL'"),
        ({"sasl_mechanism": "GSSAPI"}, "sasl_mechanism: .*'SCRAM-SHA-512'"),
        ({"sasl_password": ""}, "sasl_password: .*at least 1"),
        ({"sasl_password": [SECRET]}, "sasl_password: .*string"),
        (LOGIN, "needs security_protocol SASL_SSL or SASL_PLAINTEXT, not PLAINTEXT"),
        (LOGIN | TLS, "needs security_protocol SASL_SSL or SASL_PLAINTEXT, not SSL"),
        (
            LOGIN | {"security_protocol": "SASL_PLAINTEXT", "ssl_ca_file": "ca.pem"},
            "ssl_ca_file: it needs security_protocol SSL or SASL_SSL",
        ),
        ({"ssl_check_hostname": False}, "ssl_check_hostname: it needs security_protocol"),
        (
            {"security_protocol": "SASL_SSL", "sasl_password": SECRET},
            "SASL_SSL needs sasl_mechanism, sasl_username$",
        ),
        (TLS | {"ssl_cert_file": "client.pem"}, "it needs ssl_key_file"),
        (TLS | {"ssl_key_file": "client.key"}, "it needs ssl_cert_file"),
        (TLS | {"ssl_key_password": SECRET}, "it needs ssl_key_file"),
        (TLS | {"ssl_ca_file": "gone.pem"}, "ssl_ca_file: cannot read gone.pem: No such file"),
        (TLS | {"ssl_ca_file": "ca.key"}, "ssl_ca_file: ca.key holds no PEM certificate"),
        (CLIENT | {"ssl_cert_file": "client.key"}, "ssl_cert_file: client.key holds no PEM"),
        (CLIENT | {"ssl_key_file": f"-----BEGIN PRIVATE KEY-----\n{SECRET}"}, "PEM text in place"),
        (CLIENT, "client.key is encrypted: set ssl_key_password"),
        (CLIENT | {"ssl_key_password": SECRET}, "ssl_key_password: it does not open client.key"),
        (STRANGER | {"ssl_key_password": SECRET}, "stranger.key is not encrypted"),
        (STRANGER | {"ssl_key_file": "ca.key"}, "ca.key is not the PEM key of stranger.pem"),
        (
            STRANGER | {"ssl_key_file": "client.key", "ssl_key_password": KEY_PASSWORD},
            "client.key is not the PEM key of stranger.pem",
        ),
    ],
)
def test_a_bad_setting_is_named_without_its_secret(certificates, monkeypatch, values, message):
    monkeypatch.chdir(certificates)
    with pytest.raises(IcslError, match=message) as raised:
        check_security(load_settings(**values))
    assert SECRET not in str(raised.value)


def test_the_file_and_the_variables_combine_and_show_no_secret(tmp_path, monkeypatch):
    file = tmp_path / "icsl.toml"
    file.write_text(f'security_protocol = "sasl_ssl"\nssl_key_password = "{SECRET}"')
    monkeypatch.setenv("ICSL_SASL_MECHANISM", "scram-sha-256")
    monkeypatch.setenv("ICSL_SASL_PASSWORD", SECRET)
    settings = load_settings(file)
    assert (settings.security_protocol, settings.sasl_mechanism) == ("SASL_SSL", "SCRAM-SHA-256")
    assert settings.sasl_password.get_secret_value() == SECRET
    assert SECRET not in f"{settings} {settings!r} {settings.model_dump_json()}"
    with pytest.raises(ValidationError) as raised:
        Settings(sasl_pasword=SECRET)
    assert SECRET not in str(raised.value)


def test_the_demo_ignores_even_incomplete_settings():
    env = {"ICSL_SECURITY_PROTOCOL": "SASL_SSL", "ICSL_SSL_CA_FILE": "gone.pem"}
    assert json.loads(icsl("demo", "--limit", 50, "--json", env=env).stdout)["predictions"] == 50


def test_connecting_does_not_import_faust():
    code = "import sys, icsl_stream.kafka.admin; sys.exit('faust' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("values", [TLS, LOGIN | {"security_protocol": "SASL_SSL"}])
def test_faust_verifies_certificates_and_names_too(certificates, values):
    """No test with a broker can show it, because librdkafka is refused first."""
    credentials = faust_credentials(Settings(**values, ssl_ca_file=certificates / "ca.pem"))
    options = credentials_to_aiokafka_auth(credentials)
    context = options["ssl_context"]
    assert options["security_protocol"] == values["security_protocol"]
    assert (context.verify_mode, context.check_hostname) == (ssl.CERT_REQUIRED, True)
    assert len(context.get_ca_certs()) == 1
    assert SECRET not in repr(credentials)
