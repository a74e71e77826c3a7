from __future__ import annotations

import contextlib
import json
import sqlite3
import subprocess
from typing import NamedTuple

import pytest
from conformance_cases import CASES, PLACES, Case, Place, why_not_run
from conformance_runs import Outcome, Runner

from ..cli.conftest import build_folder

__all__ = ["build_folder"]


class Cell(NamedTuple):
    """One case in one place."""

    case: Case
    place: Place
    alone: Outcome
    recorded: Outcome
    shown: dict  # What `show --json` says.

    def rows(self, statement: str, *parameters: object) -> list[dict]:
        with contextlib.closing(sqlite3.connect(self.recorded.folder / "run.stepscope")) as database:
            database.row_factory = sqlite3.Row
            return list(map(dict, database.execute(statement, parameters)))


def _cells():
    for place in PLACES:
        for case in sorted(CASES, key=lambda case: case.needs_extras):
            marks = [] if place.name in case.quick else [pytest.mark.full]
            if reason := why_not_run(case, place):
                marks.append(pytest.mark.skip(f"not run: {reason}"))
            yield pytest.param((case, place), id=f"{place.name}-{case.name}", marks=marks)


@pytest.fixture(scope="module")
def runner(build_folder, tmp_path_factory):
    runner = Runner(build_folder, tmp_path_factory.mktemp("conformance"))
    yield runner
    runner.stop()


@pytest.fixture(scope="module", params=list(_cells()))
def cell(request, runner):
    case, place = request.param
    alone, recorded = runner.run(case, place)
    for side, outcome in (("alone", alone), ("recorded", recorded)):
        errors = "\n".join(outcome.text("errors")[-40:])
        assert outcome.statuses == [case.status] * case.ranks, f"The script failed {side}:\n{errors}"
    show = [runner.program, "show", recorded.folder / "run.stepscope", "--json"]
    return Cell(case, place, alone, recorded, json.loads(subprocess.run(show, stdout=subprocess.PIPE).stdout))
