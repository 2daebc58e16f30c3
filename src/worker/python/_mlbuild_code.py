"""Tells mlbuild which reads of a Python file under `may_read` only loaded its code, and what of that ran.

Without these reports every byte of a file counts, which is the answer for whatever is not recognised here.

    overlook, overlooked   Between these, this thread learns of the file only that it is there.
    code                   What was used of its code; action/code_use.h lists the words. A word
                           `<TOKEN` makes every byte count, unless `>TOKEN` follows.
    whole                  Every byte counts after all.

Once this has vouched for a load, it has to report every way in which a function's body can come to matter.
"""

from __future__ import annotations

import _frozen_importlib_external as importers
import os
import sys
from _thread import _local

from _mlbuild_lookups import update_wrapper

# Python empties the real ones at exit, when finalizers still run; and a step's tests may replace them.
globals()["__builtins__"] = dict(vars(sys.modules["builtins"]))

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from types import CodeType, FrameType
    from typing import Any

_VERSION = f"python{sys.version_info[0]}.{sys.version_info[1]}"
_TOOL = 4  # Of sys.monitoring. The lower ones are for debuggers, coverage and profilers.
_IS_FUNCTION = 1  # CO_OPTIMIZED, which a class's body lacks.
_LONGEST_PATH = 2000  # A report adds to it, and has to fit in PATH_MAX.
# Libraries ask whether such files exist and then leave them alone.
_SOURCE_ENDINGS = (".py", ".yaml", ".yml", ".json", ".toml", ".cfg", ".ini", ".md")
_CODE_ATTRIBUTES = frozenset(["__code__", "gi_code", "cr_code", "ag_code"])
# These read only a function's arguments and kind from its code, and those always count.
_SIGNATURE_READERS = frozenset(
    [
        ("inspect", "_has_code_flag"),
        ("inspect", "_signature_from_function"),
        ("inspect", "_signature_is_functionlike"),
        ("inspect", "isawaitable"),
    ]
)
# Python reports no function that starts inside one of these callbacks.
_TRACING_EVENTS = ("sys.settrace", "sys.setprofile", "sys.monitoring.register_callback")
_QUOTING_MODULES = ("traceback", "warnings", "_py_warnings")

_root = ""
_report: Callable[[str, str, str], None]
_monitoring: Any = None
_thread_state = _local()
_loaded: dict[str, set[str]] = {}  # Paths, by the name that their code objects have.
_awaited: dict[str, tuple[str, str]] = {}  # Scripts that have been read and are about to run.
_functions: dict[int, tuple[CodeType, str]] = {}  # With its path, by the identity of a code object.
_asked: set[int] = set()
_audit_hooks: list[tuple[Any, Any]] = []  # The step's own: what was added, and the hook that it calls.
# Unlike `id`, it is not audited, so to report an audit hook's start does not start it again.
_identity = object.__hash__
_get_frame, _call_tracing = sys._getframe, sys.call_tracing  # `sys` is emptied at exit too.
_is_blind = False


def _in_snapshot(path: Any, endings: str | tuple[str, ...] = ".py") -> str:
    """Its absolute path, if it is such a file of the snapshot; else empty."""
    if not isinstance(path, str) or not path.endswith(endings) or len(path) > _LONGEST_PATH:
        return ""
    try:
        absolute = path if path.startswith("/") else f"{os.getcwd()}/{path}"
    except (OSError, TypeError):  # The folder is gone, or `os` has been emptied at exit.
        return ""
    return absolute if absolute.startswith(_root) and len(absolute) <= _LONGEST_PATH else ""


