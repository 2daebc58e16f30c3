"""Serves the current folder on a free loopback port, and reports the port and each request on standard error.

/NAME is the file. /moved/NAME redirects to it. The first request for /busy/NAME gets 503, and the first for
/cut/NAME only half of the body.
"""

import socketserver
import sys
from http.server import BaseHTTPRequestHandler
from pathlib import Path

asked: set[str] = set()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        print(f"GET {self.path}", file=sys.stderr, flush=True)
        is_first = self.path not in asked
        asked.add(self.path)
        fault, _, name = self.path.partition("?")[0].rpartition("/")
        if fault == "/moved":
            self.send_response(302)
            self.send_header("Location", f"/{name}")
            self.end_headers()
        elif fault == "/busy" and is_first:
            self.send_error(503)
        elif not Path(name).is_file():
            self.send_error(404)
        else:
            body = Path(name).read_bytes()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if fault == "/cut" and is_first else body)

    def do_HEAD(self) -> None:
        self.send_response(200 if Path(Path(self.path).name).is_file() else 404)
        self.end_headers()

    def do_POST(self) -> None:
        Path(Path(self.path).name).write_bytes(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(204)
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        """Requests are reported as they come instead."""


if __name__ == "__main__":
    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        print(f"{server.server_address[1]} is the port", file=sys.stderr, flush=True)
        server.serve_forever()
