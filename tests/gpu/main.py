"""Checks mlbuild on this machine's GPU, and times its trainer beside a tuned PyTorch loop.

It installs mlbuild's wheel into a temporary folder, unless $MLBUILD names the program to check.
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import checks
import speed

from workspace import CLONE, CheckError, Runner, Workspace

LONGEST_SECONDS = 570


def install(runner: Runner, packages: Path, prefix: Path) -> str:
    wheels = [str(wheel.resolve()) for wheel in packages.glob("mlbuild-*.whl")]
    if len(wheels) != 1:
        raise CheckError(f"{packages} must hold one wheel of mlbuild, and holds {len(wheels)}")
    # Without --ignore-installed, pip would remove an mlbuild that this Python already has.
    flags = ["--no-index", "--no-deps", "--ignore-installed", "--disable-pip-version-check"]
    runner.run([sys.executable, "-m", "pip", "install", *flags, "--prefix", str(prefix), *wheels])
    # Debian's pip puts it below local/.
    for program in (prefix / "bin/mlbuild", prefix / "local/bin/mlbuild"):
        if program.exists():
            return str(program)
    raise CheckError("the wheel holds no bin/mlbuild")


def report(name: str, check: Callable[[], str]) -> bool:
    """Prints one row of the table, and what went wrong on standard error."""
    start = time.monotonic()
    try:
        passed, said = True, check()
    except CheckError as error:
        passed, said = False, str(error)
    finding, _, details = said.partition("\n")
    verdict = "ok" if passed else "FAILED"
    print(f"{verdict:<7}{name:<26}{time.monotonic() - start:>4.0f} s  {finding}", flush=True)
    if details:
        print(details, file=sys.stderr, flush=True)
    return passed


def run_all(options: argparse.Namespace, area: Path) -> bool:
    runner = Runner(area / "workspace", LONGEST_SECONDS)
    if given := os.environ.get("MLBUILD"):
        program = os.path.abspath(shutil.which(given) or given)
    else:
        program = install(runner, options.packages, area / "installed")
    workspace = Workspace(runner, program, gpus=0 if options.cpu else 1, scale=options.scale)
    if not report("machine", partial(checks.machine, workspace)):
        return False
    rows = {name: partial(check, workspace) for name, check in checks.ALL.items()}
    timed = speed.REHEARSED if options.cpu else speed.ROWS
    rows |= {row.name: partial(speed.compare, workspace, row) for row in timed}
    failed = [name for name, check in rows.items() if not report(name, check)]
    print(f"{len(failed)} failed" if failed else f"all passed on the {'CPU' if options.cpu else 'GPU'}")
    return not failed


def main() -> int:
    parser = argparse.ArgumentParser(prog="tests/gpu/run", description=__doc__)
    parser.add_argument(
        "packages",
        nargs="?",
        type=Path,
        default=CLONE / "build/packages",
        help="the folder with the wheel; by default build/packages",
    )
    parser.add_argument("--cpu", action="store_true", help="rehearse without a GPU")
    parser.add_argument("--scale", type=float, help="of the data's size; by default 1, and 0.02 with --cpu")
    options = parser.parse_args()
    options.scale = options.scale or (0.02 if options.cpu else 1)
    with tempfile.TemporaryDirectory(prefix="mlbuild-gpu-") as area:
        try:
            return 0 if run_all(options, Path(area)) else 1
        except CheckError as error:
            print(f"error: {error}", file=sys.stderr)
            return 1


if __name__ == "__main__":
    sys.exit(main())
