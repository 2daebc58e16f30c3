"""Bundles the installation in TREE, and writes a wheel of it. src/packaging/package runs this."""

import argparse
import contextlib
import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

import bundle
from scikit_build_core.build import prepare_metadata_for_build_wheel

CLONE = Path(__file__).resolve().parents[2]
PLATFORM = "manylinux_2_28_x86_64"
LARGEST_WHEEL = 30_000_000


def write_wheel(tree: Path, project: Path, to: Path, pytorch: str = "") -> Path:
    """All of the tree goes below the installer's prefix, so the command is the program itself."""
    with tempfile.TemporaryDirectory() as draft, contextlib.chdir(project):
        info = Path(draft, prepare_metadata_for_build_wheel(draft))
        metadata = (info / "METADATA").read_text()
        if pytorch:
            metadata = re.sub(r"(?m)^(Requires-Dist: torch==).*", rf"\g<1>{pytorch}", metadata)
        (info / "METADATA").write_text(metadata)
        (info / "WHEEL").write_text(
            f"Wheel-Version: 1.0\nGenerator: mlbuild\nRoot-Is-Purelib: false\nTag: py3-none-{PLATFORM}\n"
        )
        if project == CLONE:
            shutil.copytree(
                CLONE / "src/python", draft, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True
            )
        shutil.copytree(tree, info.with_suffix(".data") / "data")
        bundle.output_of(sys.executable, "-m", "wheel", "pack", draft, "--dest-dir", to)
    return to / f"{info.stem}-py3-none-{PLATFORM}.whl"


def package_engine(tree: Path, build: Path, source: bundle.Environments, to: Path) -> None:
    on_demand = [Path(line).name for line in (build / "libraries-loaded-on-demand").read_text().splitlines()]
    headers = ["httplib.h", "toml++/toml.h", "xxhash.h", "zlib.h"]
    packages = bundle.carry_libraries(tree, tree / "lib/mlbuild", source, headers, on_demand, [])
    for file in bundle.programs_and_libraries(tree):
        bundle.make_runtime_private(file)
    bundle.copy_licences(packages, tree / "share/doc/mlbuild/licenses")
    wheel = write_wheel(tree, CLONE, to)
    report = " ".join(bundle.output_of("auditwheel", "show", wheel).split())
    if f'consistent with the following platform tag: "{PLATFORM}"' not in report:
        wheel.unlink()
        raise SystemExit(report)
    if (size := wheel.stat().st_size) > LARGEST_WHEEL:
        raise SystemExit(f"{wheel} has grown to {size:,} bytes")


def package_trainer(tree: Path, source: bundle.Environments, to: Path) -> None:
    """It shares its C++ runtime with libtorch, which knows it only by the usual name. So it has its own."""
    external = ["libtorch_cpu.so", "libc10.so"]
    packages = bundle.carry_libraries(
        tree, tree / "lib/mlbuild/torch", source, ["boost/beast.hpp"], [], external
    )
    bundle.copy_licences(packages, tree / "share/doc/mlbuild-torch/licenses")
    identity = tree / "lib/mlbuild/trainer.json"
    description = json.loads(identity.read_text()) | {"folders": []}
    identity.write_text(json.dumps(description, indent=2) + "\n")
    write_wheel(tree, CLONE / "src/torch", to, description["pytorch"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("component", choices=["engine", "trainer"])
    for name in ("tree", "build", "to"):
        parser.add_argument(name, type=Path)
    parser.add_argument("environments", type=Path, nargs="+")
    arguments = parser.parse_args()
    source = bundle.Environments(arguments.environments)
    if arguments.component == "engine":
        package_engine(arguments.tree, arguments.build, source, arguments.to)
    else:
        package_trainer(arguments.tree, source, arguments.to)


if __name__ == "__main__":
    main()
