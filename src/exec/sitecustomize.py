"""Tells mlbuild which modules Python looks for.

Python lists each folder on its path once and searches the list, so the kernel never sees a failed
import. Without these reports, installing any package would rerun every Python step. A report is a
question about a path that does not exist, which mlbuild's tracer overhears.
"""

from __future__ import annotations

import os
import sys
from _frozen_importlib_external import FileFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_HERE = os.path.dirname(__file__)


def _report(event: str, name: str, folder: str) -> None:
    try:
        os.access(f"/run/mlbuild/report/{event}/{name}/{os.path.abspath(folder)}", os.F_OK)
    except (OSError, TypeError, ValueError):
        return  # A name that no file can have.


def _watch_imports() -> None:
    finder: Any = FileFinder
    find_spec = finder.find_spec
    fill_cache = finder._fill_cache

    def reporting_find_spec(self: Any, fullname: str, target: Any = None) -> Any:
        _report("search", fullname.rpartition(".")[2], self.path)
        return find_spec(self, fullname, target)

    def reporting_fill_cache(self: Any) -> Any:
        _report("lists", "-", self.path)
        return fill_cache(self)

    finder.find_spec = reporting_find_spec
    finder._fill_cache = reporting_fill_cache


def _wanted_entry_points() -> str | None:
    frame: Any = sys._getframe()
    while frame is not None:
        if frame.f_code.co_name == "entry_points":
            group = frame.f_locals.get("params", {}).get("group")
            return f"[{group}]" if group else None
        frame = frame.f_back
    return None


class _MetadataReporter:
    """A finder that finds nothing, and so hears what importlib.metadata is asked for."""

    def __init__(self) -> None:
        self._listed: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        return None

    def find_distributions(self, context: Any = None) -> tuple[()]:
        name = getattr(context, "name", None)
        wanted = name.replace("-", "_") if name else _wanted_entry_points() or "*-info"
        for folder in map(str, getattr(context, "path", sys.path)):
            _report("search", wanted.replace(".", "_") if name else wanted, folder)
            if folder not in self._listed:
                self._listed.add(folder)
                _report("lists", "-", folder)
        return ()


def _report_start_up() -> None:
    imported = {name.partition(".")[0] for name in sys.modules} - set(sys.builtin_module_names)
    for folder in sys.path:
        _report("started", "-", folder)
        for name in [*sorted(imported), "*.pth", "usercustomize"]:
            _report("search", name, folder)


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
_report_start_up()
_watch_imports()
sys.meta_path.insert(0, _MetadataReporter())
_hand_over()
