"""No secret reaches a file that people post, by whichever way it came in."""

from __future__ import annotations

import json
import os
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from conftest import Stepscope

PACKAGE = Path(__file__).resolve().parents[2] / "core" / "python"
ARGUMENTS = ["--api_keys", "madeUp_a", "madeUp_b", "--opts", "wandb.key", "madeUp_pair", "--max_new_tokens", "77"]
SCRIPT = """
import argparse, torch
argparse.ArgumentParser().parse_known_args()
class Config:
    model_type = "toy"
    def to_dict(self):
        return {"credentials": {"value": "madeUp_nested"}, "api_keys": ["madeUp_list"], "pad_token_id": 4321}
model = torch.nn.Linear(2, 2)
model.config = Config()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(30):
    with torch.profiler.record_function("get https://host.example/d?sig=madeUp_range"):
        model(torch.ones(1, 2)).sum().backward()
    optimizer.step()
raise RuntimeError("no answer from postgresql://ann:a/madeUp_error@host.example/db")
"""


def stored_text(stepscope: Stepscope, run: Path) -> str:
    """The timeline is compressed in the file, so it is exported."""
    stepscope.run("export", run, "--format", "chrome", "-o", "timeline.json")
    return run.read_bytes().decode("latin-1") + (stepscope.folder / "timeline.json").read_text()


def test_a_recording_holds_no_secret(stepscope: Stepscope, tmp_path: Path) -> None:
    (tmp_path / "train.py").write_text(SCRIPT)
    run = tmp_path / "run.stepscope"
    stepscope.run("record", "-o", run, "--", sys.executable, "train.py", *ARGUMENTS, status=1)
    text = stored_text(stepscope, run)
    assert "madeUp" not in text
    assert "--max_new_tokens 77" in text
    assert "ann:***@host.example" in text
    with closing(sqlite3.connect(run)) as database:
        [(config,)] = database.execute("SELECT value FROM facts WHERE key = 'model_config'")
    assert json.loads(config) == {"credentials": {"value": "***"}, "api_keys": ["***"], "pad_token_id": 4321}


@pytest.mark.full
def test_a_standalone_zip_holds_no_secret(tmp_path: Path) -> None:
    (tmp_path / "train.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "stepscope", "record", "--steps", "20", "-o", "run.zip", "--"]
    variables = {**os.environ, "PYTHONPATH": str(PACKAGE)}
    subprocess.run([*command, sys.executable, "train.py", *ARGUMENTS], cwd=tmp_path, env=variables, check=False)
    with zipfile.ZipFile(tmp_path / "run.zip") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert b"madeUp" not in content
    assert b"d?sig=***" in content


def test_an_imported_trace_holds_no_secret(stepscope: Stepscope, tmp_path: Path) -> None:
    ranges = [("user_annotation", "ProfilerStep#0"), ("user_annotation", "load token=madeUp_a"), ("cpu_op", "aten::mm")]
    events = [
        {"ph": "X", "cat": kind, "name": name, "pid": 1, "tid": 1, "ts": 100 + depth, "dur": 1000 - 2 * depth}
        for depth, (kind, name) in enumerate(ranges)
    ]
    (tmp_path / "trace.json").write_text(json.dumps({"traceEvents": events}))
    stepscope.run("import", "trace.json", "-o", "run.stepscope")
    text = stored_text(stepscope, tmp_path / "run.stepscope")
    assert "madeUp" not in text
    assert "load token=***" in text
