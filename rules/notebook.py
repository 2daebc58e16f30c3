"""Runs a notebook through papermill, on this Python."""

from __future__ import annotations

import ast
import contextlib
import json
import logging
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
ASSIGNED = 'a cell assigns to it before it is used; keep `{} = ...` only in the cell tagged "parameters"'

# The kernel runs this first. Each statement in `refused` then writes its error to `note`, and raises.
GUARD = """
import ast, IPython
class Guard(ast.NodeTransformer):
    def visit(self, node):
        error = isinstance(node, ast.stmt) and refused.get(ast.dump(node, include_attributes=True))
        code = f"__import__('pathlib').Path({note!r}).write_text({error!r}); raise SystemError({error!r})"
        return ast.parse(code).body if error else self.generic_visit(node)
IPython.get_ipython().ast_transformers.append(Guard())
"""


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


def nodes_seeing(code: ast.AST, name: str) -> Iterator[ast.AST]:
    """Leaves out the bodies of functions that have a variable of their own by that name."""
    yield code
    children = list(ast.iter_child_nodes(code))
    if isinstance(code, FUNCTIONS):
        own = bound_by(code) | {node.arg for node in ast.walk(code.args) if isinstance(node, ast.arg)}
        is_nested = sum(isinstance(node, FUNCTIONS) for node in ast.walk(code)) > 1
        is_global = any(isinstance(node, ast.Global) and name in node.names for node in ast.walk(code))
        children = [code.args] if name in own and not is_nested and not is_global else children
    for child in children:
        yield from nodes_seeing(child, name)


def reads(code: ast.AST, name: str) -> bool:
    nodes = list(nodes_seeing(code, name))
    names = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    # A magic or a shell line has the name in a string, and so has a pandas query.
    pattern = (r"\b" if names & {"get_ipython", "eval", "exec"} else "@") + re.escape(name) + r"\b"
    texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    updates = any(isinstance(node, ast.AugAssign) and name in bound_by(node.target) for node in nodes)
    return name in names or updates or any(re.search(pattern, text) for text in texts)


def bound_by(target: ast.AST) -> set[str]:
    return {n.id for n in ast.walk(target) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}


def assigned_value(statement: ast.AST, name: str) -> ast.expr | None:
    is_assignment = isinstance(statement, (ast.Assign, ast.AnnAssign, ast.For))
    targets = getattr(statement, "targets", None) or [getattr(statement, "target", statement)]
    is_assigned = is_assignment and any(name in bound_by(target) for target in targets)
    return getattr(statement, "value", getattr(statement, "iter", None)) if is_assigned else None


def in_order(nodes: list[Any], name: str) -> Iterator[ast.AST]:
    """The simple statements, and the heads of the others, in the order in which they first run."""
    for node in nodes:
        is_block = isinstance(getattr(node, "body", None), list)
        if not is_block or isinstance(node, (*FUNCTIONS, ast.ClassDef)) or assigned_value(node, name):
            yield node
            continue
        children = list(ast.iter_child_nodes(node))
        if isinstance(node, (ast.For, ast.While)):  # An `if` in a loop may wait for a later turn.
            children.sort(key=lambda child: isinstance(child, ast.If))
        yield from in_order(children, name)


def early_assignments(name: str, before: list[ast.stmt], after: list[ast.stmt]) -> Iterator[ast.AST]:
    """The statements that would replace a param's value before anything but `print` has read it."""
    readers = {name, "globals", "locals", "vars"}
    definitions = [statement for statement in before if isinstance(statement, (*FUNCTIONS, ast.ClassDef))]
    for part in in_order([*definitions, *after], name):
        value = assigned_value(part, name)
        is_read = any(reads(value or part, word) for word in readers)
        calls = [getattr(node.func, "id", "") for node in ast.walk(part) if isinstance(node, ast.Call)]
        if isinstance(part, ast.FunctionDef) and not part.decorator_list and not reads(part.args, name):
            readers |= {part.name} if is_read else set()
        elif is_read and not (isinstance(part, ast.Expr) and calls == ["print"]):
            return
        elif value is not None:
            yield part


def why_ignored(name: str, before: list[ast.stmt], after: list[ast.stmt], is_given_otherwise: bool) -> str:
    """The statements are those that run before and after papermill sets the param."""
    for statement in before:
        is_assignment = isinstance(statement, (ast.Assign, ast.AnnAssign))
        if is_assignment and reads(statement, name) and assigned_value(statement, name) is None:
            return 'a value is computed from its default; move that below the cell tagged "parameters"'
    functions = [statement for statement in before if isinstance(statement, (ast.FunctionDef, ast.ClassDef))]
    words = (name, "globals", "locals", "vars")
    is_read = is_given_otherwise or any(reads(code, word) for code in functions + after for word in words)
    return "" if is_read else "no cell reads it; use the name that the notebook has for it, or remove it"


def imports_own_module(statements: list[ast.stmt], folder: Path) -> bool:
    names = []
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            names += [getattr(node, "module", None) or alias.name for alias in node.names]
    tops = {name.split(".")[0] for name in names}
    return "sys" in tops or any((folder / top).is_dir() or (folder / f"{top}.py").exists() for top in tops)


def parameters_for(source: str, other_ways: dict[str, str]) -> tuple[dict[str, Any], dict[str, str]]:
    """Exits if a param would be ignored. `other_ways` has the file, or "environ", that also gives one.

    Also gives the error for each statement that would make the notebook ignore one, if it ran.
    """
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
    parameters, refused = {}, {}
    for name, value in json.loads(Path(os.environ["MLBUILD_PARAMS"]).read_text()).items():
        way = other_ways.get(name)
        is_opened = "MLBUILD_PARAMS" in code or (way is not None and (way in code or has_helpers))
        if name.isidentifier():
            start_of_error = f"{source} would ignore the param {name}: "
            is_given_otherwise = is_opened or way in used_ways
            problem = why_ignored(name, [] if is_opened else before, after, is_given_otherwise)
            for statement in early_assignments(name, before, after):
                value_nodes = ast.walk(assigned_value(statement, name) or statement)
                if not is_given_otherwise or not any(isinstance(node, ast.Name) for node in value_nodes):
                    problem = ASSIGNED.format(name) if statement in after else problem
                    refused[ast.dump(statement, include_attributes=True)] = start_of_error + ASSIGNED.format(
                        name
                    )
            if problem:
                sys.exit(start_of_error + problem)
        if name.isidentifier() or not is_opened:
            parameters[name] = value
    return parameters, refused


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
    parameters, refused = parameters_for(source, dict(word.split("=", 1) for word in other_ways))
    note = kernel / "error"
    spec = ipykernel.kernelspec.get_kernel_dict()
    if refused:
        guard = kernel / "guard.py"
        guard.write_text(f"refused, note = {refused!a}, {str(note)!a}{GUARD}")
        spec["argv"].append(f"--IPKernelApp.exec_lines=exec(open({str(guard)!r}).read(), dict())")
    (kernel / "kernel.json").write_text(json.dumps(spec))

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
        if not note.exists():
            sys.exit(f"{source}: {error}")
    if note.exists():
        sys.exit(note.read_text())
    executed = without_times(json.loads(Path(result).read_text(encoding="utf-8")))
    executed["metadata"]["kernelspec"] = {"name": "python3", "display_name": "Python 3", "language": "python"}
    Path(result).write_text(json.dumps(executed, indent=1) + "\n")


if __name__ == "__main__":
    main()
