"""Serves the current folder on a free loopback port, and reports the port and each request on standard error.

/NAME is the file. /moved/NAME redirects to it. The first request for /busy/NAME gets 503, and the first for
/cut/NAME only half of the body; the same goes for /whole/NAME, which ignores ranges.
/drip/NAME breaks off after one byte each time.
/limited/NAME gets 429 for a second from its first request, and /closed/NAME for an hour.
A request with a range or a token is reported twice: as it is, and with " from OFFSET" or " with TOKEN".

Four shared caches store nothing: /sign-in/ redirects to a login page, /anything/ answers 200 to every
request, /forgetful/ only to uploads, and /silent/ never answers.

/simple/ is a package index of the folder's wheels.

It is also a Hugging Face hub, for the repository org/name. hub/COMMIT/ has its files, and hub/BRANCH holds a
commit. A file that ends in .bin is a large one. If hub/cdn holds a URL, those redirect to URL/NAME.
If hub/token exists, requests need that token; the token "expired" is always refused.
If hub/huge exists, large files are listed with 60 GB and need a range.
If hub/mirror exists, only the whole repository can be listed.
"""

import hashlib
import json
import socketserver
import sys
import time
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote

HUB = Path("hub")
PAGE_SIZE = 2

first_asked: dict[str, float] = {}


def hub_entry(path: Path, top: Path) -> dict[str, object]:
    entry: dict[str, object] = {"type": "directory", "path": str(path.relative_to(top)), "oid": "0" * 40}
    if path.is_file():
        body = path.read_bytes()
        entry |= {"type": "file", "size": len(body)}
        if path.suffix == ".bin":
            entry["size"] = 60 * 10**9 if (HUB / "huge").exists() else len(body)
            entry["lfs"] = {"oid": hashlib.sha256(body).hexdigest(), "size": len(body), "pointerSize": 0}
        else:
            entry["oid"] = hashlib.sha1(b"blob %d\0" % len(body) + body).hexdigest()
    return entry


