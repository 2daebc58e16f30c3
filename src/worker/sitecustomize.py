"""Tells mlbuild which modules and distributions Python looks for.

Python lists each folder on its path once and searches the list, so the kernel never sees a failed
import. Without these reports, installing any package would rerun every Python step. A report is a
question about a path that does not exist, which mlbuild's tracer overhears:

    search          Python looks for a name in a folder.
    lists, listed   Between these, a listing of the folder serves only searches that are reported.
    started         So did the listings of the folder that were made before this file ran.
    ready           Start-up is over.

Every other listing counts in full. That is the safe answer for whatever this file does not recognise.
"""

from __future__ import annotations

import os
import sys
from _frozen_importlib_external import FileFinder
from os import access, getcwd  # Bound now, as a step's tests may replace them.

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

_HERE = os.path.dirname(__file__)
_ALL_DISTRIBUTIONS = "*-info"
# At start-up these look for nothing in vain. The second names setuptools, which most steps never use.
_QUIET_MODULES = (__name__, "_distutils_hack")
_IMPORT_CALLS = ("__import__(", "import_module(", "find_spec(")
_LISTING_CALLS = ("listdir", "scandir", "iterdir", "glob(", "walk(", "iter_modules", "walk_packages")


def _report(event: str, name: str = "-", folder: str = "/") -> None:
    try:
        # Not normalised, as `..` may follow a link.
        absolute = folder if folder.startswith("/") else f"{getcwd()}/{folder}"
        if "/" not in name:
            access(f"/run/mlbuild/report/{event}/{name}/{absolute}", os.F_OK)
    except (OSError, ValueError):
        return  # A name that no file can have.


def _with_listing_excused(folder: str, action: Callable[[], Any]) -> Any:
    _report("lists", folder=folder)
    try:
        return action()
    finally:
        _report("listed", folder=folder)


def _watch_imports() -> None:
    finder: Any = FileFinder
    find_spec = finder.find_spec
    fill_cache = finder._fill_cache

    def reporting_find_spec(self: Any, fullname: str, target: Any = None) -> Any:
        _report("search", fullname.rpartition(".")[2], str(self.path))
        return find_spec(self, fullname, target)

    def reporting_fill_cache(self: Any) -> Any:
        # A subclass, or a loader for other endings, may pick entries that no search names.
        if type(self) is finder and all(suffix.startswith(".") for suffix, _ in self._loaders):
            return _with_listing_excused(str(self.path), lambda: fill_cache(self))
        return fill_cache(self)

    finder.find_spec = reporting_find_spec
    finder._fill_cache = reporting_fill_cache


def _is_metadata_module(name: object) -> bool:
    """Whether it is part of importlib.metadata, of its backport, or of a vendored copy of that."""
    return "importlib.metadata" in str(name).replace("_", ".")


def _wanted_group(frame: Any) -> str | None:
    """The group, if the search in this frame serves a call of `entry_points(group=...)`."""
    while frame is not None and _is_metadata_module(frame.f_globals.get("__name__")):
        if frame.f_code.co_name == "entry_points":
            group = frame.f_locals.get("params", {}).get("group")
            return group if isinstance(group, str) and group.isascii() and "/" not in group else None
        frame = frame.f_back
    return None


def _report_distribution(name: str | None, folder: str) -> None:
    _report("search", name.replace("-", "_").replace(".", "_") if name else _ALL_DISTRIBUTIONS, folder)


def _report_group(group: str, folder: str, found: list[Any]) -> None:
    section = f"[{group}]"
    _report("search", section, folder)
    for info in found:
        try:
            has_group = section.encode() in info.joinpath("entry_points.txt").read_bytes()
        except (OSError, KeyError):
            continue
        if has_group:
            # Only the first distribution of a name counts, so one without the group can hide this one.
            for other in sys.path:
                _report_distribution(info.name.rpartition(".")[0].partition("-")[0], str(other))


