"""Times commands in turn."""

import os
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


class BenchmarkError(Exception):
    """A row cannot be measured."""


@dataclass(frozen=True)
class Sample:
    seconds: float
    peak_bytes: int

    @property
    def memory_text(self) -> str:
        if not self.peak_bytes:
            return ""
        # The kernel starts a child's peak at its parent's, so a smaller one cannot be seen from here.
        floor = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        return f"{'<' if self.peak_bytes <= floor else ''}{self.peak_bytes / 1e6:.0f} MB"


@dataclass(frozen=True)
class Command:
    words: list[str]
    folder: Path
    prepare: Callable[[], None] | None = None  # before each run, and not timed
    must_print: str = ""  # proves that the run did the work that the row is about

    def run(self) -> Sample:
        if self.prepare:
            self.prepare()
            os.sync()
        with tempfile.TemporaryFile() as log:
            start = time.perf_counter()
            process = subprocess.Popen(
                self.words, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            process.returncode = os.waitstatus_to_exitcode(status)
            log.seek(max(0, log.seek(0, os.SEEK_END) - 2000))
            ending = "\n" + log.read().decode(errors="replace")
        if process.returncode != 0 or self.must_print not in ending:
            wanted = f"exit status 0 and {self.must_print!r}"
            raise BenchmarkError(
                f"{' '.join(self.words)}: wanted {wanted}, got {process.returncode}:{ending}"
            )
        return Sample(seconds, usage.ru_maxrss * 1024)


@dataclass(frozen=True)
class Comparison:
    """Median times and highest peaks, and the median of the ratios of the times in each pair of runs."""

    ours: Sample
    peer: Sample
    ratio: float


def summary(samples: list[Sample]) -> Sample:
    seconds = statistics.median(sample.seconds for sample in samples)
    return Sample(seconds, max(sample.peak_bytes for sample in samples))


def compare(ours: Command, peer: Command, repeats: int) -> Comparison:
    """Alternates the two, so that a slow spell of the machine falls on both."""
    pairs = [(ours.run(), peer.run()) for _ in range(repeats)]
    ratio = statistics.median(first.seconds / second.seconds for first, second in pairs)
    return Comparison(summary([pair[0] for pair in pairs]), summary([pair[1] for pair in pairs]), ratio)


def warm_up(*commands: Command) -> None:
    """Lets files grow old enough for their digests to be remembered, then warms every cache."""
    os.sync()
    time.sleep(2.2)
    for command in commands * 2:
        command.run()
