"""Tells mlbuild which modules and distributions Python looks for, and redirects editable installs.

Python lists each folder on its path once and searches the list, so the kernel never sees a failed
import. Without these reports, installing any package would rerun every Python step. A report is a
question about a path that does not exist, which mlbuild's tracer overhears:

    search          Python looks for a name in a folder.
    finds           The same, and it asks about the name with each ending after it. A colon is a slash.
    lists, listed   Between these, a listing of the folder serves only searches that are reported.
    started         So did the listings of the folder that were made before this file ran.
    ready           Start-up is over.
    variable        An environment variable that the program asked for is not set. This serves only hints.
    asks, gets      The workspace's own code asks for a variable; a library gets one that is set.

Every other listing counts in full. That is the safe answer for whatever this file does not recognise.
"""

from __future__ import annotations

import atexit
import os
import sys
from _frozen_importlib_external import FileFinder
from _thread import _local

# Python empties the real ones at exit, when finalizers still run; and a step's tests may replace them.
globals()["__builtins__"] = dict(vars(sys.modules["builtins"]))

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

_HERE = os.path.dirname(__file__)
_ALL_DISTRIBUTIONS = "*-info"
_UNCOUNTED = "uncounted"  # A selection of all distributions that makes none of them an input.
# At start-up these look for nothing in vain. The last two name setuptools, which most steps never use.
_QUIET_MODULES = (
    __name__,
    "_mlbuild_code",
    "_mlbuild_hydra",
    "_mlbuild_lookups",
    "_mlbuild_network",
    "_distutils_hack",
    "_virtualenv",
)
_IMPORT_CALLS = ("__import__(", "import_module(", "find_spec(")
_LISTING_CALLS = ("listdir", "scandir", "iterdir", "glob(", "walk(", "iter_modules", "walk_packages")
# The tracer does not watch /proc. A read through it must be covered by a search that is reported.
_UNWATCHED = "/proc/self/root"

# A step's tests may replace these, and pyfakefs does so in the globals of every module too.
_KERNEL = (os.access, os.getcwd)

_thread_state = _local()
_egg_infos: list[str] = []
_top_levels: dict[str, set[str] | None] = {}


def _report(event: str, name: str = "-", folder: str = "/") -> None:
    access, getcwd = _KERNEL
    try:
        # Not normalised, as `..` may follow a link.
        absolute = folder if folder.startswith("/") else f"{getcwd()}/{folder}"
        if "/" not in name:
            access(f"/run/mlbuild/report/{event}/{name}/{absolute}", 0)
    except (OSError, ValueError):
        return  # A name that no file can have.


def _with_listing_excused(folder: str, action: Callable[[], Any]) -> Any:
    _report("lists", folder=folder)
    try:
        return action()
    finally:
        _report("listed", folder=folder)


def _watch_linecache(module: Any) -> None:
    _lookups.spare_in_linecache(module, _ROOT)
    if _code:
        _code.WHEN_LOADED["linecache"](module)


def _watch_imports() -> None:
    finder: Any = FileFinder
    find_spec = finder.find_spec
    fill_cache = finder._fill_cache

    def reporting_find_spec(self: Any, fullname: str, target: Any = None) -> Any:
        name = fullname.rpartition(".")[2]
        if type(self) is finder:
            _lookups.report_search(self, name, _ROOT, _report)
        else:
            _report("search", name, str(self.path))
        spec = find_spec(self, fullname, target)
        if fullname.endswith(("importlib.metadata", "importlib_metadata")) and spec and spec.loader:
            _once_loaded(spec.loader, _narrow)
        elif fullname == "linecache" and spec and spec.loader:
            _once_loaded(spec.loader, _watch_linecache, is_standard=True)
        elif _code and fullname in _code.WHEN_LOADED and spec and spec.loader:
            _once_loaded(spec.loader, _code.WHEN_LOADED[fullname], is_standard=True)
        elif _hydra and fullname == "hydra._internal.config_loader_impl" and spec and spec.loader:
            _once_loaded(spec.loader, _hydra.watch)
        elif _network and fullname in _network.WHEN_LOADED and spec and spec.loader:
            _once_loaded(spec.loader, _network.WHEN_LOADED[fullname], is_standard=fullname == "socket")
        return spec

    def reporting_fill_cache(self: Any) -> None:
        # A subclass, or a loader for other endings, may pick entries that no search names.
        if type(self) is not finder or not all(suffix.startswith(".") for suffix, _ in self._loaders):
            fill_cache(self)
            return
        entries = _lookups.list_unwatched(self.path, _ROOT)
        if entries is None:
            _with_listing_excused(str(self.path), lambda: fill_cache(self))
        else:
            self._path_cache = entries

    finder.find_spec = reporting_find_spec
    finder._fill_cache = reporting_fill_cache


