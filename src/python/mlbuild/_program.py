"""Runs the program mlbuild."""

from __future__ import annotations

import io
import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
from typing import Any, Iterable, Mapping, Sequence


class Error(Exception):
    """mlbuild refused a request, or could not do it."""

    def __init__(self, message: str, hints: Iterable[str] = ()) -> None:
        self.message = message
        self.hints = [hint for hint in hints if hint]
        super().__init__("\n  ".join([message, *self.hints]))


def error_of(answer: Mapping[str, Any]) -> Error:
    return Error(": ".join(filter(None, [answer["place"], answer["error"]])), [answer["hint"]])


def _find_program() -> str:
    """A notebook's kernel often lacks its own environment on PATH."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
    program = shutil.which("mlbuild", path=path)
    if program is None:
        raise Error("the program mlbuild is neither in this Python's environment nor on PATH")
    return program


def _show(lines: Iterable[str]) -> None:
    """Through sys.stderr, which in a notebook is the cell."""
    for line in lines:
        print(line, end="", file=sys.stderr, flush=True)


def call(command: str, words: Sequence[str], shows_progress: bool = False) -> dict[str, Any]:
    """Gives what the command prints with --json. It may say that the command failed."""
    if not all(isinstance(word, str) for word in words):
        raise TypeError("give each label or pattern as an argument of its own, as in build(':a', ':b')")
    with tempfile.TemporaryFile() as printed, subprocess.Popen(
        [_find_program(), command, "--json", *words],
        stdin=subprocess.DEVNULL,
        stdout=printed,
        stderr=subprocess.PIPE,
        # So it gets one interrupt, from here. A second would leave its steps no time to save.
        start_new_session=True,
    ) as process:
        assert process.stderr is not None
        lines = io.TextIOWrapper(process.stderr, errors="replace")
        said: list[str] = []
        take = _show if shows_progress else said.extend
        interrupt = None
        while process.returncode is None:
            try:
                take(lines)
                process.wait()
            except KeyboardInterrupt as caught:
                interrupt = caught
                process.send_signal(signal.SIGINT)
        if interrupt:
            raise interrupt
        printed.seek(0)
        text = printed.read()
    if not text:
        raise Error(f"mlbuild {command} ended with status {process.returncode}", map(str.strip, said))
    answer: dict[str, Any] = json.loads(text)
    if "error" in answer:
        raise error_of(answer)
    return answer
