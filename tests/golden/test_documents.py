"""The one place that checks wording. STEPSCOPE_UPDATE_GOLDEN=1 rewrites the documents; read their diff."""

import os
from pathlib import Path

import pytest

from ..cli.conftest import build_folder, library, program, stepscope

__all__ = ["build_folder", "library", "program", "stepscope"]

FOLDER = Path(__file__).resolve().parent
GPU_RUN = FOLDER.parent / "fixtures/v2/simulated-gpu.stepscope"
SLOW, REPAIRED = (FOLDER.parent / f"causes/runs/slow_storage{ending}.zip" for ending in ("", "-repaired"))
DOCUMENTS = {
    "gpu-run.txt": ["show", GPU_RUN],
    "comparison.txt": ["compare", SLOW, REPAIRED],
    "comparison.md": ["export", SLOW, REPAIRED, "--format", "markdown", "-o", "-"],
}


@pytest.mark.parametrize("name", DOCUMENTS)
def test_a_document_reads_as_before(stepscope, name):
    text = stepscope.run(*DOCUMENTS[name]).stdout
    if os.environ.get("STEPSCOPE_UPDATE_GOLDEN"):
        (FOLDER / name).write_text(text, encoding="utf-8")
    assert text == (FOLDER / name).read_text(encoding="utf-8")
