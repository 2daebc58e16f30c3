"""Writes the workspaces that are timed."""

import random
import shutil
from pathlib import Path

CHAIN_LENGTH = 10
MEBIBYTE = 1 << 20


def remove(folder: Path, *names: str) -> None:
    for path in (folder / name for name in names):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def start_workspace(top: Path) -> None:
    top.mkdir(parents=True)
    (top / "workspace.toml").touch()


def write_chains(top: Path, steps: int) -> None:
    """Packages of steps that each `cat` their own source and the step before, for mlbuild and ninja."""
    start_workspace(top)
    with (top / "build.ninja").open("w") as ninja:
        ninja.write("rule cat\n  command = cat $in > $out\n")
        for package in (f"p{number}" for number in range(steps // CHAIN_LENGTH)):
            (top / package).mkdir()
            targets = []
            for step in range(CHAIN_LENGTH):
                (top / package / f"s{step}.txt").write_text(f"source {step} of {package}\n")
                before = f'inputs = {{ before = ":t{step - 1}" }}\n' if step else ""
                words = f"s{step}.txt" + (" ${{inputs.before}}" if step else "")
                targets.append(
                    f'[t{step}]\nsrcs = ["s{step}.txt"]\n{before}outputs = {{ out = "out.txt" }}\n'
                    f'command = "cat {words} > ${{{{outputs.out}}}}"\n'
                )
                earlier = f" .ninja-out/{package}/t{step - 1}" if step else ""
                ninja.write(f"build .ninja-out/{package}/t{step}: cat {package}/s{step}.txt{earlier}\n")
            (top / package / "BUILD.toml").write_text("\n".join(targets))


def write_data_targets(top: Path) -> None:
    """//:note takes `data` as an input without reading it; //:copy makes it an output."""
    start_workspace(top)
    commands = {"note": "echo done >", "copy": "cp ${{inputs.data}}"}
    targets = [
        f'[{name}]\ninputs.data = "data"\noutputs.out = "out"\ncommand = "{command} ${{{{outputs.out}}}}"\n'
        for name, command in commands.items()
    ]
    (top / "BUILD.toml").write_text("\n".join(targets))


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
