"""Saved runs and comparisons, for pandas and for display in a notebook. The native program does the analysis."""

from __future__ import annotations

import io
import json
import os
import subprocess
import sys
from typing import TYPE_CHECKING, Any, Union

from .program import how_to_get_program, native_program

if TYPE_CHECKING:
    import pandas

RunLike = Union["Run", str, "os.PathLike[str]"]


class StepscopeError(RuntimeError):
    """The program is missing, or refused the request."""


def _ask(command: str, *options: str, runs: list[str]) -> str:
    program = native_program()
    if program is None:
        raise StepscopeError(how_to_get_program())
    done = subprocess.run(
        [program, command, *options, "--", *runs], stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8"
    )
    if done.returncode != 0:
        raise StepscopeError(done.stderr.strip().removeprefix("stepscope: "))
    return done.stdout


def _table(records: list[dict[str, Any]]) -> pandas.DataFrame:
    import pandas

    return pandas.DataFrame(records)


class _Shown:
    _command: str

    def _references(self) -> list[str]:
        raise NotImplementedError

    @property
    def summary(self) -> dict[str, Any]:
        """What the command line's `--json` gives."""
        return dict(json.loads(_ask(self._command, "--json", runs=self._references())))

    def html(self) -> str:
        """The report, as a whole page."""
        return _ask("export", "--format=html", "--output=-", runs=self._references())

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        body = self.html().partition("<body>")[2].rpartition("</body>")[0]
        return {"text/html": body, "text/plain": _ask(self._command, runs=self._references())}


class Run(_Shown):
    """A run file, a name in the library, or anything else that `stepscope show` reads."""

    last_recorded: os.PathLike[str] | None = None
    _command = "show"

    def __init__(self, reference: str | os.PathLike[str] | None) -> None:
        self._reference = reference

    def _references(self) -> list[str]:
        if self._reference is None:
            raise StepscopeError("No run is saved yet: its block has not ended, or was part of another recording.")
        return [os.fspath(self._reference)]

    @property
    def steps(self) -> pandas.DataFrame:
        """A row for each step of each rank, with the columns of `stepscope export --format csv`."""
        import pandas

        return pandas.read_csv(io.StringIO(_ask("export", "--format=csv", "--output=-", runs=self._references())))

    @property
    def findings(self) -> pandas.DataFrame:
        """The most important first."""
        return _table(self.summary["findings"])

    @property
    def kernels(self) -> pandas.DataFrame:
        """The longest first; operators for a run on a CPU."""
        return _table(self.summary["kernels"])


class Comparison(_Shown):
    _command = "compare"

    def __init__(self, runs: list[RunLike]) -> None:
        self._runs = [run if isinstance(run, Run) else Run(run) for run in runs]

    def _references(self) -> list[str]:
        return [run._references()[0] for run in self._runs]

    @property
    def runs(self) -> pandas.DataFrame:
        """A row for each run after the baseline."""
        return _table(self.summary["runs"])


def shows_html() -> bool:
    """Whether this is a notebook's kernel, with the program that makes reports."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", bool)()
    return hasattr(shell, "kernel") and native_program() is not None
