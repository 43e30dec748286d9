"""A Schema Registry over HTTP, with the few requests that confluent-kafka's serializers make."""

import json
import ssl
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import unquote, urlsplit

from confluent_kafka.schema_registry import Schema, topic_subject_name_strategy
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import SerializationContext

TOPIC_NAMES = {"subject.name.strategy": topic_subject_name_strategy}


def record(name, **fields):
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def avro(client, subject, schema, value, references=()):
    """The value in Confluent's Avro framing, as a producer writes it."""
    own = Schema(json.dumps(schema), "AVRO", list(references))
    return AvroSerializer(client, own, conf=TOPIC_NAMES)(
        value, SerializationContext(subject, "value")
    )


def framed(schema_id, payload):
    return b"\0" + schema_id.to_bytes(4) + payload


class Registry(ThreadingHTTPServer):
    """A stand-in for Confluent's Schema Registry on a loopback port, served from a thread."""

    def __init__(self, login=None, certificates=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.login = login
        self.failure = None
        self.is_read_only = False
        self.schemas = []
        self.subjects = {}
        self.requests = []
        self.url = f"http{'s' * bool(certificates)}://127.0.0.1:{self.server_port}"
        if certificates:
            context = ssl.create_default_context(
                ssl.Purpose.CLIENT_AUTH, cafile=certificates / "ca.pem"
            )
            context.load_cert_chain(certificates / "broker.pem", certificates / "broker.key")
            context.verify_mode = ssl.CERT_REQUIRED
            self.socket = context.wrap_socket(self.socket, server_side=True)
        Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def add(self, subject, schema):
        if schema not in self.schemas:
            self.schemas.append(schema)
        schema_id = self.schemas.index(schema) + 1
        versions = self.subjects.setdefault(subject, [])
        if schema_id not in versions:
            versions.append(schema_id)
        return schema_id

    def answer(self, path, body):
        match path:
            case ["schemas", "ids", number] if 0 < int(number) <= len(self.schemas):
                return 200, self.schemas[int(number) - 1]
            case ["schemas", "ids", _]:
                return 404, {"error_code": 40403, "message": "Schema not found"}
            case ["subjects", _, "versions"] if self.is_read_only:
                return 403, {"error_code": 40301, "message": "Denied"}
            case ["subjects", subject, "versions"]:
                return 200, {"id": self.add(subject, body)}
            case ["subjects", subject, *rest]:
                for version, schema_id in enumerate(self.subjects.get(subject, ()), 1):
                    schema = self.schemas[schema_id - 1]
                    if schema == body or rest == ["versions", str(version)]:
                        return 200, schema | {
                            "id": schema_id,
                            "subject": subject,
                            "version": version,
                        }
                return 404, {"error_code": 40401, "message": "Subject not found"}
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}


class _Handler(BaseHTTPRequestHandler):
    """Checks a request's login, and passes it to the `Registry`."""

    def do_GET(self):
        registry = self.server
        given = self.headers["Authorization"]
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
        registry.requests.append(path := urlsplit(self.path).path)
        if registry.failure:
            status, answer = registry.failure
        elif registry.login and given != f"Basic {b64encode(registry.login.encode()).decode()}":
            status = 401
            answer = {"error_code": 401, "message": f"Refused {given}"}
        else:
            status, answer = registry.answer([unquote(part) for part in path.split("/")[1:]], body)
        data = (answer if isinstance(answer, str) else json.dumps(answer)).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass
