"""Times mlbuild and each peer in turn, and prints median times, their ratios and peak memory."""

import argparse
import contextlib
import csv
import functools
import gzip
import itertools
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import bucket
import pages
import servers
import workloads
from timing import BenchmarkError, Command, Comparison, Sample, compare, summary, warm_up

CLONE = Path(__file__).resolve().parents[2]
COLUMNS = "{:<44} {:>9} {:>8}  {:<12} {:>9} {:>8} {:>7}  {}"

PYTHON_NETWORK = """
[data]
rule = "idx_dataset"
inputs.train_images = "images-idx3"
inputs.train_labels = "labels-idx1"
inputs.test_images = "images-idx3"
inputs.test_labels = "labels-idx1"

[net]
rule = "python_network"
srcs = ["networks.py"]
inputs.data = ":data"
params = {{ network = "networks:make", kind = "{kind}" }}

[train]
rule = "torch_train"
inputs = {{ data = ":data", module = ":net" }}
params.epochs = {epochs}
resources.cpus = {threads}
"""


def time_text(seconds: float) -> str:
    if seconds < 0.001:
        return f"{seconds * 1e6:.0f} µs"
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.1f} ms"


def verdict(value: float, limit: float, limit_text: str) -> str:
    return f"{'met' if value <= limit else 'MISSED'}: at most {limit_text}"


def alone(work: str, ours: Sample, judgement: str) -> str:
    return COLUMNS.format(work, time_text(ours.seconds), ours.memory_text, "", "", "", "", judgement)


def against(work: str, peer: str, result: Comparison, limit: float, aim: float | None = None) -> str:
    judgement = verdict(result.ratio, limit, f"{limit:.3g}x")
    if aim:
        judgement += f"; aim of {aim:.3g}x {'met' if result.ratio <= aim else 'not met'}"
    ours = (time_text(result.ours.seconds), result.ours.memory_text)
    theirs = (peer, time_text(result.peer.seconds), result.peer.memory_text)
    return COLUMNS.format(work, *ours, *theirs, f"{result.ratio:.3g}x", judgement)


def added_by(work: str, peer: str, result: Comparison) -> str:
    added = result.ours.seconds - result.peer.seconds
    ours = (time_text(result.ours.seconds), result.ours.memory_text)
    theirs = (peer, time_text(result.peer.seconds), result.peer.memory_text)
    return COLUMNS.format(work, *ours, *theirs, f"{result.ratio:.3g}x", verdict(added, 0.1, "100 ms more"))


def within_memory(work: str, ours: Sample, megabytes: int = 100) -> str:
    return alone(work, ours, verdict(ours.peak_bytes, megabytes * 1e6, f"{megabytes} MB"))


@dataclass(frozen=True)
class Chains:
    """A workspace of chained steps that mlbuild has built, and what that first build cost."""

    top: Path
    steps: int
    first_build: Sample


