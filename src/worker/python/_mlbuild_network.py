"""Tells mlbuild what an observed step's connections are for. worker/network_use.cpp reads the words.

The tracer sees each connection, but not who made it. These reports add that:

    purpose     The words stand for this thread's connections until the next such report. `-` is for none.
    network     The words go into the trace, with or without a connection.

A connection that has no purpose counts in full.
"""

from __future__ import annotations

import os
import sys
from _thread import _local

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_TRACKERS = ("wandb", "mlflow", "comet_ml", "neptune", "clearml", "aim", "dvclive")
# These connect for their callers, as the standard library does.
_TRANSPORTS = ("requests", "urllib3", "httpx", "httpcore", "httpx2", "httpcore2", "sentry_sdk", "botocore")
_HUB_TELEMETRY = ("huggingface_hub.utils._telemetry", "huggingface_hub.utils._detect_agent")
_UNPINNED_HUB = ["other", "the Hugging Face Hub"]
_STANDARD = os.path.dirname(os.__file__) + "/"
_CACHE = os.path.join(os.environ.get("HOME", ""), ".cache")

_thread_state = _local()
_report: Callable[[str, str], None]


def _tell(event: str, words: list[str]) -> None:
    _report(event, "\t".join(words).replace("/", "\n") or "-")


def _call_for(purpose: list[str], call: Callable[[], Any]) -> Any:
    outer = getattr(_thread_state, "purpose", [])
    if outer or not purpose:
        return call()
    _thread_state.purpose = purpose
    _tell("purpose", purpose)
    try:
        return call()
    finally:
        _thread_state.purpose = []
        _tell("purpose", [])


def _purpose_of_caller() -> list[str]:
    frame: Any = sys._getframe(1)
    asks_hub = False
    while frame:
        # To ask for a workspace frame's code would make all of that code count.
        module, path = str(frame.f_globals.get("__name__")), str(frame.f_globals.get("__file__"))
        package = module.partition(".")[0]
        if package in _TRACKERS:
            return ["tracker"]
        if module in _HUB_TELEMETRY:
            return ["harmless"]
        # Offline, transformers answers its own questions about a model from the cache.
        if package == "transformers" and (
            asks_hub or frame.f_code.co_name in ("has_file", "auto_conversion")
        ):
            return ["hub"]
        asks_hub = asks_hub or package == "huggingface_hub"
        is_standard = path.startswith(_STANDARD) and "-packages/" not in path
        if not is_standard and package not in (*_TRANSPORTS, "huggingface_hub", __name__):
            break
        frame = frame.f_back
    return []


def _wrap(owner: Any, name: str, purpose_of: Callable[..., list[str]]) -> None:
    from functools import wraps

    function = getattr(owner, name, None)
    if function is None:
        return

    @wraps(function)
    def with_purpose(*args: Any, **params: Any) -> Any:
        try:
            purpose = purpose_of(*args, **params)
        except Exception:  # The call itself says what is wrong with its arguments.
            purpose = []
        return _call_for(purpose, lambda: function(*args, **params))

    setattr(owner, name, with_purpose)


def _watch_socket(module: Any) -> None:
    def of_lookup(host: Any, *args: Any, **params: Any) -> list[str]:
        if host in ("localhost", module.gethostname()):
            return ["harmless"]
        return _purpose_of_caller() or ["other", str(host)]

    _wrap(module, "getaddrinfo", of_lookup)
    _wrap(module, "getfqdn", lambda name="": ["harmless"])
    for name in ("connect", "connect_ex"):
        _wrap(module.socket, name, lambda self, address: _purpose_of_caller())


def _ask_hub(repository: str, entries: list[str], params: dict[str, Any]) -> list[str]:
    """Only a download into the usual cache can be served from a pin."""
    constants = sys.modules["huggingface_hub.constants"]
    prefix = {"model": "", "dataset": "datasets/"}.get(params.get("repo_type") or "model")
    if (
        prefix is None
        or params.get("local_dir")
        or params.get("force_download")
        or os.path.expanduser(params.get("cache_dir") or constants.HF_HUB_CACHE)
        != f"{_CACHE}/huggingface/hub"
        or params.get("endpoint") not in (None, constants.ENDPOINT)
    ):
        return _UNPINNED_HUB
    for entry in entries:
        _tell("network", ["asks", prefix + repository, str(params.get("revision") or "main"), entry])
    return ["hub"]


def _of_hub_file(repo_id: str, filename: str, **params: Any) -> list[str]:
    return _ask_hub(repo_id, [os.path.join(params.get("subfolder") or "", filename)], params)


def _of_hub_snapshot(repo_id: str, **params: Any) -> list[str]:
    def patterns(name: str) -> list[str]:
        given = params.get(name) or []
        return [each + "*" * each.endswith("/") for each in ([given] if isinstance(given, str) else given)]

    if params.get("local_files_only") and not params.get("allow_patterns"):
        return []  # transformers finds its folder in the cache this way.
    ignored = patterns("ignore_patterns")
    return _ask_hub(
        repo_id, ["!".join([each, *ignored]) for each in patterns("allow_patterns") or "*"], params
    )


def _of_hub_answer(response: Any, *args: Any, **params: Any) -> list[str]:
    """A connection that was opened for a download stays open, and may then serve any call."""
    purpose = getattr(_thread_state, "purpose", []) or _purpose_of_caller()
    if purpose in ([], _UNPINNED_HUB) or (
        purpose == ["hub"] and response.request.method not in ("GET", "HEAD")
    ):
        _tell("network", _UNPINNED_HUB)
    return []


def _of_torch_download(url: str, dst: Any, *args: Any, **params: Any) -> list[str]:
    folder, name = os.path.split(dst)
    may_hold_secret = "?" in url or "@" in url
    return ["torch", name, url] if folder == f"{_CACHE}/torch/hub/checkpoints" and not may_hold_secret else []


WHEN_LOADED: dict[str, Callable[[Any], None]] = {
    "socket": _watch_socket,
    "huggingface_hub.file_download": lambda module: _wrap(module, "hf_hub_download", _of_hub_file),
    "huggingface_hub._snapshot_download": lambda module: _wrap(module, "snapshot_download", _of_hub_snapshot),
    "huggingface_hub.utils._http": lambda module: _wrap(module, "hf_raise_for_status", _of_hub_answer),
    "torch.hub": lambda module: _wrap(module, "download_url_to_file", _of_torch_download),
}


def install(report: Callable[[str, str], None]) -> None:
    global _report
    _report = report
    if "socket" in sys.modules:
        _watch_socket(sys.modules["socket"])
