"""One Apache Kafka broker with a listener for each way to connect."""

import socket
from contextlib import ExitStack, contextmanager

from confluent_kafka.admin import (
    AdminClient,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from harness.broker import local_kafka

PASSWORD = "sasl secret,=é-7f3a"
# Each user exists for one mechanism only, so a client that picks another one is refused.
USERS = {"PLAIN": "paula", "SCRAM-SHA-256": "sam", "SCRAM-SHA-512": "sue"}
LISTENERS = {
    "PLAINTEXT": "PLAINTEXT",
    "CONTROLLER": "PLAINTEXT",
    "TLS": "SSL",
    "MUTUAL": "SSL",
    "MISNAMED": "SSL",
    "SASL": "SASL_PLAINTEXT",
    "SASLTLS": "SASL_SSL",
}


@contextmanager
def secure_kafka(folder, certificates):
    """Gives each listener's address."""
    with ExitStack() as held:  # all at once, so that they differ
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in LISTENERS]
        ports = {name: s.getsockname()[1] for name, s in zip(LISTENERS, sockets, strict=True)}
    file = folder / "secure.properties"
    lines = (f"{key}={value}\n" for key, value in _properties(ports, certificates).items())
    file.write_text("".join(lines), "latin-1")  # as Java reads it
    options = "--controller-port", str(ports["CONTROLLER"]), "--properties", file
    with local_kafka(folder, ports["PLAINTEXT"], *options) as address:
        _add_scram_users(AdminClient({"bootstrap.servers": address}))
        yield {name: f"127.0.0.1:{port}" for name, port in ports.items()}


def _properties(ports, certificates):
    def keystore(name):
        path = certificates / f"{name}.keystore"
        path.write_text("".join(path.with_suffix(end).read_text() for end in (".key", ".pem")))
        return path

    module = "org.apache.kafka.common.security."
    plain = f'{module}plain.PlainLoginModule required user_{USERS["PLAIN"]}="{PASSWORD}";'
    scram = f"{module}scram.ScramLoginModule required;"
    return {
        "listeners": ",".join(f"{name}://127.0.0.1:{port}" for name, port in ports.items()),
        "listener.security.protocol.map": ",".join(map(":".join, LISTENERS.items())),
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": keystore("broker"),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": certificates / "ca.pem",
        "listener.name.mutual.ssl.client.auth": "required",
        "listener.name.misnamed.ssl.keystore.location": keystore("misnamed"),
        "listener.name.sasltls.sasl.enabled.mechanisms": ",".join(USERS),
        "listener.name.sasltls.plain.sasl.jaas.config": plain,
        "listener.name.sasltls.scram-sha-256.sasl.jaas.config": scram,
        "listener.name.sasltls.scram-sha-512.sasl.jaas.config": scram,
        "listener.name.sasl.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256",
        "listener.name.sasl.plain.sasl.jaas.config": plain,
        "listener.name.sasl.scram-sha-256.sasl.jaas.config": scram,
    }


def _add_scram_users(admin):
    users = [
        UserScramCredentialUpsertion(
            user,
            ScramCredentialInfo(ScramMechanism[mechanism.replace("-", "_")], 4096),
            PASSWORD.encode(),
        )
        for mechanism, user in USERS.items()
        if mechanism != "PLAIN"
    ]
    for answer in admin.alter_user_scram_credentials(users, request_timeout=120).values():
        answer.result()
