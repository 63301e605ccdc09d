"""A loopback HTTP server with fixed answers."""

import threading
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        self.server.bodies.append(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        status, body = self.server.answers.get(self.path, (404, b""))
        self.send_response(status)
        if location := self.server.locations.get(self.path):
            self.send_header("Location", location)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = answer

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(answers):
    """`answers` maps a path to a status and a body. The server keeps the `bodies` it was sent.

    Its `locations` has the target of each path that redirects.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.answers, server.bodies, server.locations = answers, [], {}
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Files(SimpleHTTPRequestHandler):
    def send_error(self, code, *arguments):
        super().send_error(self.server.absent if code == 404 else code)

    def log_message(self, *arguments):
        pass


@contextmanager
def serving_folder(folder, absent=404):
    """The URL of a folder. `absent` is the status for what it lacks."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Files, directory=folder)) as server:
        server.absent = absent
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
