"""A temporary workspace with data of its own, and the programs that run in it."""

import gzip
import json
import os
import random
import shutil
import struct
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
CLONE = HERE.parent.parent


class CheckError(Exception):
    """A check has failed. The first line says how, and the others are a program's last words."""


def require(condition: bool, complaint: str) -> None:
    if not condition:
        raise CheckError(complaint)


@dataclass(frozen=True)
class Finished:
    status: int
    seconds: float
    lines: list[tuple[float, str]]  # of its log, each with the seconds after which it came
    output: str

    def times_of(self, words: str) -> list[float]:
        return [seconds for seconds, line in self.lines if words in line]


class Runner:
    """Runs programs in one folder, with this Python first on PATH. All of them share one time limit."""

    def __init__(self, folder: Path, seconds: float) -> None:
        folder.mkdir()
        self.folder = folder
        self._deadline = time.monotonic() + seconds
        # The caller's store or shared cache would answer in place of the GPU.
        self.variables = {
            name: value
            for name, value in os.environ.items()
            if name not in ("MLBUILD_CACHE_DIR", "MLBUILD_REMOTE_CACHE")
        }
        self.variables["PATH"] = os.path.dirname(sys.executable) + ":" + os.environ.get("PATH", os.defpath)

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def run(self, words: list[str], *, has_output: bool = False, kill_at: str = "") -> Finished:
        """Standard output joins the log, unless `has_output`. A line with `kill_at` ends the program."""
        require(self.seconds_left > 0, "no time is left")
        start = time.monotonic()
        lines = []
        with tempfile.TemporaryFile("w+") as output:
            try:
                process = subprocess.Popen(
                    words,
                    cwd=self.folder,
                    env=self.variables,
                    stdin=subprocess.DEVNULL,
                    stdout=output if has_output else subprocess.PIPE,
                    stderr=subprocess.PIPE if has_output else subprocess.STDOUT,
                    errors="replace",
                )
            except OSError as error:
                raise CheckError(f"cannot run {words[0]}: {error.strerror}") from error
            timer = threading.Timer(self.seconds_left, process.kill)
            timer.daemon = True
            timer.start()
            with process:
                for line in process.stderr or process.stdout or []:
                    lines.append((time.monotonic() - start, line))
                    if kill_at and kill_at in line:
                        process.kill()
            timer.cancel()
            output.seek(0)
            finished = Finished(process.returncode, time.monotonic() - start, lines, output.read())
        if finished.status != 0 and not (kill_at and finished.times_of(kill_at)):
            ending = "ran out of time" if self.seconds_left <= 0 else f"exited with {finished.status}"
            last_words = "".join(line for _, line in lines[-40:])
            raise CheckError(f"{Path(words[0]).name} {ending}\n$ {' '.join(words)}\n{last_words}")
        return finished


def write_images(folder: Path, part: str, count: int) -> None:
    """Writes IDX files with Fashion-MNIST's names and shapes: noise, and a band at the class's height."""
    generator = random.Random(part)
    labels = bytes(generator.randrange(10) for _ in range(count))
    dim = bytes(value // 2 for value in range(256))
    images = bytearray(generator.randbytes(count * 784).translate(dim))
    for index, label in enumerate(labels):
        band = index * 784 + (4 + 2 * label) * 28
        images[band : band + 56] = b"\xff" * 56
    folder.mkdir(exist_ok=True)
    for name, content in (
        ("images-idx3", struct.pack(">4I", 0x803, count, 28, 28) + images),
        ("labels-idx1", struct.pack(">2I", 0x801, count) + labels),
    ):
        (folder / f"{part}-{name}-ubyte.gz").write_bytes(gzip.compress(content, compresslevel=0))


class Workspace:
    """A copy of project/, in which each step that asks for a GPU gets `gpus`."""

    def __init__(self, runner: Runner, program: str, gpus: int, scale: float) -> None:
        self.runner = runner
        self.program = program
        self.gpus = gpus
        self.scale = scale
        shutil.copytree(HERE / "project", runner.folder, dirs_exist_ok=True)
        shutil.copy(CLONE / "tests/bench/networks.py", runner.folder)
        declarations = runner.folder / "BUILD.toml"
        declarations.write_text(declarations.read_text().replace("gpus = 1", f"gpus = {gpus}"))
        self.small_count = max(400, round(6000 * scale))
        for name, count in (("small", self.small_count), ("large", max(400, round(60_000 * scale)))):
            write_images(runner.folder / name, "train", count)
            write_images(runner.folder / name, "t10k", 100)

    def words(self, name: str, *flags: str, **settings: object) -> list[str]:
        changes = [f"--set=//:{name}.{key}={value}" for key, value in settings.items()]
        return [self.program, f"//:{name}", *flags, *changes]

    def ask(self, words: list[str]) -> Any:
        return json.loads(self.runner.run([*words, "--json"], has_output=True).output)

    def run(self, name: str, *flags: str, **settings: object) -> dict[str, float]:
        """Builds a target, whose step must really run, and returns its metrics."""
        target = self.ask(self.words(name, *flags, **settings))["targets"][f"//:{name}"]
        require(target["status"] == "ran", f"//:{name} was {target['status']}, and should have run")
        return dict(target["metrics"])

    def log(self, name: str) -> str:
        return self.runner.run([self.program, "logs", f"//:{name}"], has_output=True).output

    def output(self, path: str) -> bytes:
        return (self.runner.folder / "mlbuild-out" / path).read_bytes()

    def weights(self, name: str) -> bytes:
        return self.output(f"{name}/model/model.safetensors")