class Handler(BaseHTTPRequestHandler):
    def answer_as_false_cache(self) -> bool:
        cache = self.path.split("/")[1]
        if cache == "silent":
            time.sleep(3600)
        elif cache == "sign-in":
            self.answer(302, {"Location": "/anything/login"})
        elif cache == "anything" or (cache == "forgetful" and self.command == "PUT"):
            self.answer(200, {}, b"" if self.command == "HEAD" else b"<html>Sign in</html>")
        return cache in ("sign-in", "anything")

    def do_PUT(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.answer_as_false_cache()

    def do_GET(self) -> None:
        if self.answer_as_false_cache():
            return
        offset = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")[0])
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        print(f"GET {self.path}", file=sys.stderr, flush=True)
        for word, detail in (("from", offset), ("with", token)):
            if detail:
                print(f"GET {self.path} {word} {detail}", file=sys.stderr, flush=True)
        is_first = self.path not in first_asked
        waited = time.monotonic() - first_asked.setdefault(self.path, time.monotonic())
        fault, _, name = self.path.partition("?")[0].rpartition("/")
        if self.path.startswith(("/api/", "/org/name/")):
            self.answer_as_hub(token)
        elif fault.startswith("/simple/"):
            self.answer_as_index(fault.removeprefix("/simple/"))
        elif fault == "/moved":
            self.answer(302, {"Location": f"/{name}"})
        elif fault == "/busy" and is_first:
            self.send_error(503)
        elif fault == "/closed" or (fault == "/limited" and waited < 1):
            self.answer(429, {"Retry-After": "3600" if fault == "/closed" else "2"})
        elif not Path(name).is_file():
            self.send_error(404)
        else:
            self.send_file(Path(name).read_bytes(), 0 if fault == "/whole" else offset, fault, is_first)

    def answer(self, status: int, headers: dict[str, str], body: bytes = b"") -> None:
        self.send_response(status)
        for name, value in ({"Content-Length": str(len(body))} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def send_file(self, body: bytes, offset: int, fault: str, is_first: bool) -> None:
        rest = body[offset:]
        headers = {"Content-Length": str(len(rest))}
        if offset:
            headers["Content-Range"] = f"bytes {offset}-{len(body) - 1}/{len(body)}"
        if fault == "/drip":
            rest = rest[:1]
        elif fault in ("/cut", "/whole") and is_first:
            rest = rest[: len(rest) // 2]
        self.answer(206 if offset else 200, headers, rest)

    def answer_as_index(self, package: str) -> None:
        page = "<!DOCTYPE html>"
        wheels = sorted(Path().glob(f"{package}-*.whl"))
        for wheel in wheels:
            page += f'<a href="/{wheel}#sha256={hashlib.sha256(wheel.read_bytes()).hexdigest()}">{wheel}</a>'
        self.answer(200 if wheels else 404, {"Content-Type": "text/html"}, page.encode())

    def answer_as_hub(self, token: str, form: str = "") -> None:
        path, _, query = self.path.partition("?")
        path += "/revision/main" if path.endswith("/org/name") else ""
        call, revision, *names = (path.partition("/org/name/")[2] + "/").split("/")
        place = HUB / unquote(revision)
        commit = place.read_text() if place.is_file() else revision
        top = HUB / commit
        file = top.joinpath(*map(unquote, names))
        if token == "expired" or ((HUB / "token").exists() and token != (HUB / "token").read_text()):
            self.send_error(401)
        elif revision and top.is_dir() and not file.exists():
            self.answer(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        elif not revision or not file.exists():
            self.send_error(404)
        elif call == "revision":
            self.answer(200, {}, json.dumps({"id": "org/name", "sha": commit}).encode())
        elif (call == "paths-info" or (call == "tree" and file != top)) and (HUB / "mirror").exists():
            self.send_error(405)
        elif call == "paths-info":
            asked = [top / name for name in parse_qs(form)["paths"]]
            self.answer(200, {}, json.dumps([hub_entry(one, top) for one in asked if one.exists()]).encode())
        elif (
            call == "resolve"
            and (HUB / "huge").exists()
            and file.suffix == ".bin"
            and self.headers.get("Range", "-").endswith("-")
        ):
            self.send_error(400)
        elif call == "tree":
            entries = [hub_entry(entry, top) for entry in sorted(file.rglob("*"), reverse=True)]
            start = int(parse_qs(query).get("cursor", ["0"])[0])
            end = start + PAGE_SIZE
            link = f'<http://{self.headers["Host"]}{path}?recursive=true&cursor={end}>; rel="next"'
            self.answer(
                200, {"Link": link} if end < len(entries) else {}, json.dumps(entries[start:end]).encode()
            )
        elif file.suffix == ".bin" and (HUB / "cdn").exists():
            self.answer(302, {"Location": f"{(HUB / 'cdn').read_text()}/{file.name}"})
        else:
            entry: Any = hub_entry(file, top)
            self.answer(
                200, {"ETag": entry.get("lfs", entry)["oid"], "X-Repo-Commit": commit}, file.read_bytes()
            )

    def do_HEAD(self) -> None:
        if self.answer_as_false_cache():
            return
        if self.path.startswith("/org/name/"):
            self.answer_as_hub(self.headers.get("Authorization", "").removeprefix("Bearer "))
            return
        self.send_response(200 if Path(Path(self.path).name).is_file() else 404)
        self.end_headers()

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path.startswith("/api/"):
            self.answer_as_hub(self.headers.get("Authorization", "").removeprefix("Bearer "), body.decode())
            return
        Path(Path(self.path).name).write_bytes(body)
        self.send_response(204)
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        """Requests are reported as they come instead."""


if __name__ == "__main__":
    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        print(f"{server.server_address[1]} is the port", file=sys.stderr, flush=True)
        server.serve_forever()
