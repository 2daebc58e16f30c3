"""Gives mlbuild, MLflow and TensorBoard the same runs, and times their pages in Chromium."""

import contextlib
import json
import math
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from timing import BenchmarkError, Command, Sample

TOOLS = Path(sys.executable).parent
QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}
LONGEST_WAIT_SECONDS = 120

# The same numbers as `loss_at`, for awk.
STEP = """
[train]
params = {{ width = 64, depth = 4, optimizer = "adam", batch = 32 }}
matrix = {{ lr = {rates} }}
outputs = {{ log = "metrics.csv" }}
command = ["awk", '''BEGIN {{ print "step,loss" > "metrics.csv"; for (i = 1; i <= {points}; i++)
  print i "," ARGV[1] / sqrt(i) + sin(i * i) / 10 > "metrics.csv" }}''', "${{{{params.lr}}}}"]
"""
PARAMS = {"width": 64, "depth": 4, "optimizer": "adam", "batch": 32}


def loss_at(rate: int, step: int) -> float:
    return rate / math.sqrt(step) + math.sin(step * step) / 10


def build_runs(program: str, top: Path, runs: int, points: int) -> None:
    top.mkdir()
    (top / "workspace.toml").touch()
    (top / "BUILD.toml").write_text(STEP.format(rates=list(range(1, runs + 1)), points=points))
    Command([program, "//:train"], top, must_print=f"{runs} ran").run()


def multiply_runs(top: Path, times: int) -> None:
    """Copies the lineage's rows, which takes seconds where running the steps would take minutes."""
    with contextlib.closing(sqlite3.connect(top / ".mlbuild/lineage.db")) as database, database:
        (count,) = database.execute("SELECT max(number) FROM run").fetchone()
        for table in "run", "run_detail", "param", "metric", "fact", "input", "output":
            key, *others = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
            for copy in range(1, times):
                columns = ", ".join(f"id || {copy}" if name == "id" else name for name in others)
                rows = f"SELECT {key} + {copy * count}, {columns} FROM {table} WHERE {key} <= {count}"
                database.execute(f"INSERT INTO {table} {rows}")


def write_mlflow_runs(top: Path, runs: int, points: int) -> list[str]:
    """Its client would take minutes, so the rows go straight into the tables that it makes."""
    make = "import mlflow; mlflow.set_tracking_uri('sqlite:///mlflow.db'); mlflow.create_experiment('e')"
    os.environ.update(QUIET)
    Command([sys.executable, "-c", make], top).run()
    ids = [f"{rate:032x}" for rate in range(1, runs + 1)]
    with contextlib.closing(sqlite3.connect(top / "mlflow.db")) as database, database:
        for rate, run in enumerate(ids, 1):
            database.execute(
                "INSERT INTO runs (run_uuid, name, source_type, status, start_time, end_time,"
                " lifecycle_stage, artifact_uri, experiment_id, user_id)"
                " VALUES (?, ?, 'LOCAL', 'FINISHED', ?, ?, 'active', ?, 1, 'u')",
                (run, f"train-{rate}", rate, rate + 1, str(top / run)),
            )
            database.execute("INSERT INTO tags VALUES ('mlflow.runName', ?, ?)", (f"train-{rate}", run))
            params = [(key, str(value), run) for key, value in {**PARAMS, "lr": rate}.items()]
            database.executemany("INSERT INTO params (key, value, run_uuid) VALUES (?, ?, ?)", params)
            values = [(loss_at(rate, step), step, step, run) for step in range(1, points + 1)]
            for table, rows in ("metrics", values), ("latest_metrics", values[-1:]):
                columns = "(key, value, timestamp, step, run_uuid, is_nan) VALUES ('loss', ?, ?, ?, ?, 0)"
                database.executemany(f"INSERT INTO {table} {columns}", rows)
    return ids


def write_tensorboard_runs(top: Path, runs: int, points: int) -> None:
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.summary.writer.record_writer import RecordWriter

    for rate in range(1, runs + 1):
        (top / f"events/train-{rate}").mkdir(parents=True)
        with (top / f"events/train-{rate}/events.out.tfevents.1").open("wb") as file:
            writer = RecordWriter(file)
            writer.write(Event(file_version="brain.Event:2").SerializeToString())
            for step in range(1, points + 1):
                event = Event(wall_time=step, step=step)
                event.summary.value.add(tag="loss", simple_value=loss_at(rate, step))
                writer.write(event.SerializeToString())