def _is_asked_by_workspace() -> bool:
    frame: Any = sys._getframe(2)
    while frame and frame.f_globals.get("__name__") in ("os", "collections.abc", "posixpath"):
        frame = frame.f_back
    file = frame.f_code.co_filename if frame else "<frozen"
    is_library = file.startswith("<frozen") or "-packages/" in file
    return not is_library and (file.startswith(f"{_ROOT}/") or not file.startswith("/"))


def _watch_variables(is_observed: bool) -> None:
    environ: Any = type(os.environ)
    get_item, iterate = environ.__getitem__, environ.__iter__
    reported: set[tuple[str, str]] = set()
    listed: set[Any] = set()

    def reporting_get_item(self: Any, key: Any) -> Any:
        is_set = self.encodekey(key) in self._data
        event = "" if is_set else "variable"
        if key in listed:  # Copying the whole environment asks for nothing.
            listed.discard(key)
        elif is_observed:
            event = "asks" if _is_asked_by_workspace() else event or "gets"
        if event and isinstance(key, str) and (event, key) not in reported:
            reported.add((event, key))
            _report(event, key)
        return get_item(self, key)

    def noting_iterate(self: Any) -> Iterator[Any]:
        for key in iterate(self):
            listed.add(key)
            yield key

    environ.__getitem__ = reporting_get_item
    if is_observed:
        environ.__iter__ = noting_iterate
        _report("asks", "PYTHONPATH")


def _is_metadata_module(name: object) -> bool:
    """Whether it is part of importlib.metadata, of its backport, or of a vendored copy of that."""
    return "importlib.metadata" in str(name).replace("_", ".")


def _report_distribution(name: str | None, folder: str) -> None:
    _report("search", name.replace("-", "_").replace(".", "_") if name else _ALL_DISTRIBUTIONS, folder)


def _watch_metadata(fast_path: Any) -> None:
    search = fast_path.search

    def reporting_search(self: Any, prepared: Any) -> Iterator[Any]:
        folder = str(self.root)
        if folder.startswith(f"{_UNWATCHED}/") and getattr(_thread_state, "is_uncounted", False):
            return iter(search(self, prepared))
        if folder.lower().endswith(".egg"):
            _report("search", "EGG-INFO", folder)
        selection = getattr(_thread_state, "selection", None)
        if selection and not prepared.name:
            _report("search", selection.search, folder)
        else:
            _report_distribution(prepared.name, folder)
        return iter(_with_listing_excused(folder, lambda: list(search(self, prepared))))

    fast_path.search = reporting_search


def _peek(info: str, name: str) -> str:
    """A file of a distribution's metadata, which does not become an input by this read."""
    try:
        path = os.path.join(info if os.path.isabs(info) else os.path.join(_KERNEL[1](), info), name)
        if _lookups.is_installed(path, _ROOT):
            return str(_lookups.read_unwatched(path).decode(errors="replace"))
        return _read(_UNWATCHED + path if os.path.isdir(_UNWATCHED) else path)
    except OSError:
        return ""


def _may_provide(info: str, module: str) -> bool:
    """PythonFolder applies the same rule."""
    if info not in _top_levels:
        names = _peek(info, "top_level.txt").split()
        names = names or [line.lstrip('"') for line in _peek(info, "RECORD").splitlines()]
        _top_levels[info] = {n.partition("/")[0].partition(".")[0].partition(",")[0] for n in names} or None
    provided = _top_levels[info]
    return provided is None or module in provided


def _metadata_folder(distribution: Any) -> str | None:
    """None for one in an egg or an archive, or from another kind of finder."""
    path = getattr(distribution, "_path", None)
    is_plain = isinstance(path, os.PathLike) and str(path).lower().endswith((".dist-info", ".egg-info"))
    return str(path) if is_plain else None


def _distribution_name(info: str) -> str:
    stem = os.path.basename(info).rpartition(".")[0].partition("-")[0]
    return "_".join(filter(None, stem.lower().replace(".", "_").split("_")))


class _Selection:
    """The distributions that can bear on one group of entry points, `[GROUP]`, or one module, `{NAME}`."""

    def __init__(self, search: str, path: list[str]) -> None:
        self.search = search
        self.path = path

    def apply(self, function: Callable[[], Any]) -> Any:
        """Calls a function of importlib.metadata, which then meets only these distributions."""
        outer = getattr(_thread_state, "selection", None)
        _thread_state.selection = self
        try:
            return function()
        finally:
            _thread_state.selection = outer

    def keep(self, distributions: list[Any]) -> Iterator[Any]:
        infos = [_metadata_folder(distribution) for distribution in distributions]
        # Only the first distribution of a name counts, so one without the group can hide one with it.
        names = {_distribution_name(info) for info in infos if info and self._selects(info)}
        for name in sorted(names):
            for folder in self.path:
                _report_distribution(name, str(folder))
        if None in infos:  # Its name is not known here, so any other may hide it.
            for folder in self.path:
                _report_distribution(None, str(folder))
            return iter(distributions)
        return (each for each, info in zip(distributions, infos) if _distribution_name(str(info)) in names)

    def _selects(self, info: str) -> bool:
        if self.search.startswith("["):
            return self.search in _peek(info, "entry_points.txt")
        return _may_provide(info, self.search[1:-1])


def _is_plain_name(name: object) -> bool:
    return isinstance(name, str) and name.isascii() and name.isprintable() and "/" not in name


class _Deferred:
    """Stands for an answer about all distributions. For one key, it consults only those that bear on it.

    Any other use makes the whole answer, and so depends on them all.
    """

    def __init__(self, function: Callable[[], Any], brackets: str, empty: Any) -> None:
        self._function = function
        self._brackets = brackets
        self._empty = empty
        self._path = list(sys.path)
        self._answers: dict[str, Any] = {}

    def _answer(self, key: object = None) -> Any:
        narrows = _is_plain_name(key) and _ALL_DISTRIBUTIONS not in self._answers
        search = f"{self._brackets[0]}{key}{self._brackets[1]}" if narrows else _ALL_DISTRIBUTIONS
        if search not in self._answers:
            self._answers[search] = _Selection(search, self._path).apply(self._function)
        return self._answers[search]

    def __getattr__(self, name: str) -> Any:
        if not hasattr(self._empty, name):
            return getattr(self._empty, name)
        if name == "select":
            return lambda **params: self._answer(params.get("group")).select(**params)
        if name == "get":
            return lambda key, default=None: self._answer(key).get(key, default)
        return getattr(self._answer(), name)

    def __getitem__(self, key: Any) -> Any:
        return self._answer(key if isinstance(self._empty, dict) else None)[key]

    def __contains__(self, key: Any) -> bool:
        return key in self._answer(key if isinstance(self._empty, dict) else None)

    def __radd__(self, other: Any) -> Any:
        return other + self._answer()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._empty)


def _forward(name: str) -> None:
    setattr(_Deferred, name, lambda self, *args: getattr(self._answer(), name)(*args))


for _name in "iter len reversed repr str eq ne hash add mul or ror setitem delitem reduce_ex".split():  # noqa: SIM905
    _forward(f"__{_name}__")


def _caller(depth: int = 1) -> str:
    """The module that called the function which asks; or, at depth 2, the one that called that."""
    try:
        return str(sys._getframe(depth + 1).f_globals.get("__name__"))
    except ValueError:
        return ""


def _uncounted(distributions: Callable[..., Any], path: list[str]) -> Iterator[Any]:
    """All distributions. Neither the list nor what is read of them becomes an input."""
    if not os.path.isdir(_UNWATCHED):
        return iter(distributions(path=path))
    unwatched = [_UNWATCHED + os.path.join(_KERNEL[1](), folder) for folder in path]
    _thread_state.is_uncounted = True
    try:
        return iter(list(distributions(path=unwatched)))
    finally:
        _thread_state.is_uncounted = False


class _Providers(dict):  # type: ignore[type-arg]
    """The distributions that provide each module. Only the modules that are looked up count."""

    def _count(self, module: object) -> None:
        for folder in sys.path:
            _report("search", f"{{{module}}}" if _is_plain_name(module) else _ALL_DISTRIBUTIONS, str(folder))

    def __getitem__(self, module: Any) -> Any:
        self._count(module)
        return super().__getitem__(module)

    def __contains__(self, module: object) -> bool:
        self._count(module)
        return super().__contains__(module)

    def get(self, module: Any, default: Any = None) -> Any:
        self._count(module)
        return super().get(module, default)


def _narrow(module: Any) -> None:
    """Makes the questions that go through all distributions depend on what is taken from the answer."""
    if not hasattr(module, "distributions") or not hasattr(module, "entry_points"):
        return
    from functools import wraps

    distributions = module.distributions
    entry_points = module.entry_points
    packages_distributions = getattr(module, "packages_distributions", None)

    @wraps(distributions)
    def selected_distributions(**params: Any) -> Any:
        selection = getattr(_thread_state, "selection", None)
        if params:
            return distributions(**params)
        if selection is None:
            # pydantic goes through them all for its one group of entry points.
            if _caller() == "pydantic.plugin._loader":
                return _Selection("[pydantic]", list(sys.path)).apply(selected_distributions)
            # W&B notes what is installed beside its run, which decides nothing.
            if _caller() == "wandb.util" and _caller(2).startswith("wandb."):
                return _uncounted(distributions, sys.path)
            return distributions()
        if selection.search == _UNCOUNTED:
            return _uncounted(distributions, selection.path)
        if not selection.search:
            return iter(())
        found = list(distributions(path=selection.path))
        return iter(found) if selection.search == _ALL_DISTRIBUTIONS else selection.keep(found)

    @wraps(entry_points)
    def selected_entry_points(**params: Any) -> Any:
        if not params:
            return _Deferred(entry_points, "[]", _Selection("", []).apply(entry_points))
        if _is_plain_name(params.get("group")):
            return _Selection(f"[{params['group']}]", list(sys.path)).apply(lambda: entry_points(**params))
        return entry_points(**params)

    module.distributions = selected_distributions
    module.entry_points = selected_entry_points
    if packages_distributions is None:
        return

    @wraps(packages_distributions)
    def selected_packages_distributions() -> Any:
        # Other callers may hand the answer to C code, such as json's, which needs a real dict.
        if _caller().startswith("transformers."):
            return _Deferred(packages_distributions, "{}", {})
        # MLflow changes the answer, and looks up the modules that a logged model imports.
        if _caller() == "mlflow.utils.requirements_utils":
            return _Providers(_Selection(_UNCOUNTED, list(sys.path)).apply(packages_distributions))
        return packages_distributions()

    module.packages_distributions = selected_packages_distributions