def _watch_metadata(fast_path: Any) -> None:
    search = fast_path.search

    def reporting_search(self: Any, prepared: Any) -> Iterator[Any]:
        folder = str(self.root)
        group = None if prepared.name else _wanted_group(sys._getframe(1))
        if folder.lower().endswith(".egg"):
            _report("search", "EGG-INFO", folder)
        if not group:
            _report_distribution(prepared.name, folder)
        found: list[Any] = _with_listing_excused(folder, lambda: list(search(self, prepared)))
        if group:
            _report_group(group, folder, found)
        return iter(found)

    fast_path.search = reporting_search


class _MetadataWatcher:
    """A finder that finds nothing. It is asked just before the real ones, once their modules are loaded."""

    def __init__(self) -> None:
        self._watched: set[type] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        return None

    def find_distributions(self, *args: Any, **kwargs: Any) -> Iterator[Any]:
        for name in ["importlib.metadata", *(getattr(finder, "__module__", "") for finder in sys.meta_path)]:
            fast_path = (
                getattr(sys.modules.get(name), "FastPath", None) if _is_metadata_module(name) else None
            )
            if fast_path is not None and fast_path not in self._watched:
                self._watched.add(fast_path)
                _watch_metadata(fast_path)
        return iter(())  # Python 3.8 calls next() on it.


def _read(path: str) -> str:
    with open(path, "rb") as file:
        return file.read().decode(errors="replace")


def _start_up_code() -> str:
    """The `import` lines of .pth files, and the modules outside the standard library that they loaded."""
    code: list[str] = []
    for folder in sys.path:
        if folder.endswith("-packages") and os.path.isdir(folder):
            paths = [f"{folder}/{name}" for name in sorted(os.listdir(folder)) if name.endswith(".pth")]
            for path in filter(os.path.isfile, paths):
                code += [line for line in _read(path).splitlines() if line.startswith("import")]
    standard = os.path.dirname(os.__file__) + "/"
    for name, module in list(sys.modules.items()) if code else []:
        source = getattr(module, "__file__", None)
        if (
            source
            and name not in _QUIET_MODULES
            and ("-packages/" in source or not source.startswith(standard))
        ):
            code.append(_read(source))
    return "\n".join(code)


def _names_imported_by(code: str) -> Iterator[str]:
    for call in _IMPORT_CALLS:
        code = code.replace(call + "'", "\nfrom ").replace(call + '"', "\nfrom ")
    for separator in (";", ":", "\\n", "'", '"'):  # A path file has one line, so it puts more in a string.
        code = code.replace(separator, "\n")
    for statement in code.replace("\t", " ").splitlines():
        keyword, _, rest = statement.strip().partition(" ")
        if keyword in ("import", "from"):
            for clause in rest.split(",") if keyword == "import" else [rest]:
                yield clause.strip().partition(" ")[0].partition(".")[0]


def _report_start_up() -> None:
    """Python runs .pth files before this one, so what they searched for has to be read from their text."""
    try:
        code = _start_up_code()
    except OSError:
        return
    if any(call in code for call in _LISTING_CALLS) or any(map(_is_metadata_module, sys.modules)):
        return
    imported = {name.partition(".")[0] for name in sys.modules}
    imported.update(filter(str.isidentifier, _names_imported_by(code)))
    names = [*sorted(imported - set(sys.builtin_module_names)), "*.pth", "usercustomize"]
    for folder in sys.path:
        for name in names:
            _report("search", name, folder)
        _report("started", folder=folder)


def _hand_over() -> None:
    """Run the sitecustomize that this file stands in front of, if there is one."""
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


sys.path[:] = [folder for folder in sys.path if folder != _HERE]
_watch_imports()
sys.meta_path.insert(0, _MetadataWatcher())
if not sys.flags.no_site:  # Else the program itself has been running, and may have listed anything.
    _report_start_up()
_report("ready")
_hand_over()
