"""Calls the user's train function, and delivers what it returns."""

import ast
import importlib.util
import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any, Dict, Tuple  # noqa: UP035  (the user's Python may be old)


class Context(Dict[str, Any]):  # noqa: UP006
    """Read as context["cpus"] or context.cpus."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def defines_train(path: Path) -> bool:
    body = ast.parse(path.read_bytes(), str(path)).body
    return any(isinstance(node, ast.FunctionDef) and node.name == "train" for node in body)


def find_function() -> Tuple[Path, str]:  # noqa: UP006
    file, _, name = os.environ.get("MLBUILD_FUNCTION", "").partition(":")
    if file:
        return Path(file), name or "train"
    files = [path for path in sorted(Path().glob("*.py")) if defines_train(path)]
    files = files or [path for path in sorted(Path().rglob("*.py")) if defines_train(path)]
    if len(files) != 1:
        found = ", ".join(map(str, files)) or "none does"
        sys.exit(
            f"one Python file of srcs must define train(training_data, parameters, context): {found}; "
            'to choose, set env.MLBUILD_FUNCTION = "file.py:train"'
        )
    return files[0], "train"


def load(path: Path) -> Any:
    sys.path.insert(0, str(path.resolve().parent))
    sys.argv = [str(path)]
    spec: Any = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def plain(value: Any) -> Any:
    """Tensors and arrays as numbers and lists."""
    return value.tolist() if hasattr(value, "tolist") else value


def report(metrics: Any) -> None:
    with open(os.environ["MLBUILD_METRICS"], "a") as file:
        for name, given in metrics.items():
            value = plain(given)
            is_history = isinstance(value, (list, tuple))
            for step, item in enumerate(value if is_history else [value], start=1):
                line = {"step": step, name: item} if is_history else {name: item}
                print(json.dumps(line, default=plain), file=file)


def deliver(artifact: Path, folder: Path) -> None:
    if not artifact.exists():
        sys.exit(f"the function returned the artifact {artifact}, which does not exist")
    if folder.resolve() in (artifact.resolve(), *artifact.resolve().parents):
        return
    if artifact.is_dir():
        shutil.copytree(artifact, folder, dirs_exist_ok=True, copy_function=shutil.copy)
    else:
        shutil.copy(artifact, folder)


def main() -> None:
    training_data, folder = sys.argv[1:]
    path, name = find_function()
    parameters = json.loads(Path(os.environ["MLBUILD_PARAMS"]).read_text())
    context = Context(
        artifact_dir=folder,
        checkpoint_dir=os.environ.get("MLBUILD_CHECKPOINT"),
        cpus=int(os.environ["MLBUILD_CPUS"]),
        gpus=len([gpu for gpu in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if gpu]),
    )
    answer = getattr(load(path), name)(training_data or None, parameters, context)
    if not isinstance(answer, dict) or (answer and not {"artifact", "metrics"} & answer.keys()):
        sys.exit(f'{path}: {name} must return a dict with "artifact" and "metrics", not {answer!r:.80}')
    for key in answer.keys() & {"artifacts", "metric"}:
        sys.exit(f'{path}: {name} returned "{key}"; the keys are "artifact" and "metrics"')
    report(answer.get("metrics") or {})
    if answer.get("artifact") is not None:
        deliver(Path(answer["artifact"]), Path(folder))
    if not any(Path(folder).iterdir()):
        print(f'{path}: {name} returned no "artifact", so no file is kept', file=sys.stderr)


if __name__ == "__main__":
    main()
