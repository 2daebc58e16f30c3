"""Writes the workspaces that are timed."""

import random
import shutil
import subprocess
from pathlib import Path

CHAIN_LENGTH = 10
MEBIBYTE = 1 << 20

READS_CONFIG = """[a]
may_read = ["."]
outputs = { out = "out" }
command = "cp config ${{outputs.out}}"
"""


def remove(folder: Path, *names: str) -> None:
    for path in (folder / name for name in names):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def start_workspace(top: Path) -> None:
    top.mkdir(parents=True)
    (top / "workspace.toml").touch()


def write_chains(top: Path, steps: int, pipe: str = "") -> None:
    """Packages of steps that each `cat` their own source and the step before, for mlbuild and ninja."""
    start_workspace(top)
    with (top / "build.ninja").open("w") as ninja:
        ninja.write(f"rule cat\n  command = cat $in{pipe} > $out\n")
        for package in (f"p{number}" for number in range(steps // CHAIN_LENGTH)):
            (top / package).mkdir()
            targets = []
            for step in range(CHAIN_LENGTH):
                (top / package / f"s{step}.txt").write_text(f"source {step} of {package}\n")
                before = f'inputs = {{ before = ":t{step - 1}" }}\n' if step else ""
                words = f"s{step}.txt" + (" ${{inputs.before}}" if step else "")
                targets.append(
                    f'[t{step}]\nsrcs = ["s{step}.txt"]\n{before}outputs = {{ out = "out.txt" }}\n'
                    f'command = "cat {words}{pipe} > ${{{{outputs.out}}}}"\n'
                )
                earlier = f" .ninja-out/{package}/t{step - 1}" if step else ""
                ninja.write(f"build .ninja-out/{package}/t{step}: cat {package}/s{step}.txt{earlier}\n")
            (top / package / "BUILD.toml").write_text("\n".join(targets))


def write_observed_packages(top: Path, packages: int) -> None:
    """A git repository of packages as `add` writes them, each with ten files, of which its step reads two."""
    start_workspace(top)
    (top / ".gitignore").write_text(".ninja*\n")
    with (top / "build.ninja").open("w") as ninja:
        ninja.write("rule sh\n  command = cd $folder && sh run.sh > ../$out\n")
        for package in (f"p{number}" for number in range(packages)):
            (top / package).mkdir()
            files = {"run.sh": "cat 0.txt\n"} | {
                f"{number}.txt": f"{package} {number}\n" for number in range(9)
            }
            for name, text in files.items():
                (top / package / name).write_text(text)
            target = 'may_read = ["."]\noutputs.out = "out"\ncommand = "sh run.sh > ${{outputs.out}}"\n'
            (top / package / "BUILD.toml").write_text("[a]\n" + target)
            inputs = " ".join(f"{package}/{name}" for name in files)
            ninja.write(f"build .ninja-out/{package}: sh {inputs}\n  folder = {package}\n")
    for words in ["init", "--quiet"], ["add", "."]:
        subprocess.run(["git", *words], cwd=top, check=True)


def write_data_targets(top: Path) -> None:
    """//:note takes `data` as an input without reading it; //:copy makes it an output."""
    start_workspace(top)
    commands = {"note": "echo done >", "copy": "cp ${{inputs.data}}"}
    targets = [
        f'[{name}]\ninputs.data = "data"\noutputs.out = "out"\ncommand = "{command} ${{{{outputs.out}}}}"\n'
        for name, command in commands.items()
    ]
    (top / "BUILD.toml").write_text("\n".join(targets))


COPY_EACH = """[a]
inputs.data = "data/"
each = { input = "data", batch = 100 }
outputs.copies = "copies/"
command = "cp -r ${{inputs.data}}/. ${{outputs.copies}}"
"""


def write_many_files(top: Path, count: int) -> None:
    """The input is a folder of 4 KiB files, a thousand to a subfolder."""
    write_data_targets(top)
    generator = random.Random(0)
    for number in range(count):
        folder = top / "data" / str(number // 1000)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.bin").write_bytes(generator.randbytes(4096))


def write_large_file(top: Path, mebibytes: int) -> None:
    write_data_targets(top)
    generator = random.Random(0)
    with (top / "data").open("wb") as file:
        for _ in range(mebibytes):
            file.write(generator.randbytes(MEBIBYTE))


def write_repository(top: Path, files: int) -> None:
    """A git repository of Python files. //:all_files may read them all. //:one_file declares just one."""
    for number in range(files):
        path = top / f"lib/p{number // 50}/m{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"VALUE = {number}\n" * 100)
    command = 'command = "cat lib/p0/m0.py"'
    (top / "BUILD.toml").write_text(
        f'[all_files]\nmay_read = ["."]\n{command}\n[one_file]\nsrcs = ["lib/p0/m0.py"]\n{command}\n'
    )
    (top / ".gitignore").write_text("*.log\ndata/\n")
    (top / "workspace.toml").touch()
    subprocess.run(["git", "init", "--quiet"], cwd=top, check=True)
    subprocess.run(["git", "add", "."], cwd=top, check=True)


def write_empty_logs(top: Path, count: int, per_folder: int) -> None:
    """Files that such a repository ignores by their names."""
    for first in range(0, count, per_folder):
        folder = top / str(first)
        folder.mkdir(parents=True)
        for number in range(first, min(count, first + per_folder)):
            (folder / f"{number}.log").touch()


SMALL_BATCHES = """import sys, torch
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Linear(32, 16), torch.nn.Linear(16, 4)
    def forward(self, x):
        return self.second(self.first(x).relu())
class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return 4 * int(sys.argv[1])
    def __getitem__(self, index):
        return torch.ones(32), index % 4
net = Net()
optimizer = torch.optim.Adam(net.parameters())
for x, y in torch.utils.data.DataLoader(Rows(), batch_size=4):
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(net(x), y).backward()
    optimizer.step()
"""


def write_training(top: Path, python: str, batches: int) -> None:
    """//:watched has its functions watched, and //:unwatched runs the same loop from srcs."""
    top.mkdir()
    (top / "train.py").write_text(SMALL_BATCHES)
    command = f'command = ["{python}", "train.py", "{batches}"]'
    (top / "BUILD.toml").write_text(
        f'[watched]\nmay_read = ["."]\n{command}\n[unwatched]\nsrcs = ["train.py"]\n{command}\n'
    )
    (top / "workspace.toml").touch()


def write_module(top: Path, version: int) -> None:
    """//:a imports a module of 1,000 lines, whose last function differs with the version and does not run."""
    top.mkdir(exist_ok=True)
    body = "".join(f"    x = max(x * {line}, len(str(x)), default[{line}]) + 1\n" for line in range(18))
    functions = "".join(f"def f{number}(x, default=None):\n{body}    return x\n" for number in range(50))
    (top / "lib.py").write_text(f"{functions}def spare():\n    return {version}\n")
    (top / "BUILD.toml").write_text('[a]\nmay_read = ["."]\ncommand = "python -c \'import lib\'"\n')
    (top / "workspace.toml").touch()


def write_scripts(top: Path, steps: int) -> None:
    """The same chains, of steps that each have a script, a glob and a param."""
    start_workspace(top)
    edges = ["rule sh\n  command = sh $in > $out\n"]
    for package in (f"p{number}" for number in range(steps // CHAIN_LENGTH)):
        (top / package / "lib").mkdir(parents=True)
        (top / package / "lib/common.sh").touch()
        targets = []
        for step in range(CHAIN_LENGTH):
            (top / package / f"s{step}.sh").write_text(f"echo step {step} of {package}\n")
            before = f'inputs.before = ":t{step - 1}"\n' if step else ""
            targets.append(
                f'[t{step}]\nsrcs = ["s{step}.sh", "lib/*.sh"]\n{before}params.n = {step}\n'
                f'outputs.out = "out"\ncommand = "sh s{step}.sh ${{{{params.n}}}} > ${{{{outputs.out}}}}"\n'
            )
            needs = f"{package}/lib/common.sh" + (f" .ninja-out/{package}/t{step - 1}" if step else "")
            edges.append(f"build .ninja-out/{package}/t{step}: sh {package}/s{step}.sh | {needs}\n")
        (top / package / "BUILD.toml").write_text("\n".join(targets))
    (top / "build.ninja").write_text("".join(edges))


# Each takes a path and a size. mlbuild syncs the outputs only of a step that has run for 2 s.
PYTHON_STEPS = {
    "write_files": """import os, sys, time
for n in range(int(sys.argv[2])):
    os.makedirs(f"{sys.argv[1]}/{n // 1000}", exist_ok=True)
    with open(f"{sys.argv[1]}/{n // 1000}/{n}", "wb") as file:
        file.write(os.urandom(4096))
time.sleep(max(0, 2 - time.process_time()))
""",
    "write_large": """import os, sys, time
block = os.urandom(1 << 20)
with open(sys.argv[1] + "/model", "wb") as file:
    for _ in range(int(sys.argv[2])):
        file.write(block)
time.sleep(max(0, 2 - time.process_time()))
""",
    "read_files": """import os, sys
for top, _, names in os.walk(sys.argv[1]):
    for name in names:
        with open(f"{top}/{name}", "rb") as file:
            file.read()
""",
    "load_files": """import glob, sys, torch
paths = sorted(glob.glob(sys.argv[1] + "/*/*"))
class Files(torch.utils.data.Dataset):
    def __len__(self):
        return len(paths)
    def __getitem__(self, index):
        with open(paths[index], "rb") as file:
            return torch.frombuffer(bytearray(file.read()), dtype=torch.uint8) / 255
for batch in torch.utils.data.DataLoader(Files(), batch_size=64, shuffle=True, num_workers=2):
    batch.sum()
""",
    "import_torch": "import torch\n",
    "log_metrics": """import os, sys
with open(os.environ["MLBUILD_METRICS"], "a") as file:
    for step in range(int(sys.argv[2]) // 5):
        print(f'{{"step": {step}, "loss": {step}, "a": 1, "b": 2, "c": 3, "d": 4}}', file=file)
""",
}


def write_python_step(top: Path, python: str, name: str, size: int = 0, data: str = "") -> None:
    """Declares one of those. Its path is the input `data` if it has one, and else its output."""
    top.mkdir(exist_ok=True)
    (top / "workspace.toml").touch()
    (top / f"{name}.py").write_text(PYTHON_STEPS[name])
    key, value = ("inputs.data", data) if data else ("outputs.out", "out/")
    with (top / "BUILD.toml").open("a") as file:
        file.write(
            f'\n[{name}]\nsrcs = ["{name}.py"]\n{key} = "{value}"\nresources.cpus = "all"\n'
            f'command = ["{python}", "{name}.py", "${{{{{key}}}}}", "{size}"]\n'
        )


def write_experiment(top: Path, files: int) -> None:
    """A git repository with one small training, for mlbuild and DVC, and files that it does not read."""
    start_workspace(top)
    for number in range(files):
        path = top / f"src/p{number // 50}/m{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"VALUE = {number}\n" * 100)
    (top / "train.py").write_text(
        "import json, sys\n"
        "open('model', 'w').write(sys.argv[2])\n"
        "json.dump({'loss': abs(float(sys.argv[2]) - 0.3)}, open('metrics.json', 'w'))\n"
    )
    (top / "BUILD.toml").write_text(
        '[train]\nmay_read = ["."]\nparams = { lr = 0.1 }\n'
        'outputs = { model = "model", metrics = "metrics.json" }\n'
        'command = "python3 train.py --lr ${{params.lr}}"\n\n'
        '[hold]\nresources = { cpus = "all" }\ncommand = "sleep 3600"\n'
    )
    (top / "params.yaml").write_text("lr: 0.1\n")
    (top / "dvc.yaml").write_text(
        "stages:\n  train:\n    cmd: python3 train.py --lr ${lr}\n    deps: [train.py]\n"
        "    outs: [model]\n    metrics: [{metrics.json: {cache: false}}]\n"
    )
    (top / ".gitignore").write_text("/.dvc-site\n")
    for words in (["init"], ["config", "user.name", "bench"], ["config", "user.email", "bench@example.com"]):
        subprocess.run(["git", *words], cwd=top, check=True, capture_output=True)


def commit(top: Path) -> None:
    for words in (["add", "."], ["commit", "-m", "Start"]):
        subprocess.run(["git", *words], cwd=top, check=True, capture_output=True)