def _overlooking(path: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if not path:
        return function(*args, **kwargs)
    _report("overlook", "-", path)
    try:
        return function(*args, **kwargs)
    finally:
        _report("overlooked", "-", path)


def _replace(owner: Any, name: str, wrapper: Any) -> None:
    """Under the function's own name and where it is defined, as that is how pickle finds it."""
    update_wrapper(wrapper, getattr(owner, name))
    setattr(next(each for each in getattr(owner, "__mro__", [owner]) if name in vars(each)), name, wrapper)


def _overlook_in(owner: Any, name: str, argument: int = 0) -> Any:
    """For a function that tells nothing of the content of the file that it is given."""
    function = getattr(owner, name, None)
    if not isinstance(function, type(_overlook_in)):
        return function

    def overlooking(*args: Any, **kwargs: Any) -> Any:
        given = args[argument] if len(args) > argument else None
        if type(given).__name__ == "PosixPath":
            given = str(given)
        return _overlooking(_in_snapshot(given, _SOURCE_ENDINGS), function, *args, **kwargs)

    _replace(owner, name, overlooking)
    return overlooking


def _caller(depth: int) -> FrameType | None:
    try:
        return _get_frame(depth + 1)
    except ValueError:
        return None


def _place_of(frame: FrameType | None) -> tuple[object, str]:
    return (frame.f_globals.get("__name__"), frame.f_code.co_name) if frame else (None, "")


def _count_all(paths: set[str]) -> None:
    for path in list(paths):
        _report("code", "0+", path)


def _go_blind() -> None:
    """From now on, functions may start unseen."""
    global _is_blind
    _is_blind = True
    for paths in list(_loaded.values()):
        _count_all(paths)
    # A tracer must not be entered from here: coverage.py holds a lock while it registers.
    _audit.__cantrace__ = False  # type: ignore[attr-defined]
    for added, hook in list(_audit_hooks):
        added.__cantrace__ = getattr(hook, "__cantrace__", False)


def _report_start(code: CodeType) -> Any:
    if _identity(code) in _functions:
        _report("code", str(code.co_firstlineno), _functions[_identity(code)][1])
    return _monitoring.DISABLE


def _on_start(code: CodeType, _offset: int) -> Any:
    if _is_blind:
        return _report_start(code)
    # A signal's handler may run meanwhile, and has to be seen.
    return _call_tracing(_report_start, (code,))


def _on_collection(phase: str, info: dict[str, int]) -> None:
    """A finalizer that runs inside the callback is not seen."""
    if phase == "stop" and info["collected"] and _place_of(_caller(1)) == (__name__, "_on_start"):
        _go_blind()


def _watch(code: CodeType, path: str) -> None:
    _loaded.setdefault(code.co_filename, set()).add(path)
    if _is_blind:
        _count_all({path})
        return
    pending = [code]
    while pending:
        each = pending.pop()
        pending += [constant for constant in each.co_consts if type(constant) is type(code)]
        # A lambda or a comprehension is part of what holds it.
        if each.co_flags & _IS_FUNCTION and not each.co_name.startswith(("<", "__annotate__")):
            _functions[_identity(each)] = (each, path)
            _monitoring.set_local_events(_TOOL, each, _monitoring.events.PY_START)
        if each.co_name == "__del__" or {"weakref", "finalize", "gc"} & {*each.co_names}:
            callbacks = __import__("gc").callbacks
            callbacks += [] if _on_collection in callbacks else [_on_collection]


def _count_code(code: CodeType) -> None:
    """Someone has a code object, and may do anything with it and with those inside it."""
    if _identity(code) in _asked or code.co_filename not in _loaded:
        return
    if _identity(code) in _functions:
        _asked.add(_identity(code))
        _report("code", f"{code.co_firstlineno}+", _functions[_identity(code)][1])
    elif code.co_name == "<module>":
        _count_all(_loaded[code.co_filename])


def _on_attribute(owner: Any, name: str) -> None:
    if name not in _CODE_ATTRIBUTES or getattr(_thread_state, "is_asking", False):
        return
    _thread_state.is_asking = True
    try:
        code = getattr(owner, name)
    finally:
        _thread_state.is_asking = False
    if code.co_filename in _loaded and _place_of(_caller(2)) not in _SIGNATURE_READERS:
        _count_code(code)


def _await(path: str) -> None:
    """Every byte counts unless `_on_exec` comes to close what is opened here."""
    token = os.urandom(8).hex()
    _awaited[os.path.normpath(path)] = (path, token)
    _report("code", f"<{token}", path)
    _report("overlook", "-", path)


def _on_open(name: Any, *_: Any) -> None:
    path = _in_snapshot(name)
    if (
        path
        and _place_of(_caller(2)) == ("runpy", "_get_code_from_file")
        and os.path.normpath(path) not in _awaited
    ):
        _await(path)


def _on_exec(code: Any) -> None:
    script = os.path.normpath(_in_snapshot(getattr(code, "co_filename", None))) if _awaited else ""
    if script in _awaited and code.co_name == "<module>":
        path, token = _awaited.pop(script)
        _report("overlooked", "-", path)
        _report("code", _VERSION, path)
        _watch(code, path)
        if "usercustomize" not in sys.modules:  # That would have run while the script was overlooked.
            _report("code", f">{token}", path)


def _on_new_code(_bytecode: Any, name: Any, *_: Any) -> None:
    # torch.compile rewrites the code of a frame, which then never starts.
    _count_all(_loaded.get(name, set()))


def _on_marshal(value: Any, *_: Any) -> None:
    if hasattr(value, "co_filename"):
        _count_code(value)


def _on_new_audit_hook() -> None:
    if _place_of(_caller(2)) != (__name__, "add_traceable"):
        _go_blind()


_HANDLERS: dict[str, Callable[..., None]] = {
    "object.__getattr__": _on_attribute,
    "open": _on_open,
    "exec": _on_exec,
    "code.__new__": _on_new_code,
    "marshal.dumps": _on_marshal,
    "sys.addaudithook": _on_new_audit_hook,
    **dict.fromkeys(_TRACING_EVENTS, lambda *_: _go_blind()),
}


def _audit(event: str, args: tuple[Any, ...], find: Callable[[str], Any] = _HANDLERS.get) -> None:
    handler = find(event)
    if handler is not None:
        try:
            handler(*args)
        except (AttributeError, KeyError, TypeError, ValueError, OSError, RecursionError):
            _go_blind()  # To raise would break the call that is audited.


def _watch_audit_hooks() -> None:
    """Python reports functions that start in an audit hook only if the hook allows it. filelock adds one."""
    add = sys.addaudithook

    def add_traceable(hook: Any) -> None:
        if not _is_blind and callable(hook):
            added = __import__("_functools").partial(hook)  # It puts no frame above the hook.
            added.__cantrace__ = True
            _audit_hooks.append((added, hook))
            hook = added
        add(hook)

    _replace(sys, "addaudithook", add_traceable)


def _watch_loads() -> None:
    loader: Any = importers.SourceFileLoader
    get_code, get_data, source_to_code = loader.get_code, loader.get_data, loader.source_to_code

    def reporting_get_code(self: Any, fullname: str) -> Any:
        is_plain = type(self) is loader and (loader.get_data, loader.source_to_code) == (
            get_data,
            source_to_code,
        )
        path = _in_snapshot(self.path) if is_plain and vars(self).keys() == {"name", "path"} else ""
        module, function = _place_of(_caller(1)) if path else (None, "")
        is_to_run = (function, module == "runpy") in (("exec_module", False), ("_get_module_details", True))
        if not is_to_run or module not in ("runpy", importers.__name__):
            return get_code(self, fullname)
        name = self.get_filename(fullname)
        _report("code", _VERSION, path)
        # No .pyc is read or written, as what reads that would not be seen to use the source.
        code = _overlooking(path, lambda: self.source_to_code(self.get_data(name), name))
        _watch(code, path)
        return code

    loader.get_code = reporting_get_code


def _watch_quotes(linecache: Any) -> None:
    getlines, checkcache = linecache.getlines, linecache.checkcache

    def reporting_getlines(filename: Any, module_globals: Any = None) -> Any:
        path = _in_snapshot(filename)
        if (
            path
            and _place_of(_caller(1)) == ("linecache", "getline")
            and _place_of(_caller(2))[0] in _QUOTING_MODULES
        ):
            return _overlooking(path, getlines, filename, module_globals)
        if path:
            _report("whole", "-", path)  # The lines may come from the cache, with no read to be seen.
        return getlines(filename, module_globals)

    def overlooking_checkcache(filename: Any = None) -> None:
        for name in list(linecache.cache) if filename is None else [filename]:
            _overlooking(_in_snapshot(name), checkcache, name)

    linecache.getlines = reporting_getlines
    linecache.checkcache = overlooking_checkcache


def _watch_paths(pathlib: Any) -> None:
    for name in ("exists", "is_file", "is_dir", "is_symlink", "resolve"):
        _overlook_in(pathlib.Path, name)
    glob = pathlib.Path.glob

    def glob_for_one_name(folder: Any, pattern: str) -> Iterator[Any]:
        """Python 3.12 lists a folder even for a plain name, as rootutils gives it to find a project's top."""
        place = str(folder)
        os.access(os.path.join(place, pattern), os.F_OK)
        _report("lists", "-", place)
        try:
            found = list(glob(folder, pattern))
        finally:
            _report("listed", "-", place)
        yield from found

    def narrowing_glob(self: Any, pattern: Any, **options: Any) -> Any:
        is_one_name = isinstance(pattern, str) and pattern.strip(".") and not {*pattern} & {*"*?[/\0"}
        return (
            glob_for_one_name(self, pattern)
            if is_one_name and not options
            else glob(self, pattern, **options)
        )

    _replace(pathlib.Path, "glob", narrowing_glob)


WHEN_LOADED: dict[str, Callable[[Any], None]] = {"linecache": _watch_quotes, "pathlib": _watch_paths}


def _guard_monitoring(name: str) -> None:
    function = getattr(_monitoring, name, None)

    def guarded(tool: int, /, *args: Any) -> Any:
        if tool == _TOOL and getattr(_caller(1), "f_globals", None) is not globals():
            _go_blind()
        return function(tool, *args)  # type: ignore[misc]

    if function:
        setattr(_monitoring, name, guarded)


def install(root: str, report: Callable[[str, str, str], None]) -> None:
    global _root, _report, _monitoring, _is_blind
    _root, _report, _monitoring = root + "/", report, getattr(sys, "monitoring", None)
    _is_blind = _monitoring is None or _monitoring.get_tool(_TOOL) is not None or sys.gettrace() is not None
    if not _is_blind:
        _monitoring.use_tool_id(_TOOL, "mlbuild")
        _monitoring.register_callback(_TOOL, _monitoring.events.PY_START, _on_start)
        for name in ("free_tool_id", "clear_tool_id", "set_local_events"):
            _guard_monitoring(name)
    _audit.__cantrace__ = not _is_blind  # type: ignore[attr-defined]
    sys.addaudithook(_audit)
    _watch_audit_hooks()
    _watch_loads()
    _overlook_in(importers, "_path_is_mode_type")
    if "zipimport" in sys.modules:
        _overlook_in(sys.modules["zipimport"].zipimporter, "__init__", 1)
    for name in ("exists", "lexists", "isfile", "isdir", "islink", "realpath"):
        function = getattr(os.path, name)
        overlooking = _overlook_in(os.path, name)
        setattr(sys.modules[function.__module__], name, overlooking) if overlooking is not function else None
    for name, watch in WHEN_LOADED.items():
        if name in sys.modules:
            watch(sys.modules[name])


def await_main_script() -> None:
    """The interpreter opens it in C, once start-up is over."""
    name = sys.argv[0] if getattr(sys, "argv", None) else ""
    path = _in_snapshot(name)
    if path and os.path.isfile(path):
        _await(path)