def _once_loaded(loader: Any, patch: Callable[[Any], None], is_standard: bool = False) -> None:
    def exec_module(module: Any) -> None:
        del loader.exec_module
        loader.exec_module(module)
        if not is_standard or str(module.__file__).startswith(os.path.dirname(os.__file__)):
            patch(module)

    loader.exec_module = exec_module


def _linked_distributions(context: Any) -> Iterator[Any]:
    """Those of `setup.py develop`, whose metadata lies in the workspace and is rarely among the sources."""
    wanted = getattr(context, "name", None)
    module = sys.modules.get("importlib.metadata") or sys.modules.get("importlib_metadata")
    for info in _egg_infos if module else []:
        own = _in_own_view(info)
        is_wanted = not wanted or _distribution_name(wanted.replace("-", "_") + ".") == _distribution_name(
            info
        )
        if (
            is_wanted
            and os.path.dirname(own) in getattr(context, "path", sys.path)
            and not os.path.exists(own)
        ):
            yield module.Distribution.at(info)  # type: ignore[union-attr]


class _MetadataWatcher:
    """A finder of no modules. It is asked just before the real ones, once their modules are loaded."""

    def __init__(self) -> None:
        self._watched: set[type] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        return None

    def find_distributions(self, context: Any = None, *args: Any, **kwargs: Any) -> Iterator[Any]:
        for name in ["importlib.metadata", *(getattr(finder, "__module__", "") for finder in sys.meta_path)]:
            fast_path = (
                getattr(sys.modules.get(name), "FastPath", None) if _is_metadata_module(name) else None
            )
            if fast_path is not None and fast_path not in self._watched:
                self._watched.add(fast_path)
                _watch_metadata(fast_path)
        return _linked_distributions(context)


def _read(path: str) -> str:
    with open(path, "rb") as file:
        return file.read().decode(errors="replace")


def _start_up_code() -> str:
    """What .pth and .start files run, and the modules outside the standard library that they loaded."""
    code: list[str] = []
    for folder in sys.path:
        if folder.endswith("-packages") and os.path.isdir(folder):
            paths = [f"{folder}/{name}" for name in sorted(os.listdir(folder))]
            for path in filter(os.path.isfile, (path for path in paths if path.endswith(".pth"))):
                code += [line for line in _read(path).splitlines() if line.startswith("import")]
            for path in filter(os.path.isfile, (path for path in paths if path.endswith(".start"))):
                code += [f"import {line.strip()}" for line in _read(path).lstrip("\ufeff").splitlines()]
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


def _in_own_view(path: str) -> str:
    """Where the step has what the workspace has at `path`. Python's own installation stays where it is."""

    def is_within(folder: str) -> bool:
        return f"{path}/".startswith(f"{folder}/")

    if not _WORKSPACE or not _ROOT or not is_within(_WORKSPACE) or is_within(_ROOT):
        return path
    if any(is_within(top) and top.startswith(f"{_WORKSPACE}/") for top in (sys.prefix, sys.base_prefix)):
        return path
    return _ROOT + path[len(_WORKSPACE) :]


def _redirect_path_files(folder: str) -> None:
    """Puts the step's own folders on sys.path, each where its line of a .pth file would have put it."""
    last = folder
    for name in sorted(_with_listing_excused(folder, lambda: os.listdir(folder))):
        if name.startswith(".") or not name.endswith(".pth") or not os.path.isfile(f"{folder}/{name}"):
            continue
        for line in _read(f"{folder}/{name}").splitlines():
            if not line.strip() or line.startswith(("#", "import ", "import\t")):
                continue
            real = os.path.normpath(os.path.join(folder, line.rstrip()))
            own = _in_own_view(real)
            if own != real and real in sys.path:
                sys.path[sys.path.index(real)] = own
            elif own != real and own not in sys.path:
                sys.path.insert(sys.path.index(last) + 1, own)
            if own in sys.path:
                last = max(last, own, key=sys.path.index)
        if name == "easy-install.pth":
            _find_egg_links(folder)


