"""The build backend that pip calls (PEP 517), and the writer of mlbuild's one wheel.

The engine, the trainer and the Python package are one distribution, so it requires nothing by a name that an
index could give to a stranger. $MLBUILD_TORCH names the release of PyTorch for the trainer, or `none`.
"""

from __future__ import annotations

import base64
import hashlib
import os
import platform
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

CLONE = Path(__file__).resolve().parents[2]
VERSION = re.findall(r"project\(mlbuild VERSION (\S+)", (CLONE / "CMakeLists.txt").read_text())[0]
DIST_INFO = f"mlbuild-{VERSION}.dist-info"
USUAL_PYTORCH = "2.11.0"
PORTABLE = "manylinux_2_28_x86_64"


def pytorch_release() -> str:
    release = os.environ.get("MLBUILD_TORCH") or USUAL_PYTORCH
    if not re.fullmatch(r"none|\d+\.\d+\.\d+", release):
        sys.exit(f'MLBUILD_TORCH is "{release}"; it takes a release such as {USUAL_PYTORCH}, or none')
    return release


def metadata() -> str:
    extras = {"pandas": "pandas"}
    if pytorch_release() != "none":
        extras["torch"] = f"torch=={pytorch_release()}"
    lines = ["Metadata-Version: 2.1", "Name: mlbuild", f"Version: {VERSION}", "Requires-Python: >=3.8"]
    lines += ["Summary: A build system for machine learning", "Description-Content-Type: text/markdown"]
    for extra, requirement in extras.items():
        lines += [f"Provides-Extra: {extra}", f'Requires-Dist: {requirement}; extra == "{extra}"']
    return "\n".join([*lines, "", (CLONE / "README.md").read_text(encoding="utf-8")])


def write_wheel(tree: Path, to: Path) -> Path:
    """All of the tree goes below the installer's prefix, so the command is the program itself."""
    carries_libraries = any(tree.glob("lib/mlbuild/libmlbc++*"))
    tag = "py3-none-" + (PORTABLE if carries_libraries else f"linux_{platform.machine()}")
    files = {f"mlbuild-{VERSION}.data/data/{path.relative_to(tree)}": path for path in tree.rglob("*")}
    files.update({f"mlbuild/{path.name}": path for path in (CLONE / "src/python/mlbuild").iterdir()})
    record = ""
    wheel = to / f"mlbuild-{VERSION}-{tag}.whl"
    with zipfile.ZipFile(wheel, "w") as archive:

        def add(name: str, content: bytes, mode: int = 0o100644) -> str:
            entry = zipfile.ZipInfo(name)
            entry.external_attr = mode << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
            return f'"{name}",sha256={digest},{len(content)}\n'

        for name, path in sorted(files.items()):
            record += add(name, path.read_bytes(), path.stat().st_mode) if path.is_file() else ""
        record += add(f"{DIST_INFO}/METADATA", metadata().encode())
        description = f"Wheel-Version: 1.0\nGenerator: mlbuild\nRoot-Is-Purelib: false\nTag: {tag}\n"
        record += add(f"{DIST_INFO}/WHEEL", description.encode())
        add(f"{DIST_INFO}/RECORD", f"{record}{DIST_INFO}/RECORD,,\n".encode())
    return wheel


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: object = None) -> str:
    Path(metadata_directory, DIST_INFO).mkdir()
    Path(metadata_directory, DIST_INFO, "METADATA").write_text(metadata(), encoding="utf-8")
    return DIST_INFO


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    # pip's PYTHONPATH would hide the packages of the Python that the script installs.
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    if not (CLONE / "build").exists():
        variables["MLBUILD_UNITY"] = "1"
    with tempfile.TemporaryDirectory() as tree:
        if subprocess.call([CLONE / "src/packaging/package", "--tree", tree], env=variables) != 0:
            sys.exit("mlbuild could not be built; the cause is above")
        return write_wheel(Path(tree), Path(wheel_directory)).name


if __name__ == "__main__":
    write_wheel(Path(sys.argv[1]), Path(sys.argv[2]))