@dataclass(frozen=True)
class Page:
    """How to serve a view, and the JavaScript that says when it is drawn."""

    words: Callable[[int], list[str]]
    folder: Path
    view: str
    is_drawn: str

    def run(self, browser: Any) -> Sample:
        """The browser is running already, as a user's is."""
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        tab = browser.new_page(viewport={"width": 1280, "height": 800})
        words = self.words(port)
        prints_address = "--json" in words
        start = time.perf_counter()
        with subprocess.Popen(
            words,
            cwd=self.folder,
            stdout=subprocess.PIPE if prints_address else subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ) as server:
            try:
                address = (
                    json.loads(server.stdout.readline())["url"] if server.stdout else _await(port, server)
                )
                tab.goto(address + self.view, wait_until="commit")
                tab.wait_for_function(f"() => {self.is_drawn}", timeout=LONGEST_WAIT_SECONDS * 1000)
                tab.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
                seconds = time.perf_counter() - start
                status = Path(f"/proc/{server.pid}/status").read_text()
                return Sample(seconds, 1024 * int(status.split("VmHWM:")[1].split()[0]))
            finally:
                if shots := os.environ.get("MLBUILD_BENCH_SCREENSHOTS"):
                    tab.screenshot(path=f"{shots}/{self.folder.name}-{Path(words[0]).name}.png")
                tab.close()
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(server.pid, signal.SIGKILL)


def _await(port: int, server: "subprocess.Popen[bytes]") -> str:
    while server.poll() is None:
        with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return f"http://127.0.0.1:{port}/"
        time.sleep(0.01)
    raise BenchmarkError(f"{server.args!r} ended")


@contextlib.contextmanager
def chromium() -> Iterator[Any]:
    from playwright.sync_api import sync_playwright

    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[only_loopback])


def _has_text(selector: str, text: str) -> str:
    return f"[...document.querySelectorAll({selector!r})].some(node => node.textContent.includes({text!r}))"


def _mlbuild(program: str, top: Path, view: str, is_drawn: str) -> Page:
    return Page(lambda port: [program, "ui", "--json", "--no-open", "--port", str(port)], top, view, is_drawn)


def _mlflow(top: Path, view: str, is_drawn: str) -> Page:
    words = [str(TOOLS / "mlflow"), "server", "--backend-store-uri", "sqlite:///mlflow.db", "--workers", "1"]
    return Page(lambda port: [*words, "--host", "127.0.0.1", "--port", str(port)], top, view, is_drawn)


def _tensorboard(program: str, top: Path, is_drawn: str) -> Page:
    words = [program, "--logdir", "events", "--host", "127.0.0.1"]
    return Page(lambda port: [*words, "--port", str(port)], top, "#timeseries", is_drawn)


def table_of(program: str, top: Path, runs: int) -> Page:
    """It waits for all the runs, though the first rows come sooner."""
    whole = f"document.querySelector('.pager span')?.textContent.endsWith('of {runs:,} runs')"
    return _mlbuild(program, top, "#/runs", whole)


def curves_of(program: str, top: Path, runs: int) -> Page:
    drawn = f"document.querySelector('canvas')?.ariaLabel?.startsWith('loss: {runs} curve')"
    return _mlbuild(program, top, f"#/curves?runs=1-{runs}", drawn)


def peer_tables(tensorboard: str, top: Path, runs: int) -> dict[str, Page]:
    """They need only show their first rows."""
    write_mlflow_runs(top, runs, 1)
    write_tensorboard_runs(top, runs, 1)
    return {
        "MLflow": _mlflow(top, "#/experiments/1/runs", _has_text("[role=row]", f"train-{runs}")),
        "TensorBoard": _tensorboard(tensorboard, top, _has_text("runs-selector", "train-1")),
    }


def peer_curves(tensorboard: str, top: Path, runs: int, points: int) -> dict[str, Page]:
    """They need only draw what they have: TensorBoard samples its points, and may not have read them all."""
    ids = json.dumps(write_mlflow_runs(top, runs, points))
    write_tensorboard_runs(top, runs, points)
    view = f'#/metric?runs={ids}&metric="loss"&experiments=["1"]&plot_metric_keys=["loss"]'
    return {
        "MLflow": _mlflow(top, view, "document.querySelector('.js-plotly-plot')?.data?.[0]?.y?.length > 1"),
        "TensorBoard": _tensorboard(
            tensorboard, top, "document.querySelector('scalar-card line-chart') !== null"
        ),
    }
