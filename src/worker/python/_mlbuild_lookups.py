"""Spares mlbuild's tracer the questions about host paths whose answers it has heard.

An import asks about its file twice. `inspect` asks again for every loaded module, and through realpath about
each folder above it. `makedirs` asks twice at each call. A repeated question goes to the kernel unwatched.
If the answer is new, it is asked once more, watched. Questions that an import is sure to ask ride on the
report of its search.
"""

from __future__ import annotations

import _frozen_importlib_external as importers
import io
import os
import stat
import sys

# Python empties the real ones at exit, when finalizers still run; and a step's tests may replace them.
globals()["__builtins__"] = dict(vars(sys.modules["builtins"]))

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_UNWATCHED_FOLDER = 0x6D6C6275  # See sandbox/preload/unwatched_open.h.
_PLACEHOLDER = stat.S_IFREG  # The mode of a file that only a watched call can read.
_MOST_REMEMBERED = 50_000
_INSTALLATION = (f"{sys.prefix}/", f"{sys.base_prefix}/")
_PACKAGE_ENDINGS = [f"/__init__{suffix}" for suffix in [*importers.EXTENSION_SUFFIXES, ".py"]]

# A step's tests may replace these, and pyfakefs does so in the globals of every module too.
_KERNEL = (os.stat, os.open, os.listdir, os.close, io.FileIO)

_heard: dict[str, tuple[int, ...]] = {}  # Empty for a path that is missing.