class Benchmark:
    """Each public method measures one row, and yields its lines."""

    def __init__(self, options: argparse.Namespace, area: Path) -> None:
        self._program = str(options.mlbuild.resolve())
        self._search_path = os.pathsep.join([*options.tools, os.environ["PATH"]])
        self._scale: float = options.scale
        self._repeats: int = options.repeats
        self._slow_repeats = min(self._repeats, 3)
        self._area = area
        self._built: dict[int, Chains] = {}

    def _scaled(self, count: int, unit: int = 1) -> int:
        return max(1, round(count * self._scale / unit)) * unit

    def _tool(self, name: str) -> str:
        if found := shutil.which(name, path=self._search_path):
            return found
        raise BenchmarkError(f"{name} is not installed")

    def _mlbuild(self, top: Path, pattern: str, runs: int) -> Command:
        return Command([self._program, pattern], top, must_print=f"\n{runs} ran")

    def _from_nothing(self, top: Path, pattern: str, runs: int) -> Command:
        forget = functools.partial(workloads.remove, top, ".mlbuild", "mlbuild-out")
        return replace(self._mlbuild(top, pattern, runs), prepare=forget)

    def _ninja(self, top: Path, must_print: str = "") -> Command:
        return Command([self._tool("ninja")], top, must_print=must_print)

    def _chains(self, steps: int) -> Chains:
        if steps not in self._built:
            top = self._area / f"chains-{steps}"
            workloads.write_chains(top, steps)
            self._built[steps] = Chains(top, steps, self._mlbuild(top, "//...", steps).run())
        return self._built[steps]

    def _usual_chains(self) -> Chains:
        return self._chains(self._scaled(10_000, workloads.CHAIN_LENGTH))

    def _no_op(self, chains: Chains, pattern: str = "//...") -> Command:
        command = self._mlbuild(chains.top, pattern, 0)
        warm_up(command)
        return command

    @functools.cached_property
    def _many_files(self) -> Path:
        workloads.write_many_files(self._area / "files", self._scaled(100_000))
        return self._area / "files"

    @functools.cached_property
    def _large_file(self) -> Path:
        workloads.write_large_file(self._area / "large", self._scaled(2048))
        return self._area / "large"

    def noop(self) -> Iterator[str]:
        chains = self._usual_chains()
        self._ninja(chains.top).run()
        result = compare(self._no_op(chains), self._ninja(chains.top, "no work to do"), self._repeats)
        yield against(f"No-op, {chains.steps:,} steps", "ninja", result, 1.0, 0.5)

    def general_noop(self) -> Iterator[str]:
        top = self._area / "scripts"
        steps = self._scaled(10_000, workloads.CHAIN_LENGTH)
        workloads.write_scripts(top, steps)
        self._mlbuild(top, "//...", steps).run()
        self._ninja(top).run()
        ours = Command([self._program, "//...", "--json"], top, must_print='"cached"')
        warm_up(self._mlbuild(top, "//...", 0), ours)
        result = compare(ours, self._ninja(top, "no work to do"), self._repeats)
        yield against(f"No-op, {steps:,} steps with globs and --json", "ninja", result, 1.0)

    def observed_noop(self) -> Iterator[str]:
        top, packages = self._area / "observed", self._scaled(1000)
        workloads.write_observed_packages(top, packages)
        self._mlbuild(top, "//...", packages).run()
        self._ninja(top).run()
        ours = self._mlbuild(top, "//...", 0)
        warm_up(ours)
        result = compare(ours, self._ninja(top, "no work to do"), self._repeats)
        yield against(f"No-op, {packages:,} packages with may_read", "ninja", result, 2.0)

    def edit(self) -> Iterator[str]:
        chains = self._usual_chains()
        self._ninja(chains.top).run()
        self._no_op(chains)
        versions = itertools.count()

        def edit_first_source() -> None:
            (chains.top / "p0/s0.txt").write_text(f"edit {next(versions)}\n")

        ours = replace(self._mlbuild(chains.top, "//...", 10), prepare=edit_first_source)
        result = compare(ours, self._ninja(chains.top, "[10/10]"), self._repeats)
        yield against(f"One edit, 10 of {chains.steps:,} steps rerun", "ninja", result, 1.0)

    def _cold(self, name: str, pipe: str) -> tuple[int, Comparison]:
        top = self._area / name
        steps = self._scaled(1000, workloads.CHAIN_LENGTH)
        workloads.write_chains(top, steps, pipe)
        forget = functools.partial(workloads.remove, top, ".ninja-out", ".ninja_log")
        ninja = replace(self._ninja(top, f"[{steps}/{steps}]"), prepare=forget)
        return steps, compare(self._from_nothing(top, "//...", steps), ninja, self._slow_repeats)

    def cold(self) -> Iterator[str]:
        steps, result = self._cold("cold", "")
        yield against(f"Cold, {steps:,} steps", "ninja", result, 2)
        steps, result = self._cold("piped", " | sort")
        yield against(f"Cold, {steps:,} steps that need a shell", "ninja", result, 3, 2)

    def folder_noop(self) -> Iterator[str]:
        top = self._many_files
        git = [self._tool("git"), f"--git-dir={self._area / 'files.git'}", "--work-tree=."]
        git += ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com", "-c", "gc.auto=0"]
        for words in (["init"], ["add", "."], ["commit", "--quiet", "--message", "Add the files"]):
            Command(git + words, top / "data").run()
        self._from_nothing(top, "//:note", 1).run()
        ours = self._mlbuild(top, "//:note", 0)
        peer = Command([*git, "status"], top / "data")
        warm_up(ours, peer)
        work = f"No-op, a folder of {self._scaled(100_000):,} files"
        yield against(work, "git status", compare(ours, peer, self._repeats), 0.9, 0.5)

    def folder_first(self) -> Iterator[str]:
        ours = self._from_nothing(self._many_files, "//:note", 1)
        pipeline = f"find data -type f -print0 | xargs -0 {shlex.quote(self._tool('xxh128sum'))} > /dev/null"
        peer = Command(["sh", "-c", pipeline], self._many_files)
        warm_up(peer)
        work = f"First build on a folder of {self._scaled(100_000):,} files"
        yield against(work, "xxh128sum", compare(ours, peer, self._repeats), 1.25, 0.6)

    def large_file(self) -> Iterator[str]:
        ours = self._from_nothing(self._large_file, "//:note", 1)
        peer = Command([self._tool("xxh128sum"), "data"], self._large_file)
        warm_up(peer)
        work = f"First build on one file of {self._scaled(2048):,} MiB"
        yield against(work, "xxh128sum", compare(ours, peer, self._repeats), 1.25, 0.7)

    @functools.cached_property
    def _examples(self) -> tuple[Path, str]:
        """A copy of the examples, and the folder with their data."""
        mirrors = os.environ.get("MLBUILD_MIRRORS", "").split(":")
        folders = [folder for folder in mirrors if Path(folder, "t10k-images-idx3-ubyte.gz").exists()]
        if not folders:
            raise BenchmarkError("it needs the data in MLBUILD_MIRRORS")
        top = self._area / "fashion"
        shutil.copytree(CLONE / "examples", top)
        (top / "workspace.toml").touch()
        return top, folders[0]

    def fashion(self) -> Iterator[str]:
        top, data = self._examples
        ours = self._from_nothing(top, "//models:fashion_test", 7)
        ours = replace(ours, words=[*ours.words, "-j", "1"])
        ours.run()  # brings libtorch into the page cache
        script = str(CLONE / "tests/bench/fashion_peer.py")
        peer = Command([self._python(), script, data], top, must_print="accuracy")
        result = compare(ours, peer, self._slow_repeats)
        yield against("Fashion-MNIST cold, one thread", "DataLoader", result, 0.07)

    def _against_tuned_loop(self, model: str, label: str, *settings: str) -> Comparison:
        top, data = self._examples
        script = [self._python(), str(CLONE / "tests/bench/tuned_peer.py")]
        Command([*script, "prepare", data], top).run()
        Command([self._program, "//models:fashion_train"], top).run()
        ours = self._forced(top, label)
        ours = replace(ours, words=[*ours.words, *(f"--set={label}.{setting}" for setting in settings)])
        return compare(ours, Command([*script, model], top, must_print="accuracy"), self._slow_repeats)

    def mlp(self) -> Iterator[str]:
        result = self._against_tuned_loop("mlp", "//models:fashion_train")
        yield against("Five epochs of the 784-20-10 network", "tuned loop", result, 0.4, 0.2)

    def cnn(self) -> Iterator[str]:
        result = self._against_tuned_loop("cnn", "//models:fashion_cnn_train", "epochs=1", "resources.cpus=2")
        yield against("One epoch of two convolutions, 2 threads", "tuned loop", result, 0.7, 0.5)

    def _writing(self, name: str, size: int) -> Comparison:
        top = self._area / name
        workloads.write_python_step(top, self._python(), name, size)
        script = f'mkdir bare && "$0" {name}.py bare {size} && sync -f bare'
        peer = Command(["sh", "-c", script, self._python()], top, lambda: workloads.remove(top, "bare"))
        result = compare(self._from_nothing(top, f"//:{name}", 1), peer, self._slow_repeats)
        shutil.rmtree(top)
        return result

    def write_files(self) -> Iterator[str]:
        count = self._scaled(50_000)
        yield against(
            f"Write {count:,} small files", "bare, synced", self._writing("write_files", count), 1.2
        )

    def write_large(self) -> Iterator[str]:
        size = self._scaled(2048)
        yield against(
            f"An output of {size:,} MiB", "bare, synced", self._writing("write_large", size), 1.5, 1.1
        )

    def _reading(self, top: Path, name: str, data: str, path: str) -> Comparison:
        workloads.write_python_step(top, self._python(), name, data=data)
        ours = Command([self._program, f"//:{name}", "--force"], top, must_print=" ran")
        peer = Command([self._python(), f"{name}.py", path], top)
        ours.run()
        warm_up(ours, peer)
        return compare(ours, peer, self._repeats)

    def read_files(self) -> Iterator[str]:
        top, count = self._area / "reading", self._scaled(50_000)
        workloads.write_python_step(top, self._python(), "write_files", count)
        result = self._reading(top, "read_files", ":write_files", "mlbuild-out/write_files/out")
        yield against(f"Read another step's {count:,} files", "bare", result, 1.2)

    def data_loader(self) -> Iterator[str]:
        top, count = self._area / "loading", self._scaled(60_000)
        workloads.write_many_files(top, count)
        result = self._reading(top, "load_files", "data/", "data")
        yield against(f"A DataLoader, 2 workers, {count:,} files", "bare", result, 1.1, 1.05)

    def import_torch(self) -> Iterator[str]:
        result = self._reading(self._area / "importing", "import_torch", "workspace.toml", "")
        yield against("import torch", "bare", result, 1.1, 1.05)

    def metrics(self) -> Iterator[str]:
        top, count = self._area / "metrics", self._scaled(5_000_000)
        workloads.write_python_step(top, self._python(), "log_metrics", count)
        yield within_memory(
            f"Memory, {count:,} metric values", self._mlbuild(top, "//:log_metrics", 1).run(), 200
        )

    def _forced(self, top: Path, label: str) -> Command:
        return Command([self._program, label, "--force"], top, must_print="\n1 ran")

    def _python(self) -> str:
        python = os.environ.get("MLBUILD_TEST_PYTHON")
        if not python:
            raise BenchmarkError("it needs PyTorch in MLBUILD_TEST_PYTHON")
        if str(Path(python).parent) not in os.environ["PATH"].split(os.pathsep):
            os.environ["PATH"] = f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}"
        return python

    def snapshot(self) -> Iterator[str]:
        top = self._area / "repository"
        workloads.write_repository(top, self._scaled(5000))
        ours, peer = self._forced(top, "//:all_files"), self._forced(top, "//:one_file")
        warm_up(ours, peer)
        yield added_by(
            f"A step that may read {self._scaled(5000):,} files", "srcs", compare(ours, peer, self._repeats)
        )

    def ignored(self) -> Iterator[str]:
        top, count = self._area / "ignoring", self._scaled(1_000_000)
        workloads.write_repository(top, 1)
        workloads.write_repository(self._area / "plain", 1)
        ours, peer = self._forced(top, "//:all_files"), self._forced(self._area / "plain", "//:all_files")
        for layout, folder, per_folder in (
            ("an ignored folder", "data", 1000),
            ("folders of 200", "logs", 200),
            ("one flat folder", "logs", count),
        ):
            workloads.write_empty_logs(top / folder, count, per_folder)
            warm_up(ours, peer)
            yield added_by(f"{count:,} ignored files, {layout}", "none", compare(ours, peer, self._repeats))
            workloads.remove(top, folder)

    def versions(self) -> Iterator[str]:
        def hit_among(count: int) -> Command:
            top = self._area / f"versions-{count}"
            top.mkdir()
            (top / "workspace.toml").write_text("")
            (top / "BUILD.toml").write_text(workloads.READS_CONFIG)
            build = Command([self._program, "//:a"], top, must_print="1 ran")
            for version in range(count):
                (top / "config").write_text(str(version))
                build.run()

            def go_back() -> None:
                (top / "config").write_text("0")
                (top / ".mlbuild/targets").unlink()  # Else the last result would answer.

            return Command(build.words, top, go_back, "1 cached")

        count = self._scaled(10_000)
        result = compare(hit_among(max(count, 2)), hit_among(1), self._repeats)
        yield against(f"A hit among {count:,} results of one key", "one result", result, 2, 1.2)

    def functions(self) -> Iterator[str]:
        top = self._area / "training"
        workloads.write_training(top, self._python(), self._scaled(20_000))
        ours, peer = self._forced(top, "//:watched"), self._forced(top, "//:unwatched")
        peer.run()
        yield against(
            "A PyTorch loop with its functions watched", "srcs", compare(ours, peer, self._repeats), 1.03
        )

    def judging(self) -> Iterator[str]:
        top = self._area / "module"
        self._python()
        versions = itertools.count()
        workloads.write_module(top, next(versions))
        self._mlbuild(top, "//:a", 1).run()
        no_op = self._mlbuild(top, "//:a", 0)
        warm_up(no_op)
        ours = replace(no_op, prepare=lambda: workloads.write_module(top, next(versions)))
        yield added_by(
            "Judging an edit to a file of 1,000 lines", "no-op", compare(ours, no_op, self._repeats)
        )

    def _start_dvc(self, top: Path, *options: str) -> str:
        dvc = self._tool("dvc")
        os.environ.update(DVC_NO_ANALYTICS="1", DVC_SITE_CACHE_DIR=str(top / ".dvc-site"))
        Command([dvc, "init", *options], top).run()
        Command([dvc, "config", "core.check_update", "false"], top).run()
        return dvc

    def _experiment_project(self, name: str, files: int) -> tuple[Path, str]:
        top = self._area / name
        workloads.write_experiment(top, files)
        dvc = self._start_dvc(top)
        workloads.commit(top)
        return top, dvc

    @contextlib.contextmanager
    def _busy_queue(self, top: Path) -> Iterator[None]:
        """Detached builds wait meanwhile, as DVC's experiments do until their workers are started."""
        Command([self._program, "//:hold", "--detach"], top).run()
        try:
            yield
        finally:
            Command([self._program, "cancel", "--all"], top).run()

    def queue_experiments(self) -> Iterator[str]:
        def queue(top: Path, dvc: str, rates: str) -> Command:
            return Command([dvc, "exp", "run", "--queue", "-S", f"lr={rates}"], top, must_print="Queued")

        files = self._scaled(5000)
        top, dvc = self._experiment_project("queue", files)
        ours = Command([self._program, "//:train", "--set", "lr=0.3", "--detach"], top)
        with self._busy_queue(top):
            warm_up(ours, queue(top, dvc, "0.3"))
            result = compare(ours, queue(top, dvc, "0.3"), self._repeats)
        yield against(f"Queue an experiment, {files:,} files", "DVC", result, 0.1)

        count = self._scaled(200)
        top, dvc = self._experiment_project("list", 10)
        queue(top, dvc, ",".join(map(str, range(count)))).run()
        with self._busy_queue(top):
            for rate in range(count):
                Command([self._program, "//:train", "--set", f"lr={rate}", "--detach"], top).run()
            ours = Command([self._program, "builds"], top, must_print="queued")
            result = compare(ours, Command([dvc, "queue", "status"], top, must_print="Queued"), 3)
        line = against(f"List {count} queued experiments", "DVC", result, 0.1)
        yield f"{line}; {verdict(result.ours.seconds, 0.05, '50 ms')}"

    def grid_experiments(self) -> Iterator[str]:
        count = self._scaled(20) + 1
        rates = "lr=" + ",".join(f"0.{rate}5" for rate in range(1, count))
        top, dvc = self._experiment_project("grid", 10)
        ours = Command([self._program, "//:train", "--grid", rates], top, must_print=f"\n{count - 1} ran")
        script = f"{dvc} exp run --queue -S {rates} && {dvc} exp run --run-all -j $(nproc) && {dvc} exp list"
        # Its workers look for it on PATH.
        script = f'PATH="$PATH:{Path(dvc).parent}"; {script}'
        theirs = Command(["bash", "-c", script], top, must_print="Ran experiment")
        yield against(f"A grid of {count - 1} small runs", "DVC", compare(ours, theirs, 1), 0.5)
        # They go on writing for some seconds.
        while b"0 active, 0 idle" not in subprocess.check_output([dvc, "queue", "status"], cwd=top):
            pass

    def _pages(self, work: str, ours: pages.Page, peers: dict[str, pages.Page]) -> Iterator[str]:
        with pages.chromium() as browser:
            own = summary([ours.run(browser) for _ in range(self._repeats)])
            for name, peer in peers.items():
                theirs = min((peer.run(browser) for _ in range(2)), key=lambda sample: sample.seconds)
                yield against(work, name, Comparison(own, theirs, own.seconds / theirs.seconds), 0.25)

    def _page_alone(self, work: str, ours: pages.Page) -> str:
        with pages.chromium() as browser:
            own = summary([ours.run(browser) for _ in range(self._repeats)])
        return alone(
            work, own, f"{verdict(own.seconds, 1, '1 s')}; {verdict(own.peak_bytes, 200e6, '200 MB')}"
        )

    def table_page(self) -> Iterator[str]:
        top, runs = self._area / "table", self._scaled(10_000)
        pages.build_runs(self._program, top, runs, 1)
        ours = pages.table_of(self._program, top, runs)
        yield from self._pages(
            f"Open a table of {runs:,} runs", ours, pages.peer_tables(self._tool("tensorboard"), top, runs)
        )

        def reading(prepare: str, call: str) -> Command:
            """It prints the time of the call alone, without the imports."""
            script = (
                f"import pandas, time; {prepare}; t = time.time(); n = len({call}); print(n, time.time() - t)"
            )
            return Command([sys.executable, "-c", script], top)

        os.environ["PYTHONPATH"] = str(CLONE / "src/python")
        os.environ["PATH"] = f"{Path(self._program).parent}{os.pathsep}{os.environ['PATH']}"
        store = "import mlflow; mlflow.set_tracking_uri('sqlite:///mlflow.db'); mlflow.get_experiment('1')"
        samples = []
        for command in (
            reading("import mlbuild", "mlbuild.frame(mlbuild.runs())"),
            reading(store, "mlflow.search_runs(['1'])"),
        ):
            lines = [subprocess.check_output(command.words, cwd=top).split() for _ in range(3)]
            if any(int(count) != runs for count, _ in lines):
                raise BenchmarkError(f"wanted {runs} runs, got {lines}")
            samples.append(summary([Sample(float(seconds), 0) for _, seconds in lines]))
        result = Comparison(samples[0], samples[1], samples[0].seconds / samples[1].seconds)
        yield against(f"Read {runs:,} runs into pandas", "MLflow", result, 0.2)

        pages.multiply_runs(top, 10)
        yield self._page_alone(
            f"Open a table of {runs * 10:,} runs", pages.table_of(self._program, top, runs * 10)
        )

    def _python_networks(self, compiles: bool) -> Iterator[str]:
        top, data = self._examples
        Command([self._python(), str(CLONE / "tests/bench/tuned_peer.py"), "prepare", data], top).run()
        os.environ["PATH"] = f"{Path(self._python()).parent}{os.pathsep}{os.environ['PATH']}"
        for kind, samples, epochs, threads, limit in (
            ("perceptron", 60_000, 5, 1, 0.5),
            ("cnn", 60_000, 1, 2, 0.5),
            ("transformer", 32_000, 1, 2, 0.8),
            ("resnet18", 12_800, 1, 2, 0.9),
        ):
            package = top / kind
            package.mkdir(exist_ok=True)
            shutil.copy(CLONE / "tests/bench/networks.py", package)
            for name, start, size in ("images-idx3", 16, 784), ("labels-idx1", 8, 1):
                whole = gzip.decompress(Path(data, f"train-{name}-ubyte.gz").read_bytes())
                (package / name).write_bytes(
                    whole[:4] + samples.to_bytes(4) + whole[8 : start + samples * size]
                )
            (package / "BUILD.toml").write_text(
                PYTHON_NETWORK.format(kind=kind, epochs=epochs, threads=threads)
            )
            Command([self._program, f"//{kind}:net"], top).run()
            words = [self._python(), f"{kind}/networks.py", kind, *map(str, (samples, epochs, threads))]
            ours = self._forced(top, f"//{kind}:train")
            if not compiles:
                result = compare(ours, Command(words, top, must_print="accuracy"), self._slow_repeats)
                yield against(f"Train a Python {kind}", "tuned loop", result, limit)
                continue
            own, began = ours.run(), time.perf_counter()
            cold = os.environ | {"TORCHINDUCTOR_CACHE_DIR": str(package / "compiled")}
            first_step = float(subprocess.check_output([*words, "--compile"], cwd=top, env=cold).split()[-1])
            seconds = time.perf_counter() - began
            for peer, taken in ("compiling", seconds), ("compiled", seconds - first_step):
                yield against(
                    f"Train a Python {kind}", peer, Comparison(own, Sample(taken, 0), own.seconds / taken), 1
                )

    def python_networks(self) -> Iterator[str]:
        yield from self._python_networks(compiles=False)

    def torch_compile(self) -> Iterator[str]:
        yield from self._python_networks(compiles=True)

    def _served(self, name: str, request: bytes, limits: dict[str, float], *settings: str) -> Iterator[str]:
        top = self._examples[0]
        shutil.copytree(top / "models", top / name, dirs_exist_ok=True)
        # Without its gates, which a short training would miss.
        declarations = top / name / "BUILD.toml"
        declarations.write_text(re.sub(r"(?m)^expect.*", "", declarations.read_text()))
        Command([self._program, "model", "register", f"//{name}:{name}", name, *settings], top).run()
        Command([self._program, "model", "export", f"{name}@1", "--to", f"{name}/exported"], top).run()
        onnx = [self._python(), str(CLONE / "tests/bench/onnx_peer.py"), f"{name}/exported/data"]
        Command(onnx, top).run()
        os.environ["PATH"] = f"{Path(self._python()).parent}{os.pathsep}{os.environ['PATH']}"
        mlflow = ["mlflow", "models", "serve", "-m", f"{name}/exported", "--env-manager", "local", "--port"]
        for peer, limit in limits.items():
            with (
                servers.serving(
                    [self._program, "model", "serve", f"{name}@1", "--port"], top, request
                ) as ours,
                servers.serving(mlflow if peer == "MLflow" else onnx, top, request) as theirs,
            ):
                for clients in 1, 16:
                    pairs = [
                        [
                            Sample(servers.seconds_for_each(each.port, request, clients, 1), 0)
                            for each in (ours, theirs)
                        ]
                        for _ in range(self._slow_repeats)
                    ]
                    own, other = (summary(list(samples)) for samples in zip(*pairs, strict=True))
                    yield against(
                        f"Serve {name}, {clients} at once",
                        peer,
                        Comparison(own, other, own.seconds / other.seconds),
                        limit,
                    )
                if peer == "MLflow":
                    start = Comparison(ours.start, theirs.start, ours.start.seconds / theirs.start.seconds)
                    memory = verdict(
                        ours.start.peak_bytes / theirs.start.peak_bytes, 0.25, "0.25x the memory"
                    )
                    memory += f"; without files' pages {ours.anonymous_bytes / theirs.anonymous_bytes:.2f}x"
                    yield f"{against('From the start to the first answer', peer, start, 0.25)}; {memory}"

    def serving(self) -> Iterator[str]:
        with (CLONE / "examples/models/new_trips.csv").open() as file:
            cells = next(csv.DictReader(file)).items()
        trip = {name: float(cell) if cell[-1:].isdigit() else cell or None for name, cell in cells}
        request = servers.post("/invocations", json.dumps({"dataframe_records": [trip]}).encode())
        yield from self._served("taxi_train", request, {"MLflow": 1 / 20, "ONNX Runtime": 1 / 3})

        image = {"name": "image", "shape": [1, 1, 28, 28], "datatype": "UINT8"}
        header = json.dumps({"inputs": [image | {"parameters": {"binary_data_size": 784}}]}).encode()
        length = f"Inference-Header-Content-Length: {len(header)}"
        request = servers.post("/v2/models/fashion_cnn_train/infer", header + os.urandom(784), length)
        short = "--set=epochs=1", "--set=validation_fraction=0.95"
        yield from self._served("fashion_cnn_train", request, {"ONNX Runtime": 1 / 2}, *short)

    def team(self) -> Iterator[str]:
        top, runs = self._area / "team", self._scaled(10_000)
        top.mkdir()
        (top / "workspace.toml").write_text('cache.remote = "../team-cache"\n')
        (top / "rows.csv").write_text("1\n")
        reader = '[read]\nsrcs = ["rows.csv"]\noutputs.out = "out"\ncommand = "cp rows.csv out"\n'
        (top / "BUILD.toml").write_text(pages.STEP.format(rates=list(range(1, runs)), points=100) + reader)
        Command([self._program, "//..."], top, must_print=f"{runs} ran").run()
        forget = functools.partial(workloads.remove, top, ".mlbuild")
        first = Command([self._program, "sync"], top, forget, f"brought in {runs} runs")
        own = summary([first.run() for _ in range(self._slow_repeats)])
        limits = f"{verdict(own.seconds, 10, '10 s')}; {verdict(own.peak_bytes, 200e6, '200 MB')}"
        yield alone(f"First sync of {runs:,} runs", own, limits)
        pages.multiply_runs(top, 10)
        search = Command([self._program, "lineage", "--downstream", "rows.csv"], top, must_print="reached 10")
        own = summary([search.run() for _ in range(self._repeats)])
        yield alone(f"Downstream of a file, {runs * 10:,} runs", own, verdict(own.seconds, 0.5, "0.5 s"))

    def curves_page(self) -> Iterator[str]:
        top, points = self._area / "curves", self._scaled(10_000)
        pages.build_runs(self._program, top, 100, points)
        ours = pages.curves_of(self._program, top, 100)
        yield from self._pages(
            f"Draw 100 curves of {points:,} points",
            ours,
            pages.peer_curves(self._tool("tensorboard"), top, 100, points),
        )
        top = self._area / "long-curves"
        pages.build_runs(self._program, top, 100, points * 10)
        yield self._page_alone(
            f"Draw 100 curves of {points * 10:,} points", pages.curves_of(self._program, top, 100)
        )

    def _versions(self, top: Path, what: str, limit: float) -> Iterator[str]:
        """Only the first add or push has work to do. A folder is emptied, so that push is repeated."""
        workloads.remove(top, ".mlbuild", "mlbuild-out")
        dvc = self._start_dvc(top, "--no-scm")

        def pair(work: str, ours: Command, theirs: Command, repeats: int = 1) -> str:
            result = compare(ours, theirs, repeats)
            memory = verdict(result.ours.peak_bytes, 200e6, "200 MB")
            return f"{against(f'{work}, {what}', 'DVC', result, limit)}; {memory}"

        def forget(pushed: str) -> Callable[[], None]:
            return functools.partial(workloads.remove, top / "remote", pushed)

        def push(name: str, place: str, repeats: int = 1) -> str:
            (top / "workspace.toml").write_text(f'[cache]\nremote = "{place}/ours"\n')
            Command([dvc, "remote", "add", name, f"{place}/theirs"], top).run()
            ours = Command([self._program, "data", "push"], top, forget("ours"), "  sent ")
            theirs = Command([dvc, "push", "--remote", name], top, forget("theirs"), " pushed")
            return pair(f"Push to {name}", ours, theirs, repeats)

        yield pair(
            "Add",
            Command([self._program, "data", "add", "data"], top, os.sync),
            Command([dvc, "add", "data"], top, os.sync),
        )
        (top / "remote").mkdir()
        yield push("folder", str(top / "remote"), self._slow_repeats)
        with bucket.served(top / "server", self._search_path):
            yield push("S3", "s3://bucket")
        (top / "workspace.toml").write_text("")
        workloads.remove(top, ".mlbuild", "mlbuild-data", ".dvc", ".dvc-site", "remote", "server")

    def small_versions(self) -> Iterator[str]:
        yield from self._versions(self._many_files, f"{self._scaled(100_000):,} files", 1 / 3)

    def large_versions(self) -> Iterator[str]:
        yield from self._versions(self._large_file, f"{self._scaled(2048):,} MiB", 1)

    def each(self) -> Iterator[str]:
        top = self._area / "each"
        workloads.write_many_files(top, self._scaled(100_000))
        (top / "BUILD.toml").write_text(workloads.COPY_EACH)
        yield within_memory(
            f"First build of each, {self._scaled(100_000):,} files", self._mlbuild(top, "//:a", 1).run(), 200
        )
        warm_up(self._mlbuild(top, "//:a", 0))
        names = itertools.count()

        def add_files() -> None:
            for name in itertools.islice(names, 10):
                (top / "data" / f"new-{name}.bin").write_text(f"{name}\n")

        build = replace(self._mlbuild(top, "//:a", 1), prepare=add_files)
        result = summary([build.run() for _ in range(self._slow_repeats)])
        why = subprocess.run(
            [self._program, "why", "//:a", "--json"], cwd=top, capture_output=True, check=True
        ).stdout
        shares = re.findall(r"\d+ of \d+ shares? ran", why.decode())[0]
        judgements = (verdict(result.seconds, 3, "3 s"), verdict(result.peak_bytes, 200e6, "200 MB"), shares)
        yield alone("10 files added to those, steps and all", result, "; ".join(judgements))

    def memory(self) -> Iterator[str]:
        chains = self._usual_chains()
        yield within_memory(f"Memory, first build of {chains.steps:,} steps", chains.first_build)
        yield within_memory(f"Memory, no-op of {chains.steps:,} steps", self._no_op(chains).run())

    def growth(self) -> Iterator[str]:
        small = self._usual_chains()
        large = self._chains(small.steps * 10)
        ratio = large.first_build.seconds / small.first_build.seconds
        first_builds = Comparison(large.first_build, small.first_build, ratio)
        no_ops = compare(self._no_op(large), self._no_op(small), self._repeats)
        for work, result in (("First build", first_builds), ("No-op", no_ops)):
            times = result.ours.peak_bytes / result.peer.peak_bytes
            line = against(f"{work}, {large.steps:,} steps", f"{small.steps:,} steps", result, 12)
            yield f"{line}; memory {times:.3g}x, {verdict(times, 12, '12x')}"

    def queries(self) -> Iterator[str]:
        chains = self._chains(self._scaled(10_000, workloads.CHAIN_LENGTH) * 10)
        questions = [
            ["runs"],
            ["runs", "//p7:all", "--sort", "seconds"],
            ["why", "//p7:t9"],
            ["lineage", "mlbuild-out/p7/t9/out.txt"],
            ["lineage", "--downstream", "p7/s0.txt"],
            ["compare", "//p7:t8", "//p7:t9"],
        ]
        commands = [Command([self._program, *words], chains.top) for words in questions]
        results = [summary([command.run() for _ in range(self._repeats)]) for command in commands]
        slowest = max(results, key=lambda result: result.seconds)
        work = f"Slowest of {len(questions)} queries, {chains.steps:,} runs"
        yield alone(work, slowest, verdict(slowest.seconds, 0.1, "100 ms"))

    def small_noop(self) -> Iterator[str]:
        command = self._no_op(self._chains(workloads.CHAIN_LENGTH))
        result = summary([command.run() for _ in range(self._repeats)])
        yield alone("No-op, 10 steps", result, verdict(result.seconds, 0.025, "25 ms"))

    def one_package(self) -> Iterator[str]:
        chains = self._usual_chains()
        command = self._no_op(chains, "//p0:t9")
        result = summary([command.run() for _ in range(self._repeats)])
        yield alone(f"No-op, 10 of {chains.steps:,} steps", result, verdict(result.seconds, 0.025, "25 ms"))

    def streaming(self) -> Iterator[str]:
        result = self._from_nothing(self._large_file, "//:copy", 1).run()
        yield within_memory(f"Memory, an input and output of {self._scaled(2048):,} MiB", result)


