"""Copies into TREE the libraries of the engine or the trainer there. src/packaging/package runs this."""

import argparse
import json
import tempfile
from pathlib import Path

import backend
import bundle

LARGEST_ENGINE = 30_000_000


def bundle_engine(tree: Path, build: Path, source: bundle.Environments) -> None:
    on_demand = [Path(line).name for line in (build / "libraries-loaded-on-demand").read_text().splitlines()]
    headers = ["httplib.h", "toml++/toml.h", "xxhash.h", "zlib.h"]
    packages = bundle.carry_libraries(tree, tree / "lib/mlbuild", source, headers, on_demand, [])
    for file in bundle.programs_and_libraries(tree):
        bundle.make_runtime_private(file)
    bundle.copy_licences(packages, tree / "share/doc/mlbuild/licenses")

    # auditwheel cannot judge the trainer, whose libtorch lies in another wheel.
    with tempfile.TemporaryDirectory() as folder:
        wheel = backend.write_wheel(tree, Path(folder))
        report = " ".join(bundle.output_of("auditwheel", "show", wheel).split())
        if f'consistent with the following platform tag: "{backend.PORTABLE}"' not in report:
            raise SystemExit(report)
        if (size := wheel.stat().st_size) > LARGEST_ENGINE:
            raise SystemExit(f"the engine has grown to {size:,} bytes")


def bundle_trainer(tree: Path, source: bundle.Environments) -> None:
    """It shares its C++ runtime with libtorch, which knows it only by the usual name. So it has its own."""
    external = ["libtorch_cpu.so", "libc10.so"]
    packages = bundle.carry_libraries(
        tree, tree / "lib/mlbuild/torch", source, ["boost/beast.hpp"], [], external
    )
    bundle.copy_licences(packages, tree / "share/doc/mlbuild/licenses-of-the-trainer")
    identity = tree / "lib/mlbuild/trainer.json"
    identity.write_text(json.dumps(json.loads(identity.read_text()) | {"folders": []}, indent=2) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("component", choices=["engine", "trainer"])
    for name in ("tree", "build"):
        parser.add_argument(name, type=Path)
    parser.add_argument("environments", type=Path, nargs="+")
    arguments = parser.parse_args()
    source = bundle.Environments(arguments.environments)
    if arguments.component == "engine":
        bundle_engine(arguments.tree, arguments.build, source)
    else:
        bundle_trainer(arguments.tree, source)


if __name__ == "__main__":
    main()
