"""The example notebook, through a real kernel."""

import json
import os
from pathlib import Path

from jupyter_client.manager import start_new_kernel

ROOT = Path(__file__).resolve().parents[2]


def test_cells_end_in_reports_and_runs_give_tables(program, library, tmp_path):
    variables = {
        **os.environ,
        "PYTHONPATH": str(ROOT / "core/python"),
        "STEPSCOPE_PROGRAM": str(program),
        "STEPSCOPE_LIBRARY": str(library),
        "IPYTHONDIR": str(tmp_path / ".ipython"),
        "OMP_NUM_THREADS": "1",
    }
    manager, client = start_new_kernel(startup_timeout=300, cwd=str(tmp_path), env=variables)

    def shown_by(code):
        messages = []
        reply = client.execute_interactive(code, output_hook=messages.append, timeout=300)["content"]
        assert reply["status"] == "ok", reply
        return [message["content"]["data"] for message in messages if "data" in message["content"]]

    cells = json.loads((ROOT / "examples/slow_loader.ipynb").read_text())["cells"]
    try:
        _, [block], _, [magic], [comparison], [table] = (
            shown_by("".join(cell["source"])) for cell in cells if cell["cell_type"] == "code"
        )
        [facts] = shown_by(
            "len(from_disk.steps), 'input_bound' in list(from_disk.findings.id),"
            " bool(from_disk.kernels.time_s.sum() > 0), list(stepscope.compare('from-disk', 'in-memory').runs.name)"
        )
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    # The quick run can end before its CPU load is sampled.
    for output, name, charts in ((block, "from-disk", 3), (magic, "in-memory", 2), (comparison, "in-memory", 5)):
        assert output["text/html"].startswith('<div class="stepscope')
        assert output["text/html"].count("<svg") >= charts
        assert name in output["text/plain"]
    assert "data_s" in table["text/html"]
    assert facts["text/plain"] == "(40, True, True, ['in-memory'])"
