"""The LibTorch engine beside Trainer: the same model, batches, threads and PyTorch build, interleaved.

Arguments choose families by preset name. Step time is the median over rounds of each run's mean clean step;
memory is the largest peak resident size of the training process, as the kernel counts it.
"""

from __future__ import annotations

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from statistics import median

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("STEPSCOPE_BUILD_DIR") or ROOT / "build") / "bin" / "stepscope"
ROUNDS = int(os.environ.get("STEPSCOPE_BENCH_ROUNDS", "3"))
SMALL_STEP = "--batch 2 --seq-len 128 --steps 7"
# Each has the least speed-up that meets its target. Qwen3 is cut to 4 layers so that it fits a small machine.
CASES = {
    "distilbert-tiny": ("--steps 100", 1.5),
    "distilbert": (SMALL_STEP, 1.0),
    "bert": (SMALL_STEP, 1.0),
    "gpt2": (SMALL_STEP, 1.0),
    "t5-small": (SMALL_STEP, 1.0),
    "qwen3-0.6b": (SMALL_STEP, 1.0),
}


def model_for(preset: str, folder: Path) -> str:
    if preset != "qwen3-0.6b":
        return preset
    config = json.loads((ROOT / "resources/presets/qwen3-0.6b.json").read_text())
    (folder / "config.json").write_text(json.dumps({**config, "num_hidden_layers": 4}))
    return str(folder / "config.json")


def measure(flags: list[str], path: Path) -> tuple[float, float]:
    """Seconds a step and peak bytes."""
    with subprocess.Popen([PROGRAM, "finetune", *flags, "-o", path], stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr is not None
        errors = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, errors
    with closing(sqlite3.connect(path)) as database:
        (seconds,) = database.execute("SELECT avg(duration_ns) / 1e9 FROM steps WHERE step >= 3").fetchone()
    path.unlink()
    return seconds, usage.ru_maxrss * 1024


def compare(preset: str, folder: Path) -> None:
    options, wanted = CASES[preset]
    flags = ["--model", model_for(preset, folder), "--device", "cpu", "--kernels", "off", *options.split()]
    results: dict[str, list[tuple[float, float]]] = {"libtorch": [], "trainer": []}
    for round_number in range(ROUNDS):
        for engine in sorted(results, reverse=round_number % 2 == 1):
            results[engine].append(measure([*flags, "--engine", engine], folder / "run.stepscope"))
    (ours, our_peak), (theirs, their_peak) = (
        (median(seconds for seconds, _ in runs), max(peak for _, peak in runs)) for runs in results.values()
    )
    row = {
        "work": f"Fine-tune step, {preset}",
        "stepscope": f"{ours * 1e3:.1f} ms ({theirs / ours:.2f}x), {our_peak / 1e9:.2f} GB",
        "peer": f"Trainer {theirs * 1e3:.1f} ms, {their_peak / 1e9:.2f} GB",
        "target": f"at least {wanted:g}x, no more memory",
        "met": theirs / ours >= wanted and our_peak <= their_peak,
    }
    print(json.dumps(row), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or CASES:
            compare(name, Path(scratch))
