"""Makes an installation that was built with conda's libraries need nothing but glibc."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from elftools.elf.elffile import ELFFile

GLIBC = re.compile(r"ld-linux.*|lib(c|m|dl|rt|util|resolv|pthread)\.so\.\d")

# The C++ runtime that the engine carries gets names of its own, for its file and its symbol versions.
# Whatever glibc loads into the process, such as a name service, then takes the system's, and auditwheel does
# not read the versions as demands on the system's. Each name keeps its length, so nothing in the file moves.
PRIVATE_NAMES = {b"libstdc++.so": b"libmlbc++.so", b"GLIBCXX_": b"MLBDCXX_", b"CXXABI_": b"MLBABI_"}


@dataclass(frozen=True)
class Package:
    name: str
    licence: str
    extracted: Path


class Environments:
    """conda environments. A library comes from the first that has it."""

    def __init__(self, prefixes: list[Path]) -> None:
        self.prefixes = [prefix.resolve() for prefix in prefixes]
        self.owners: dict[Path, Package] = {}
        for prefix in self.prefixes:
            for path in prefix.glob("conda-meta/*.json"):
                record = json.loads(path.read_text())
                package = Package(path.stem, record["license"], Path(record["extracted_package_dir"]))
                self.owners.update((prefix / file, package) for file in record["files"])

    def find(self, path: str) -> Path:
        for prefix in self.prefixes:
            if (prefix / path).exists():
                return (prefix / path).resolve()
        raise SystemExit(f"no conda environment has {path}")


def output_of(*words: str | Path) -> str:
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def programs_and_libraries(tree: Path) -> Iterator[Path]:
    for path in sorted(tree.rglob("*")):
        if path.is_file() and path.read_bytes().startswith(b"\x7fELF"):
            yield path


def carry_libraries(
    tree: Path,
    folder: Path,
    source: Environments,
    headers: list[str],
    loaded_on_demand: list[str],
    external: list[str],
) -> set[Package]:
    """Makes the tree's files load copies of all that they need, and gives the packages of those.

    `headers` stand for the libraries that are compiled in.
    """
    shared = ["CLI/CLI.hpp", "nlohmann/json.hpp"]
    packages = {source.owners[source.find(f"include/{header}")] for header in shared + headers}
    seen = set(external)
    wanted = list(loaded_on_demand)
    for file in programs_and_libraries(tree):
        wanted += output_of("patchelf", "--print-needed", file).split()
    folder.mkdir(parents=True, exist_ok=True)
    for name in wanted:
        if name not in seen and not GLIBC.fullmatch(name):
            seen.add(name)
            library = source.find(f"lib/{name}")
            shutil.copyfile(library, folder / name)
            packages.add(source.owners[library])
            wanted += output_of("patchelf", "--print-needed", library).split()
    for file in programs_and_libraries(tree):
        relocate(file, folder, source)
    return packages


def relocate(file: Path, libraries: Path, source: Environments) -> None:
    output_of(source.find("bin/x86_64-conda-linux-gnu-strip"), "--strip-unneeded", file)
    # Unlike RUNPATH, RPATH comes before the user's LD_LIBRARY_PATH.
    search_path = f"$ORIGIN/{os.path.relpath(libraries, file.parent)}"
    output_of("patchelf", "--force-rpath", "--set-rpath", search_path, file)
    # conda writes its prefix into libraries, as the place of their settings. On another machine, anyone
    # might own that path. Slashes keep the length.
    content = file.read_bytes()
    for prefix in map(bytes, source.prefixes):
        content = content.replace(prefix, b"/usr".ljust(len(prefix), b"/"))
    file.write_bytes(content)
    file.chmod(0o755)


def make_runtime_private(file: Path) -> None:
    content = bytearray(file.read_bytes())
    with file.open("rb") as stream:
        names = ELFFile(stream).get_section_by_name(".dynstr")
        place = slice(names["sh_offset"], names["sh_offset"] + names["sh_size"])
    file.unlink()
    name = bytes(file)
    for public, private in PRIVATE_NAMES.items():
        content[place] = content[place].replace(b"\0" + public, b"\0" + private)
        name = name.replace(b"/" + public, b"/" + private)
    renamed = Path(os.fsdecode(name))
    renamed.write_bytes(content)
    renamed.chmod(0o755)


def copy_licences(packages: set[Package], folder: Path) -> None:
    lines = ["The libraries in this package are conda-forge's builds, whose recipes name their sources.", ""]
    for package in sorted(packages, key=lambda package: package.name):
        lines.append(f"{package.name}: {package.licence}")
        if not package.extracted.is_dir():
            raise SystemExit(f"{package.extracted} is gone, and its licence with it; remove its environment")
        for part in ("info/licenses", "share/licenses"):
            if (package.extracted / part).is_dir():
                shutil.copytree(package.extracted / part, folder / package.name, dirs_exist_ok=True)
    (folder / "README").write_text("\n".join(lines) + "\n")
