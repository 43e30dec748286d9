"""A model worker that starts at once and costs nothing: it answers with the classes' shares."""

import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

from icsl_stream.messages.binary import pack, unpack
from icsl_stream.serving.wire import Request

shares = {}  # by digest: like the real one's cache, it is empty after a restart


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = unpack(self.rfile.read(int(self.headers["Content-Length"])), Request)
        if request.table is not None:
            shares[request.digest] = np.bincount(request.table.y) / len(request.table.y)
        known = shares.get(request.digest)
        self.send_response_only(HTTPStatus.CONFLICT if known is None else HTTPStatus.OK)
        self.end_headers()
        if known is not None:
            self.wfile.write(pack(np.tile(known, (len(request.queries), 1))))


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[-1])), Handler).serve_forever()
