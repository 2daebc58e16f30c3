"""Times the trainer, as a whole build, beside the benchmark's tuned loop."""

import statistics
import sys
from dataclasses import dataclass
from itertools import pairwise

from workspace import CLONE, Finished, Workspace, require

PEER = [sys.executable, "-B", str(CLONE / "tests/bench/tuned_peer.py")]

PYTHON_PEER = [sys.executable, "-B", str(CLONE / "tests/bench/networks.py")]


@dataclass(frozen=True)
class Row:
    model: str
    batch_size: int
    epochs: int
    is_python: bool = False

    @property
    def name(self) -> str:
        return (
            f"speed: Python {self.model}"
            if self.is_python
            else f"speed: {self.model}, batch {self.batch_size}"
        )


ROWS = [Row("mlp", 64, 10), Row("cnn", 64, 6), Row("cnn", 1024, 10)]
ROWS += [Row(kind, 64, 3, is_python=True) for kind in ("perceptron", "cnn", "transformer", "resnet18")]
REHEARSED = [Row("cnn", 64, 2), Row("perceptron", 64, 2, is_python=True)]


def seconds_of(run: Finished, epoch_mark: str, epochs: int) -> tuple[float, float]:
    """The time in all, and the median for the epochs after the first, which also pays for starting up."""
    ends = run.times_of(epoch_mark)
    require(len(ends) == epochs, f"a run did not report {epochs} epochs")
    return run.seconds, statistics.median(later - earlier for earlier, later in pairwise(ends))


def compare(workspace: Workspace, row: Row) -> str:
    runner = workspace.runner
    epochs = row.epochs if workspace.scale >= 1 else 2
    if not (runner.folder / "tensors.pt").exists():
        runner.run([*PEER, "prepare", "large"])
    device = "--device=" + ("cuda" if workspace.gpus else "cpu")
    # Under --force, only the named target runs again.
    if row.is_python:
        kind = f"--set=//:timed_network.kind={row.model}"
        runner.run(workspace.words("timed_network", kind))
        ours = workspace.words("timed_exported", "--force", kind, epochs=epochs)
        peer = [*PYTHON_PEER, row.model, "60000", str(epochs), "1", device]
    else:
        runner.run(workspace.words("large_data"))
        ours = workspace.words(f"timed_{row.model}", "--force", batch_size=row.batch_size, epochs=epochs)
        peer = [*PEER, row.model, f"--batch-size={row.batch_size}", f"--epochs={epochs}", device]
    sides = {"trainer": (ours, f"/{epochs}  loss"), "tuned loop": (peer, "accuracy ")}
    if workspace.gpus:
        sides["with a graph"] = ([*peer, "--graph"], "accuracy ")
    findings = []
    for name, (words, epoch_mark) in sides.items():
        total, each = seconds_of(runner.run(words), epoch_mark, epochs)
        findings.append(f"{name} {total:.1f} s, {each:.3f} s an epoch")
    return "; ".join(findings)