ROWS: dict[str, Callable[[Benchmark], Iterator[str]]] = {
    name.replace("_", "-"): method for name, method in vars(Benchmark).items() if not name.startswith("_")
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"default: all of {', '.join(ROWS)}")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every size; try 0.01")
    parser.add_argument("--repeats", type=int, default=11, help="runs of each command; 3 for the slow ones")
    parser.add_argument("--folder", help="where to work, with 10 GiB free; default: the temporary folder")
    parser.add_argument("--mlbuild", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--tools", action="append", default=[], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := [row for row in options.rows if row not in ROWS]:
        parser.error(f"no such row: {', '.join(unknown)}")
    return options


def main() -> int:
    options = parse_options()
    for shared_cache in ("MLBUILD_CACHE_DIR", "MLBUILD_REMOTE_CACHE"):
        os.environ.pop(shared_cache, None)
    print(f"{len(os.sched_getaffinity(0))} processors, load {os.getloadavg()[0]:.1f}")
    print(COLUMNS.format("Work", "mlbuild", "memory", "peer", "time", "memory", "ratio", "target"))
    status = 0
    with tempfile.TemporaryDirectory(prefix="mlbuild-bench-", dir=options.folder) as area:
        benchmark = Benchmark(options, Path(area).resolve())
        for row in dict.fromkeys(options.rows or ROWS):
            try:
                for line in ROWS[row](benchmark):
                    print(line, flush=True)
            except BenchmarkError as error:
                print(f"{row} was not measured: {error}", file=sys.stderr)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
