"""publish.py conda|wheel FOLDER NAME VERSION [NEEDS]: adds a tiny package to a channel or a folder of wheels.

A conda package has the program NAME, and a wheel the module NAME. Each tells its version, and
$EDITION if that is set.
"""

import hashlib
import io
import json
import os
import sys
import tarfile
import zipfile
from pathlib import Path

EDITION = os.environ.get("EDITION", "")


def publish_conda(folder: Path, name: str, version: str, needs: list[str]) -> None:
    record: dict[str, object] = {"name": name, "version": version, "build": "0", "build_number": 0}
    record |= {"depends": needs, "subdir": "noarch", "noarch": "generic"}
    files = {
        f"bin/{name}": f"#!/bin/sh\necho {name} {version}{EDITION} $ACTIVATED\n",
        f"etc/conda/activate.d/{name}.sh": "export ACTIVATED=activated\n",
    }
    files |= {"info/files": "\n".join(files), "info/index.json": json.dumps(record)}
    path = folder / "noarch" / f"{name}-{version}-0.tar.bz2"
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:bz2") as archive:
        for member, text in files.items():
            header = tarfile.TarInfo(member)
            header.size, header.mode = len(text), 0o755
            archive.addfile(header, io.BytesIO(text.encode()))
    record |= {"sha256": hashlib.sha256(path.read_bytes()).hexdigest(), "size": path.stat().st_size}
    index = path.with_name("repodata.json")
    packages = json.loads(index.read_text())["packages"] if index.exists() else {}
    index.write_text(json.dumps({"info": {"subdir": "noarch"}, "packages": packages | {path.name: record}}))


def publish_wheel(folder: Path, name: str, version: str, needs: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nProvides-Extra: more\n"
    metadata += "".join(f'Requires-Dist: {other}; extra == "more"\n' for other in needs)
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", f"print('{name} {version}{EDITION}')\n")
        wheel.writestr(f"{info}/METADATA", metadata)
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")


if __name__ == "__main__":
    publish = publish_conda if sys.argv[1] == "conda" else publish_wheel
    publish(Path(sys.argv[2]), sys.argv[3], sys.argv[4], sys.argv[5:])
