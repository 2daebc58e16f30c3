"""Outlines Python files, so that mlbuild can compare two texts function by function.

The input is a file's size on a line and then its bytes, over and over. The output is this Python's minor
version, and then for each file `!` if it does not compile, or else its units, with an empty line after them.
A unit is the module or a function, before those that it holds:

    depth  first line  digest of its header  digest of its body  qualified name

A body leaves out those of its functions, but not their headers. The first line is 0 for a function that the
hook could not name.
"""

from __future__ import annotations

import ast
import gc
import posix
import sys
import warnings
from _blake2 import blake2b  # hashlib would load OpenSSL.
from importlib import import_module
from types import CodeType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

KIND_FLAGS = 0x20 | 0x80 | 0x200  # Generator, coroutine and asynchronous generator.


def digest(text: str) -> str:
    return blake2b(text.encode(errors="backslashreplace"), digest_size=16).hexdigest()


def dump(nodes: list[Any]) -> str:
    """Tells the same as ast.dump, in a fraction of its time: each node's type, and then its fields."""
    words = []
    pending: list[Any] = [nodes]
    for item in pending:
        if isinstance(item, ast.AST):
            words.append(type(item).__name__)
            for field in item._fields:
                pending.append(getattr(item, field, None))
        elif type(item) is list:
            words.append(f"[{len(item)}")
            pending += item
        else:
            words.append(f"={item!r}")
    return "\n".join(words)


def compiled_traits(module: CodeType) -> dict[tuple[int, str], str]:
    """What a body decides though it never runs: its function's kind, and which variables it keeps alive."""
    traits = {}
    pending = [module]
    while pending:
        code = pending.pop()
        pending += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        captured = sorted(code.co_freevars)
        traits[code.co_firstlineno, code.co_name] = f"{code.co_flags & KIND_FLAGS} {captured}"
    return traits


def functions_in(node: Any, prefix: str) -> Iterator[tuple[Any, str]]:
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        for child in getattr(node, field, ()):
            if isinstance(child, (ast.FunctionDef, ast.AsyncFunctionDef)):
                yield child, prefix + child.name
            else:
                yield from functions_in(
                    child, f"{prefix}{child.name}." if isinstance(child, ast.ClassDef) else prefix
                )


def units_of(node: Any, name: str, depth: int, traits: dict[tuple[int, str], str]) -> list[str]:
    """Leaves only its header in the tree."""
    inner: list[str] = []
    for function, inner_name in functions_in(node, f"{name}." if name else ""):
        inner += units_of(function, inner_name, depth + 1, traits)
    body = digest(dump(node.body))
    if depth == 0:
        return [f"0 0 - {body} -", *inner]
    line = (node.decorator_list or [node])[0].lineno
    trait = traits.get((line, node.name))
    has_docstring = ast.get_docstring(node, clean=False) is not None
    node.body = [*(node.body[:1] if has_docstring else []), ast.Constant(trait)]
    return [f"{depth} {line if trait else 0} {digest(dump([node]))} {body} {name}", *inner]


def outline(source: bytes) -> list[str]:
    try:
        if not source.isascii():  # The parser passes over a comment's bytes, but a script's reader does not.
            import_module("importlib.util").decode_source(source)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            tree = ast.parse(source)
            code = compile(source, "file", "exec", dont_inherit=True)
        # They are errors under `-W error`, whether or not their lines run.
        tree.body += [ast.Expr(ast.Constant(str(warning.message))) for warning in caught]
        return units_of(tree, "", 0, compiled_traits(code))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ["!"]


def main() -> None:
    gc.disable()
    lines = [str(sys.version_info[1])]
    while size := sys.stdin.buffer.readline():
        lines += [*outline(sys.stdin.buffer.read(int(size))), ""]
    sys.stdout.buffer.write("\n".join([*lines, ""]).encode())
    sys.stdout.buffer.flush()
    posix._exit(0)  # To free the trees takes a tenth of the time.


if __name__ == "__main__":
    main()
