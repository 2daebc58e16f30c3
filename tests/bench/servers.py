"""Starts model servers, and times one request that is sent to them over and over."""

import contextlib
import os
import re
import selectors
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from timing import BenchmarkError, Sample

LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)


def post(path: str, body: bytes, header: str = "Content-Type: application/json") -> bytes:
    return (
        f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{header}\r\nContent-Length: {len(body)}\r\n\r\n".encode()
        + body
    )


def seconds_for_each(port: int, request: bytes, clients: int, seconds: float) -> float:
    """Each client sends its next request when it has its answer."""
    with contextlib.ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())
        for _ in range(clients):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            selector.register(connection, selectors.EVENT_READ, (connection, bytearray()))
            connection.sendall(request)
        began, answers = time.perf_counter(), 0
        while answers == 0 or time.perf_counter() < began + seconds:
            for key, _ in selector.select():
                connection, received = key.data
                received += connection.recv(1 << 16) or b"\r\n\r\n"
                head, blank, body = received.partition(b"\r\n\r\n")
                length = LENGTH.search(head)
                if blank and not (length and head.startswith(b"HTTP/1.1 200")):
                    raise BenchmarkError(f"the server answered {bytes(received)!r}")
                if blank and length and len(body) == int(length[1]):
                    received.clear()
                    answers += 1
                    connection.sendall(request)
        return (time.perf_counter() - began) / answers


def resident_bytes(process: int, kind: str = "Pss") -> int:
    """With its descendants. Pages that they share count once."""
    own = re.search(rf"^{kind}: +(\d+)", Path(f"/proc/{process}/smaps_rollup").read_text(), re.MULTILINE)
    children = [
        child
        for task in Path(f"/proc/{process}/task").iterdir()
        for child in (task / "children").read_text().split()
    ]
    return (int(own[1]) * 1024 if own else 0) + sum(resident_bytes(int(child), kind) for child in children)


@dataclass(frozen=True)
class Server:
    port: int
    start: Sample  # until its first answer
    anonymous_bytes: int  # without the pages of files, which the kernel can take back


@contextlib.contextmanager
def serving(words: list[str], folder: Path, request: bytes) -> Iterator[Server]:
    """The port is added to the words."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    variables = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}
    began, quiet = time.perf_counter(), subprocess.DEVNULL
    with subprocess.Popen(
        [*words, str(port)], cwd=folder, env=variables, stdout=quiet, stderr=quiet, process_group=0
    ) as process:
        try:
            while process.poll() is None:
                with contextlib.suppress(ConnectionError):
                    seconds_for_each(port, request, 1, 0)
                    break
                time.sleep(0.005)
            else:
                raise BenchmarkError(f"{' '.join(words)} ended with {process.returncode}")
            start = Sample(time.perf_counter() - began, resident_bytes(process.pid))
            yield Server(port, start, resident_bytes(process.pid, "Pss_Anon"))
        finally:
            os.killpg(process.pid, signal.SIGTERM)
