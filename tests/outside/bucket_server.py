"""A mock of the clouds' object stores: bucket_server.py KIND [ADDRESS].

It prints its port, and then each request. It checks who asks and how, by the vendors' documentation, and no
signature. PUT /fault stages a fault of S3's: SlowDown for four uploads, ExpiredToken for all requests,
a stall in the next large download, or a slow end to an upload in parts. With $CERTIFICATE it speaks HTTPS.
"""

import hashlib
import http.server
import os
import re
import ssl
import sys
import time
import urllib.parse
from xml.sax.saxutils import escape

KIND = sys.argv[1]
ADDRESS = sys.argv[2] if len(sys.argv) > 2 else "127.0.0.1"
objects: dict[str, bytes] = {}
faults: list[str] = []


def etag(path: str) -> str:
    return hashlib.md5(objects[path]).hexdigest()


def listing(bucket: str, query: dict[str, str]) -> bytes:
    """One object on each page."""
    start = f"{bucket.rstrip('/')}/"
    after = query.get("marker", query.get("continuation-token", ""))
    paths = sorted(
        path for path in objects if path.startswith(start + query.get("prefix", "")) and path > after
    )
    more = escape(paths[0]) if len(paths) > 1 else ""
    text = ""
    for path in paths[:1]:
        key, size = escape(path.removeprefix(start)), len(objects[path])
        text = (
            f"<Contents><Key>{key}</Key><ETag>&quot;{etag(path)}&quot;</ETag><Size>{size}</Size></Contents>"
        )
        if KIND == "az":
            facts = f"<Etag>{etag(path)}</Etag><Content-Length>{size}</Content-Length>"
            text = f"<Blobs><Blob><Name>{key}</Name><Properties>{facts}</Properties></Blob></Blobs>"
    if KIND == "az":
        return f"<EnumerationResults>{text}<NextMarker>{more}</NextMarker></EnumerationResults>".encode()
    text += (
        f"<IsTruncated>true</IsTruncated><NextContinuationToken>{more}</NextContinuationToken>"
        if more
        else ""
    )
    return f"<ListBucketResult>{text}</ListBucketResult>".encode()


class Handler(http.server.BaseHTTPRequestHandler):
    def answer(self, status: int, body: bytes = b"", **headers: str) -> None:
        self.send_response(status)
        for name, value in {"Content_Length": str(len(body)), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def refuses(self, query: dict[str, str]) -> bool:
        who = self.headers.get("Authorization", "")
        if KIND == "lost" or (KIND == "s3" and "/eu-north-1/s3/" not in who):
            region = {"x_amz_bucket_region": "eu-north-1"} if KIND == "s3" else {}
            self.answer(301, b"<Error><Code>PermanentRedirect</Code></Error>", **region)
        elif "ExpiredToken" in faults:
            self.answer(400, b"<Error><Code>ExpiredToken</Code></Error>")
        elif "SlowDown" in faults and self.command == "PUT":
            faults.remove("SlowDown")
            self.answer(503, b"<Error><Code>SlowDown</Code></Error>")
        elif KIND == "login" and self.command == "PUT":
            self.answer(303, Location="/login")
        elif KIND in ("gs", "az") and who != "Bearer hunter2" and query.get("sig") != "hunter2":
            self.answer(401)
        elif KIND == "az" and (
            "x-ms-version" not in self.headers
            or (
                self.command == "PUT"
                and "comp" not in query
                and self.headers["x-ms-blob-type"] != "BlockBlob"
            )
        ):
            self.answer(400)
        else:
            return False
        return True

    def send_object(self, path: str) -> None:
        body = objects[path]
        offset = int(self.headers.get("Range", "bytes=0-")[6:].partition("-")[0])
        if "stall" in faults and self.command == "GET" and len(body) > 10**6:
            faults.clear()
            self.answer(200, body[: len(body) // 2], Content_Length=str(len(body)))
            print("stalled", file=sys.stderr)
            time.sleep(60)
        elif offset:
            print("resumed", file=sys.stderr)
            self.answer(206, body[offset:], Content_Range=f"bytes {offset}-{len(body) - 1}/{len(body)}")
        else:
            self.answer(200, body, ETag=f'"{etag(path)}"')

    def join_parts(self, path: str, body: bytes) -> None:
        time.sleep(35 if "slow" in faults else 0)
        objects[path] = b"".join(
            objects.pop(path + part) for part in re.findall(r"Number>(\d+)", body.decode())
        )
        self.answer(200, b"<CompleteMultipartUploadResult/>")

    def handle_any(self) -> None:
        path, _, text = self.path.partition("?")
        path = urllib.parse.unquote(path)
        query = dict(urllib.parse.parse_qsl(text))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        print(
            self.command,
            path,
            self.headers["Authorization"],
            self.headers["x-amz-security-token"],
            file=sys.stderr,
        )
        if path == "/fault":
            faults[:] = [body.decode()] * 4
            self.answer(201)
        elif self.refuses(query):
            return
        elif self.command == "POST" and "uploadId" in query:
            self.join_parts(path, body)
        elif self.command == "POST":
            self.answer(200, b"<UploadId>1</UploadId>")
        elif "list-type" in query or (query.get("comp"), query.get("restype")) == ("list", "container"):
            self.answer(200, listing(path, query))
        elif self.command != "PUT" and path in objects:
            self.send_object(path)
        elif self.command != "PUT":
            self.answer(200 if path == "/login" else 404)
        else:
            if query.get("comp") == "blocklist":
                blocks = re.findall("<Latest>(.*?)<", body.decode())
                body = b"".join(objects.pop(path + block) for block in blocks)
            objects[path + query.get("blockid", query.get("partNumber", ""))] = body
            self.answer(201)

    do_GET = do_HEAD = do_POST = do_PUT = handle_any

    def log_message(self, format: str, *args: object) -> None:
        pass


server = http.server.ThreadingHTTPServer((ADDRESS, 0), Handler)
if certificate := os.environ.get("CERTIFICATE"):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    server.socket = context.wrap_socket(server.socket, server_side=True)
print(f"{server.server_port} is the port", file=sys.stderr)
server.serve_forever()
