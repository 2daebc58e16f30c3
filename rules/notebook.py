"""Runs a notebook through papermill, on this Python."""

import json
import logging
import os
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


def main() -> None:
    result, source = sys.argv[1:]
    del sys.path[0]  # The user's files must not shadow the modules that run them.
    try:
        import ipykernel.kernelspec  # type: ignore[import-not-found]
        import papermill  # type: ignore[import-not-found]
    except ImportError as error:
        sys.exit(f"{error}; the rule notebook needs: pip install papermill ipykernel")
    kernel = Path.home() / ".local/share/jupyter/kernels/mlbuild"
    kernel.mkdir(parents=True)
    (kernel / "kernel.json").write_text(json.dumps(ipykernel.kernelspec.get_kernel_dict()))

    parameters = json.loads(Path(os.environ["MLBUILD_PARAMS"]).read_text())
    cells = json.loads(Path(source).read_text(encoding="utf-8"))["cells"]
    if parameters and not any("parameters" in cell["metadata"].get("tags", []) for cell in cells):
        with open(os.environ["MLBUILD_WARNINGS"], "a") as warnings:
            print(
                f'no cell of {source} has the tag "parameters", so any cell may overwrite the params',
                file=warnings,
            )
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
