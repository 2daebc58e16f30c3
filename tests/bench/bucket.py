"""A real S3 server on the loopback address."""

import contextlib
import os
import signal
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path

from timing import BenchmarkError

SERVE = Path(__file__).resolve().parents[1] / "outside/serve"


@contextlib.contextmanager
def served(folder: Path, search_path: str) -> Iterator[None]:
    """While it runs, AWS's variables lead to it. Its bucket is named `bucket`."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = 10_000 + probe.getsockname()[1] % 10_000  # It also takes the ports 10,000 above its own.
    words = [str(SERVE), "s3", str(folder), str(port)]
    variables = {**os.environ, "PATH": search_path}
    with subprocess.Popen(words, env=variables, stderr=subprocess.PIPE, start_new_session=True) as server:
        try:
            if not server.stderr or server.stderr.readline() != b"ready\n":
                raise BenchmarkError("the S3 server did not start")
            os.environ.update(
                AWS_ENDPOINT_URL=f"http://127.0.0.1:{port}",
                AWS_ACCESS_KEY_ID="key",
                AWS_SECRET_ACCESS_KEY="hunter2",
            )
            yield
        finally:
            os.killpg(server.pid, signal.SIGKILL)