def _find_egg_links(folder: str) -> None:
    _report("search", "*.egg-link", folder)
    for name in sorted(_with_listing_excused(folder, lambda: os.listdir(folder))):
        if name.endswith(".egg-link"):
            project = os.path.join(folder, _read(f"{folder}/{name}").partition("\n")[0].strip())
            info = os.path.normpath(f"{project}/{name.rpartition('.')[0].replace('-', '_')}.egg-info")
            if _in_own_view(info) != info and os.path.isdir(info):
                _egg_infos.append(info)


def _redirect_finders() -> None:
    """The import hooks of setuptools and of `editables`, which hatch and pdm use, keep tables of paths."""
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):
            tables = [getattr(module, "MAPPING", {}), getattr(module, "NAMESPACES", {})]
        elif name == "editables.redirector":
            tables = [module.RedirectingFinder._redirections]
        else:
            continue
        for table in tables:
            for key, place in table.items():
                table[key] = _in_own_view(place) if isinstance(place, str) else list(map(_in_own_view, place))


def _redirect_editable_installs() -> None:
    for folder in [folder for folder in sys.path if folder.endswith("-packages")]:
        try:
            _redirect_path_files(folder)
        except OSError:
            continue  # Python passes over what it cannot read, too.
    _redirect_finders()


def _detach(name: str) -> Any:
    """Imports one of the hook's modules, and puts a copy in its place.

    At exit Python clears the globals of each module that is still alive, while the step's finalizers still
    call into the hook. The globals of a module that is gone stay as they are.
    """
    copy = type(sys)(name)
    vars(copy).update(vars(__import__(name)))
    sys.modules[name] = copy
    return copy


def _report_mlflow_store(folder: str) -> None:
    """Tell mlbuild if the script's MLflow store was not the one in the step's `folder`."""
    try:
        tracking = sys.modules.get("mlflow.tracking._tracking_service.utils")
        if folder and tracking and tracking.get_tracking_uri() != f"sqlite:///{folder}/mlflow.db":
            open(f"{folder}/mlflow.db-elsewhere", "w").close()
    except Exception:  # The script must not see an error of this file.
        return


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


_WORKSPACE = _read(f"{_HERE}/workspace") if os.path.exists(f"{_HERE}/workspace") else ""
_ROOT = os.environ.get("MLBUILD_ROOT", "")
_OBSERVED = os.environ.get("MLBUILD_SNAPSHOT")

_code: Any = None
if _OBSERVED and sys.version_info >= (3, 8) and sys.implementation.name == "cpython":
    _code = _detach("_mlbuild_code")
_hydra = _detach("_mlbuild_hydra") if os.environ.get("MLBUILD_OVERRIDDEN") else None
_network = _detach("_mlbuild_network") if os.environ.get("MLBUILD_SNAPSHOT") else None
if _network:
    _network.install(_report)
_lookups = _detach("_mlbuild_lookups")
_lookups.install(_ROOT)

sys.path[:] = [folder for folder in sys.path if folder != _HERE]
_watch_imports()
_watch_variables(bool(_OBSERVED))
atexit.register(_report_mlflow_store, os.path.dirname(os.environ.get("MLBUILD_WARNINGS", "")))
sys.meta_path.insert(0, _MetadataWatcher())
if not sys.flags.no_site:  # Else the program itself has been running, and may have listed anything.
    _report_start_up()
    _redirect_editable_installs()
if "importlib.metadata" in sys.modules:
    _narrow(sys.modules["importlib.metadata"])
_report("ready")
if _code and not sys.flags.no_site:
    _code.install(_ROOT, _report)
_detach(__name__)
_hand_over()
if _code and not sys.flags.no_site:
    _code.await_main_script()
