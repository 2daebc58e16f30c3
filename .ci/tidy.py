#!/usr/bin/env python3
"""Runs clang-tidy on each given file that the build compiles, unless it has passed as it is now."""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CLONE = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Unit:
    """What one compile command takes, and that command without the output and GCC's precompiled header."""

    file: Path
    folder: str
    command: tuple[str, ...]
    config: Path

    @property
    def flags(self) -> tuple[str, ...]:
        return self.command[1 : self.command.index("-c")]


def output_of(command: list[str], folder: str | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, cwd=folder, input="", capture_output=True, text=True, check=False)


def read_units(build: Path) -> dict[Path, Unit]:
    units = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        for option in {"-o", "-include"}.intersection(words):
            del words[words.index(option) : words.index(option) + 2]
        words = [word for word in words if word != "-fpch-preprocess"]
        file = Path(entry["file"]).resolve()
        is_unity = file.parent.name == "Unity"
        for source in re.findall(r'#include "(.*)"', file.read_text()) if is_unity else [file]:
            path = Path(source).resolve()
            config = CLONE / ("tests" if path.is_relative_to(CLONE / "tests") else ".") / ".clang-tidy"
            units[path] = Unit(file, entry["directory"], tuple(words), config)
    return units


@functools.cache
def library_arguments(compiler: str) -> list[str]:
    """Makes clang read the standard library that the compiler does, but keep its own intrinsics."""
    said = output_of([compiler, "-xc++", "-E", "-v", "-"]).stderr
    listed = said.partition("<...> search starts here:")[2].partition("End of search list")[0]
    folders = [Path(line.strip()).resolve() for line in listed.strip().splitlines()]
    shared = [folder for folder in folders if not (folder / "stddef.h").exists()]
    return ["--extra-arg=-nostdlibinc", *(f"--extra-arg=-idirafter{folder}" for folder in shared)]


@functools.cache
def file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@functools.cache
def tool_version() -> str:
    said = output_of(["clang-tidy", "--version"]).stdout
    return "".join(line for line in said.splitlines() if "version" in line)


def key_of(unit: Unit, build: Path) -> str | None:
    """A digest of all that the verdict depends on, wherever the clone is; None if it does not compile."""
    listing = output_of([*unit.command, "-M"], unit.folder)
    if listing.returncode != 0:
        return None
    words = re.findall(r"(?:\\ |[^\s\\])+", listing.stdout.partition(": ")[2])
    included = [Path(unit.folder, word.replace("\\ ", " ")) for word in words]
    files = [Path(__file__).resolve(), CLONE / ".clang-tidy", unit.config, *included]
    text = "\n".join([tool_version(), *unit.command, *(f"{file} {file_digest(file)}" for file in files)])
    portable = text.replace(str(build), "BUILD").replace(str(CLONE), "CLONE")
    return hashlib.sha256(portable.encode()).hexdigest()


def check(unit: Unit, build: Path, passes: Path) -> str:
    """Returns "remembered", "clean" or "faulty"."""
    key = key_of(unit, build)
    if key and (passes / key).exists():
        return "remembered"
    # clang's own warnings are not the ones that the build turns into errors.
    options = ["--quiet", "--extra-arg=-w", *library_arguments(unit.command[0])]
    options.append(f"--config-file={unit.config}")  # A unity file is not where its sources are.
    result = output_of(["clang-tidy", *options, str(unit.file), "--", *unit.flags], unit.folder)
    if result.returncode != 0:
        print(f"{unit.file.relative_to(CLONE)}:\n{result.stdout}{result.stderr}", flush=True)
        return "faulty"
    if key:
        (passes / key).touch()
    return "clean"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="the folder with compile_commands.json")
    parser.add_argument("--passes", type=Path, required=True, help="the folder that remembers passes")
    parser.add_argument("files", type=Path, nargs="+")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    arguments.passes.mkdir(parents=True, exist_ok=True)

    units = read_units(build)
    chosen = list(dict.fromkeys(units[file] for file in map(Path.resolve, arguments.files) if file in units))
    jobs = int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or len(os.sched_getaffinity(0)))
    with ThreadPoolExecutor(jobs) as pool:
        verdicts = list(pool.map(lambda unit: check(unit, build, arguments.passes), chosen))
    print(", ".join(f"{verdicts.count(word)} {word}" for word in ("clean", "remembered", "faulty")))
    return 1 if "faulty" in verdicts else 0


if __name__ == "__main__":
    sys.exit(main())
