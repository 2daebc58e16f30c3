"""Builds targets and reads runs from Python, in the workspace around the current folder."""

from __future__ import annotations

import json
import math
import os
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterable, Mapping, Sequence

from ._program import Error, call

if TYPE_CHECKING:
    import pandas

__all__ = ["BuildError", "Error", "Run", "build", "frame", "history", "path", "runs"]


@dataclass(frozen=True)
class Run:
    """One run of a step, as `mlbuild runs --json` has it. A metric that is not finite is NaN."""

    run: int
    label: str
    status: str
    params: dict[str, Any] = field(compare=False)
    metrics: dict[str, float] = field(compare=False)
    id: str = field(repr=False)
    started: str = field(repr=False)
    seconds: float | None = field(repr=False)
    experiment: str | None = field(repr=False)
    user: str | None = field(repr=False)
    build: int | None = field(repr=False)
    error: str | None = field(repr=False)
    note: str | None = field(repr=False)
    tags: list[str] = field(repr=False, compare=False)
    git: dict[str, str | None] = field(repr=False, compare=False)
    upstream_params: dict[str, Any] = field(repr=False, compare=False)


class BuildError(Error):
    """A step failed, or missed a gate. `errors` has the cause for each target."""

    def __init__(self, targets: Mapping[str, Any]) -> None:
        failed = {label: target for label, target in targets.items() if target["status"] == "failed"}
        self.errors: dict[str, str] = {label: target["error"] for label, target in failed.items()}
        message = "\n".join(f"{label}: {error}" for label, error in self.errors.items())
        hints = [hint for target in failed.values() for hint in target["hints"]]
        super().__init__(message or "the build was cancelled", hints)


def _name(run: Run | str | int) -> str:
    return run.id if isinstance(run, Run) else str(run)


def _text(value: object) -> str:
    """The value as --set and --grid take it."""
    if isinstance(value, Run):
        return f"run:{value.id}"
    if isinstance(value, (str, os.PathLike)):
        text = os.fspath(value)
        is_plain = text and not any(mark in text for mark in ",\"'[{") and text == text.strip()
        return text if is_plain else json.dumps(text, ensure_ascii=False)
    if isinstance(value, Mapping):
        items = (f"{json.dumps(key)} = {_item(item)}" for key, item in value.items())
        return "{" + ", ".join(items) + "}"
    if hasattr(value, "tolist"):  # NumPy's and PyTorch's values.
        return _text(value.tolist())
    if isinstance(value, (list, tuple)):
        return "[" + ", ".join(map(_item, value)) + "]"
    return repr(value) if isinstance(value, float) else json.dumps(value)


def _item(value: object) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else _text(value)


def _options(**values: object) -> list[str]:
    """A list repeats its option, and None leaves it out."""
    words = []
    for name, value in values.items():
        for each in value if isinstance(value, (list, tuple)) else [value]:
            if each is not None and each is not False:
                words += [f"--{name}"] if each is True else [f"--{name}", str(each)]
    return words


def _list_runs(words: Sequence[str]) -> list[Run]:
    names = [each.name for each in fields(Run)]
    listed = call("runs", words)["runs"]
    for run in listed:
        run["metrics"] = {
            name: math.nan if value is None else value for name, value in run["metrics"].items()
        }
    return [Run(*[run[name] for name in names]) for run in listed]


def build(
    *labels: str,
    set: Mapping[str, object] | None = None,
    grid: Mapping[str, Iterable[object]] | None = None,
    experiment: str | None = None,
    options: Sequence[str] = (),
) -> dict[str, Run]:
    """Brings targets up to date, and gives their runs and those upstream, by whole label.

    `options` are further words for the command line. It raises BuildError if a step fails.
    """
    if any(isinstance(each, str) for each in (options, *(grid or {}).values())):
        raise TypeError("`options`, and each entry of `grid`, must be a list and not a string")
    words = _options(
        set=[f"{key}={_text(value)}" for key, value in (set or {}).items()],
        grid=[f"{key}={','.join(map(_text, values))}" for key, values in (grid or {}).items()],
        experiment=experiment,
    )
    answer = call("build", [*words, *(labels or ["//..."]), *options], shows_progress=True)
    if not answer["ok"]:
        raise BuildError(answer["targets"])
    ids = {label: target["run"] for label, target in answer["targets"].items() if target.get("run")}
    wanted = list(ids.values())
    batch = 2000  # A command line has a limit.
    by_id = {
        run.id: run
        for first in range(0, len(wanted), batch)
        for run in _list_runs(_options(run=wanted[first : first + batch]))
    }
    return {label: by_id[run] for label, run in ids.items()}


def runs(
    *patterns: str,
    experiment: str | None = None,
    status: str | None = None,
    user: str | None = None,
    where: str | Sequence[str] = (),
    since: str | None = None,
    sort: str | None = None,
    ascending: bool = False,
    limit: int | None = None,
) -> list[Run]:
    """The recorded runs, newest first. The arguments are those of `mlbuild runs`."""
    words = _options(
        experiment=experiment,
        status=status,
        user=user,
        where=where,
        since=since,
        sort=sort,
        ascending=ascending,
        limit=limit,
    )
    return _list_runs([*words, "--", *patterns])


def path(run: Run | str | int) -> Path:
    """A folder with the outputs of a run, a label, a tag or NAME@VERSION. Later builds leave it alone."""
    return Path(call("path", ["--", _name(run)], shows_progress=True)["folder"])


def frame(runs: Iterable[Run] | Mapping[str, Run]) -> pandas.DataFrame:
    """A row for each run, with the columns `params.NAME` and `metrics.NAME` among others."""
    import pandas

    listed = list(runs.values() if isinstance(runs, Mapping) else runs)
    columns = ["run", "label", "status", "experiment", "started", "seconds", "tags", "note"]
    table = pandas.DataFrame({name: [getattr(run, name) for run in listed] for name in columns})
    table["started"] = pandas.to_datetime(table["started"], utc=True)
    params = pandas.DataFrame([{**run.params, **run.upstream_params} for run in listed], index=table.index)
    metrics = pandas.DataFrame([run.metrics for run in listed], index=table.index, dtype=float)
    parts = [table, params.add_prefix("params."), metrics.add_prefix("metrics.")]
    return pandas.concat(parts, axis=1).set_index("run")


def history(run: Run | str | int) -> pandas.DataFrame:
    """Every value that a run reported, in order, with the columns `name`, `step` and `value`."""
    import pandas

    answer = call("history", ["--", _name(run)])
    kinds = {"name": "str", "step": "Int64", "value": "float64"}
    return pandas.DataFrame({name: pandas.Series(answer[name], dtype=kind) for name, kind in kinds.items()})
