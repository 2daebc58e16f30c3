"""Fails a step in which Hydra replaces the override of a file's param, as its record would be wrong."""

from __future__ import annotations

import atexit
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_ROOT = os.environ.get("MLBUILD_ROOT", "")
_OVERRIDDEN = [line.partition("#")[::2] for line in os.environ.get("MLBUILD_OVERRIDDEN", "").splitlines()]
_ABSENT = object()

_files_used: set[str] = set()
_options_chosen: list[str] = []


def _fail(file: str, key: str, cause: str, remedy: str) -> None:
    """Exits at once, as the script could catch an exception."""
    os.write(2, f"the override of {key} in {file} has no effect, as {cause}; {remedy}\n".encode())
    os._exit(1)


def _value_at(config: Any, key: str) -> Any:
    """A key of a mapping may itself hold dots."""
    for name, value in config.items() if isinstance(config, dict) else ():
        if key == str(name):
            return value
        if key.startswith(f"{name}."):
            return _value_at(value, key[len(f"{name}.") :])
    return _ABSENT


def _check(merged: list[tuple[str, str, Any]], composed: Any) -> None:
    """`merged` has the file, the package and the content of each config, in the order of their merging."""
    for place, (file, package, content) in enumerate(merged):
        for key in [key for path, key in _OVERRIDDEN if path == file]:
            name = f"{package}.{key}".lstrip(".")
            given, final = _value_at(content, name), _value_at(composed, name)
            if key == "defaults" or given is _ABSENT or given == final or repr(given) == repr(final):
                continue
            for other, other_package, other_content in reversed(merged[place + 1 :]):
                if final is not _ABSENT and _value_at(other_content, name) == final:
                    entry = f"{other}#{name[len(other_package) :].lstrip('.')}"
                    remedy = f'name "{entry}" in params_from, and override that'
                    _fail(file, key, f"Hydra takes {name} from {other}", remedy)
            remedy = f"remove {name} from the command, or write {name}=${{{{params.{key}}}}} there"
            _fail(file, key, f"the command overrides {name}", remedy)


def _check_choices() -> None:
    """Runs at exit, as a script may compose several configurations."""
    for file, key in _OVERRIDDEN:
        others = [used for used in _options_chosen if os.path.dirname(used) == os.path.dirname(file)]
        if others and file not in _files_used:
            remedy = "name that file in params_from, or have the command choose this one"
            _fail(file, key, f"Hydra chose {others[0]} instead", remedy)


def watch(module: Any) -> None:
    """Patches hydra._internal.config_loader_impl, of Hydra 1.1 or later."""
    loader = getattr(module, "ConfigLoaderImpl", None)
    load_one: Any = getattr(loader, "_load_single_config", None)
    compose: Any = getattr(loader, "_load_configuration_impl", None)
    if loader is None or load_one is None or compose is None:
        return
    to_container = sys.modules["omegaconf"].OmegaConf.to_container
    merged: list[tuple[str, str, Any]] = []

    def noting_load_one(self: Any, default: Any, repo: Any) -> Any:
        loaded = load_one(self, default=default, repo=repo)
        if loaded.path.startswith("file://"):
            path = os.path.join(loaded.path[len("file://") :], default.config_path)
            file = os.path.relpath(path if path.endswith((".yaml", ".yml")) else f"{path}.yaml", _ROOT)
            merged.append((file, default.package or "", to_container(loaded.config)))
            _files_used.add(file)
            if "/" in default.config_path:
                _options_chosen.append(file)
        return loaded

    def checking_compose(self: Any, *args: Any, **kwargs: Any) -> Any:
        merged.clear()
        composed = compose(self, *args, **kwargs)
        _check(merged, to_container(composed))
        return composed

    loader._load_single_config = noting_load_one
    loader._load_configuration_impl = checking_compose
    atexit.register(_check_choices)
