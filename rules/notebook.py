"""Runs a notebook through papermill, on this Python."""

from __future__ import annotations

import ast
import contextlib
import json
import logging
import os
import re
import sys
from pathlib import Path
from typing import Any


def without_times(notebook: Any) -> Any:
    """So that a notebook that repeats gives the same bytes."""
    notebook["metadata"].pop("papermill", None)
    for number, cell in enumerate(notebook["cells"]):
        cell["id"] = f"cell-{number}"
        cell["metadata"].pop("papermill", None)
        cell["metadata"].pop("execution", None)
    return notebook


def statements_of(cells: list[Any]) -> list[ast.stmt]:
    from IPython.core.inputtransformer2 import TransformerManager  # type: ignore[import-not-found]

    statements = []
    for cell in cells:
        code = re.sub(r"\A\s*%%(time|capture)\b.*\n", "", cell["source"])
        with contextlib.suppress(SyntaxError):  # The kernel reports it.
            statements += ast.parse(TransformerManager().transform_cell(code)).body
    return statements


def reads(code: ast.AST, name: str) -> bool:
    nodes = list(ast.walk(code))
    names = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    # A magic or a shell line has the name in a string, and so has a pandas query.
    pattern = (r"\b" if names & {"get_ipython", "eval", "exec"} else "@") + re.escape(name) + r"\b"
    texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    updates = any(isinstance(node, ast.AugAssign) and name in bound_by(node.target) for node in nodes)
    return name in names or updates or any(re.search(pattern, text) for text in texts)


def bound_by(target: ast.AST) -> set[str]:
    return {n.id for n in ast.walk(target) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}


def assigned_value(statement: ast.stmt, name: str) -> ast.expr | None:
    is_assignment = isinstance(statement, (ast.Assign, ast.AnnAssign))
    targets = getattr(statement, "targets", None) or [getattr(statement, "target", statement)]
    is_assigned = is_assignment and any(name in bound_by(target) for target in targets)
    return getattr(statement, "value", None) if is_assigned else None


def why_ignored(name: str, before: list[ast.stmt], after: list[ast.stmt], is_given_otherwise: bool) -> str:
    """The statements are those that run before and after papermill sets the param."""
    for statement in before:
        is_assignment = isinstance(statement, (ast.Assign, ast.AnnAssign))
        if is_assignment and reads(statement, name) and assigned_value(statement, name) is None:
            return 'a value is computed from its default; move that below the cell tagged "parameters"'
    functions = [statement for statement in before if isinstance(statement, (ast.FunctionDef, ast.ClassDef))]
    is_read = is_given_otherwise or any(reads(function, name) for function in functions)
    for statement in after:
        is_read = is_read or any(reads(statement, word) for word in (name, "globals", "locals", "vars"))
        value = assigned_value(statement, name)
        is_constant = value is not None and not any(isinstance(node, ast.Name) for node in ast.walk(value))
        if is_constant or (value is not None and not is_read):
            return f'a cell assigns to it; keep `{name} = ...` only in the cell tagged "parameters"'
    return "" if is_read else "no cell reads it; use the name that the notebook has for it, or remove it"


def imports_own_module(statements: list[ast.stmt], folder: Path) -> bool:
    names = []
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            names += [getattr(node, "module", None) or alias.name for alias in node.names]
    tops = {name.split(".")[0] for name in names}
    return "sys" in tops or any((folder / top).is_dir() or (folder / f"{top}.py").exists() for top in tops)


def parameters_for(source: str, other_ways: dict[str, str]) -> dict[str, Any]:
    """Exits if a param would be ignored. `other_ways` has the file, or "environ", that also gives one."""
    cells = json.loads(Path(source).read_text(encoding="utf-8"))["cells"]
    code = "\n".join(cell["source"] for cell in cells)
    start, end = 0, 0
    # papermill puts the params after the one cell, or in place of the other.
    for tag, kept in (("parameters", 1), ("injected-parameters", 0)):
        places = [place for place, cell in enumerate(cells) if tag in cell["metadata"]["tags"]]
        if places:
            start, end = places[0] + kept, places[0] + 1
    before, after = statements_of(cells[:start]), statements_of(cells[end:])
    # A file may hold keys for other steps, so it is enough that the notebook uses one of them.
    used_ways = {way for name, way in other_ways.items() if any(reads(line, name) for line in after)}
    has_helpers = bool(other_ways) and imports_own_module(before + after, Path(source).parent)
    parameters = {}
    for name, value in json.loads(Path(os.environ["MLBUILD_PARAMS"]).read_text()).items():
        way = other_ways.get(name)
        is_opened = "MLBUILD_PARAMS" in code or (way is not None and (way in code or has_helpers))
        if name.isidentifier():
            problem = why_ignored(name, [] if is_opened else before, after, is_opened or way in used_ways)
            if problem:
                sys.exit(f"{source} would ignore the param {name}: {problem}")
        if name.isidentifier() or not is_opened:
            parameters[name] = value
    return parameters


def main() -> None:
    result, source, *other_ways = sys.argv[1:]
    del sys.path[0]  # The user's files must not shadow the modules that run them.
    try:
        import ipykernel.kernelspec  # type: ignore[import-not-found]
        import papermill  # type: ignore[import-not-found]
    except ImportError as error:
        sys.exit(f"{error}; the rule notebook needs: pip install papermill ipykernel")
    kernel = Path.home() / ".local/share/jupyter/kernels/mlbuild"
    kernel.mkdir(parents=True)
    (kernel / "kernel.json").write_text(json.dumps(ipykernel.kernelspec.get_kernel_dict()))

    parameters = parameters_for(source, dict(word.split("=", 1) for word in other_ways))
    logging.getLogger("papermill").setLevel(logging.ERROR)
    try:
        papermill.execute_notebook(
            source,
            result,
            parameters,
            kernel_name="mlbuild",
            language="python",
            progress_bar=False,
            stdout_file=sys.stdout,
            stderr_file=sys.stderr,
            cwd=os.path.dirname(source) or None,
        )
    except papermill.PapermillExecutionError as error:
        sys.exit(f"{source}: {error}")
    executed = without_times(json.loads(Path(result).read_text(encoding="utf-8")))
    executed["metadata"]["kernelspec"] = {"name": "python3", "display_name": "Python 3", "language": "python"}
    Path(result).write_text(json.dumps(executed, indent=1) + "\n")


if __name__ == "__main__":
    main()