def _marks(status: os.stat_result) -> tuple[int, ...]:
    if stat.S_ISDIR(status.st_mode):  # What it holds is another question.
        return (status.st_dev, status.st_ino)
    return (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _is_host_path(path: Any, root: str) -> bool:
    """In the workspace it also matters who asks."""
    return type(path) is str and path.startswith("/") and not path.startswith(root)


def is_installed(path: str, root: str) -> bool:
    """Whether it is in Python's own installation, and that is the host's."""
    return path.startswith(_INSTALLATION) and not path.startswith(root)


def _sparing(ask: Callable[..., os.stat_result], root: str) -> Callable[[Any], os.stat_result]:
    def status_of(path: Any) -> os.stat_result:
        if not _is_host_path(path, root):
            return ask(path)
        if path in _heard:
            try:
                status = ask(path, dir_fd=_UNWATCHED_FOLDER)
                if _marks(status) == _heard[path] and status.st_mode != _PLACEHOLDER:
                    return status
            except FileNotFoundError:
                if not _heard[path]:
                    raise
            except (OSError, NotImplementedError):
                pass
        status = ask(path)
        if len(_heard) < _MOST_REMEMBERED:
            _heard[path] = _marks(status)
        return status

    return status_of


def _is_folder(path: str) -> bool:
    try:
        return stat.S_ISDIR(_KERNEL[0](path, dir_fd=_UNWATCHED_FOLDER).st_mode)
    except (OSError, NotImplementedError):
        return False


def report_search(finder: Any, name: str, root: str, report: Callable[[str, str, str], None]) -> None:
    """Reports a search for a module, and with it the files whose status the finder is about to ask for."""
    folder = finder.path
    answers: dict[str, tuple[int, ...]] = {}
    if _is_host_path(folder, root) and name.isidentifier() and len(_heard) < _MOST_REMEMBERED:
        entries = finder._path_cache  # Empty before the first search.
        is_package = name in entries if entries else _is_folder(f"{folder}/{name}")
        if is_package or not entries or f"{name}.py" in entries:
            for ending in _PACKAGE_ENDINGS if is_package else [".py"]:
                try:
                    answers[ending] = _marks(_KERNEL[0](f"{folder}/{name}{ending}", dir_fd=_UNWATCHED_FOLDER))
                    break
                except FileNotFoundError:
                    answers[ending] = ()
                except (OSError, NotImplementedError):
                    break
    if not any(answers.values()):
        report("search", name, str(folder))
        return
    # An answer that is the same before and after the report is the one that the tracer got.
    report("finds", ",".join([name, *answers]).replace("/", ":"), folder)
    for ending, marks in answers.items():
        _heard[f"{folder}/{name}{ending}"] = marks


def list_unwatched(folder: Any, root: str) -> set[str] | None:
    """For a finder whose searches are reported. None unless it is a folder of the host's."""
    _, open_at, list_folder, close, _ = _KERNEL
    if not _is_host_path(folder, root):
        return None
    try:
        descriptor = open_at(folder, os.O_RDONLY | os.O_DIRECTORY, dir_fd=_UNWATCHED_FOLDER)
        try:
            return set(list_folder(descriptor))
        finally:
            close(descriptor)
    except (OSError, ValueError, NotImplementedError):
        return None


def read_unwatched(path: str) -> bytes:
    """Empty if the file cannot be read so."""
    _, open_at, _, _, file_type = _KERNEL
    try:
        with file_type(open_at(path, os.O_RDONLY, dir_fd=_UNWATCHED_FOLDER)) as file:
            return file.read()
    except (OSError, NotImplementedError):
        return b""


def update_wrapper(wrapper: Any, function: Any) -> None:
    """As in functools, which the step may never import."""
    wrapper.__wrapped__ = function
    for attribute in ("__module__", "__name__", "__qualname__", "__doc__"):
        setattr(wrapper, attribute, getattr(function, attribute))


def _replace(name: str, wrapper: Any) -> None:
    """In os.path, and where it is defined, as that is how pickle finds it."""
    update_wrapper(wrapper, getattr(os.path, name))
    for module in (os.path, sys.modules[wrapper.__module__]):
        setattr(module, name, wrapper)


def _spare_in_realpath(root: str) -> None:
    realpath, lstat = os.path.realpath, os.lstat
    link_status_of = _sparing(lstat, root)

    # The folders of Python's installation do not turn into links, so each is looked at once.
    real_folders = {""}

    def is_real(path: str) -> bool:
        folder, slash, name = path.rpartition("/")
        if not slash or name in ("", ".", "..") or not (folder in real_folders or is_real(folder)):
            return False
        if is_installed(path, root):
            real_folders.add(folder)
        try:
            return not stat.S_ISLNK(link_status_of(path).st_mode)
        except (OSError, ValueError):
            return False

    def sparing_realpath(filename: Any, *args: Any, **kwargs: Any) -> Any:
        # A step's tests may have replaced lstat.
        if type(filename) is str and not args and not kwargs and os.lstat is lstat and is_real(filename):
            return filename
        return realpath(filename, *args, **kwargs)

    _replace("realpath", sparing_realpath)


def _spare_in_test(name: str, holds: Callable[[int], bool], root: str) -> None:
    test, real_stat = getattr(os.path, name), os.stat
    status_of = _sparing(real_stat, root)

    def sparing_test(*args: Any, **kwargs: Any) -> Any:
        if os.stat is not real_stat or len(args) != 1 or kwargs:
            return test(*args, **kwargs)
        try:
            return holds(status_of(args[0]).st_mode)
        except (OSError, ValueError):
            return False

    _replace(name, sparing_test)


def _spare_for_compiled_modules(root: str) -> None:
    """A .pyc file of the host's is no input, as Python checks it against its source, which is one."""
    loader: Any = importers.FileLoader
    get_data = loader.get_data

    def sparing_get_data(self: Any, path: Any) -> Any:
        is_compiled = _is_host_path(path, root) and path.endswith(".pyc") and "/__pycache__/" in path
        return (is_compiled and read_unwatched(path)) or get_data(self, path)

    loader.get_data = sparing_get_data


def spare_in_linecache(linecache: Any, root: str) -> None:
    """`inspect` and `traceback` check the file of each frame of a stack."""
    checkcache, real_stat = linecache.checkcache, os.stat
    status_of = _sparing(real_stat, root)

    def is_current(entry: tuple[Any, ...]) -> bool:
        if len(entry) != 4 or os.stat is not real_stat or not _is_host_path(entry[3], root):
            return False
        try:
            status = status_of(entry[3])
        except (OSError, ValueError):
            return False
        return (status.st_size, status.st_mtime) == entry[:2]

    def sparing_checkcache(filename: Any = None) -> None:
        if not is_current(linecache.cache.get(filename, ())):
            checkcache(filename)

    update_wrapper(sparing_checkcache, checkcache)
    linecache.checkcache = sparing_checkcache


def install(root: str) -> None:
    vars(importers)["_path_stat"] = _sparing(os.stat, root)
    _spare_in_realpath(root)
    _spare_in_test("exists", lambda mode: True, root)
    _spare_in_test("isdir", stat.S_ISDIR, root)
    _spare_for_compiled_modules(root)
