"""Predicted steps beside measured ones, for pairs of runs before and after a change.

The model is adjusted on the first half only. An argument names a folder in which to keep and reuse the recordings.
"""

from __future__ import annotations

import functools
import hashlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path
from typing import NamedTuple

sys.path.append(str(Path(__file__).resolve().parents[1] / "cli"))
from constructed import A100, GEMM, Trace

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("STEPSCOPE_BUILD_DIR") or ROOT / "build") / "bin" / "stepscope"
SCRIPT = ROOT / "tests/bench/scripts/changeable.py"
WITH_GPU = ROOT / "tests/simulated_gpu/with-gpu"
TRACES = Path(os.environ.get("STEPSCOPE_RECORDINGS") or ROOT.parent / "shared/recordings") / "kineto"
CPU, GPU, REAL = "CPU", "simulated GPU", "real traces"


class Pair(NamedTuple):
    source: str
    before: str
    after: str  # The arguments that differ. `card` picks the simulated GPU.
    changes: str


SMALL_IMAGES = "model=convolutions width=32 length=32"
IMAGES = "model=convolutions width=256 length=64 batch=32"
WIDE = "width=1024 length=256 batch=16"
ADJUSTED_ON = [
    Pair(CPU, "sleep_ms=60", "workers=2", "loader_workers=2"),
    Pair(CPU, f"{SMALL_IMAGES} compute_ms=40", "workers=1", "loader_workers=1"),
    Pair(CPU, "recompute=1", "recompute=0", "grad_checkpointing=false"),
    Pair(CPU, "length=128 real=48", "length=48", "padding=longest"),
    Pair(CPU, "attention=eager length=256 batch=4", "attention=sdpa", "attention=sdpa"),
    Pair(CPU, "width=256 batch=2 length=32 log_ms=15", "fused=1 log_ms=0", "fused_optimizer=true other=0"),
    Pair(CPU, f"{SMALL_IMAGES} batch=8 sleep_ms=30", "batch=16 sleep_ms=0", "batch_size=16 data=0"),
    Pair(GPU, f"{WIDE} sleep_ms=40 sync=1", "workers=2", "loader_workers=2"),
    Pair(GPU, f"{WIDE} log_ms=30 sync=1", "sync=0", "syncs=0"),
    Pair(GPU, WIDE, "precision=bf16", "precision=bf16"),
    Pair(GPU, "width=256 length=1024 attention=eager", "attention=sdpa", "attention=sdpa"),
    Pair(GPU, IMAGES, "card=t4", "gpu=T4"),
    Pair(GPU, f"{IMAGES} sleep_ms=40 sync=1", "precision=tf32 sleep_ms=0", "precision=tf32 data=0"),
    Pair(GPU, f"{WIDE} recompute=1", "recompute=0 batch=32", "grad_checkpointing=false batch_size=32"),
    Pair(REAL, "resnet50_v100_workers0.json.gz", "resnet50_v100_workers4.json.gz", "loader_workers=4"),
]
HELD_OUT = [
    Pair(CPU, "model=bert batch=8 sleep_ms=150", "workers=1", "loader_workers=1"),
    Pair(CPU, "model=llama batch=8 recompute=1", "recompute=0", "grad_checkpointing=false"),
    Pair(CPU, "model=gpt2 batch=4 length=160 real=64", "length=64", "padding=longest"),
    Pair(CPU, "model=bert width=256 batch=1 length=32", "fused=1", "fused_optimizer=true"),
    Pair(CPU, "model=gpt2 batch=4", "batch=12", "batch_size=12"),
    Pair(CPU, "model=llama batch=4 compute_ms=50 log_ms=20", "workers=1 log_ms=0", "loader_workers=1 other=0"),
    Pair(
        CPU,
        "model=bert batch=4 length=128 real=40 recompute=1",
        "length=40 recompute=0",
        "padding=longest grad_checkpointing=false",
    ),
    Pair(GPU, "model=bert width=768 length=384 batch=32 sleep_ms=70 sync=1", "workers=4", "loader_workers=4"),
    Pair(GPU, "model=llama width=2048 length=512 batch=4", "precision=tf32", "precision=tf32"),
    Pair(GPU, "model=gpt2 width=1024 length=512 batch=16", "card=h100", "gpu=H100"),
    Pair(GPU, "model=bert width=1024 length=512 real=200 batch=16", "length=200", "padding=longest"),
    Pair(GPU, "model=llama width=512 length=2048 batch=4 attention=eager", "attention=sdpa", "attention=sdpa"),
    Pair(
        GPU,
        "model=gpt2 width=1536 length=512 batch=16 recompute=1",
        "recompute=0 precision=bf16",
        "grad_checkpointing=false precision=bf16",
    ),
    Pair(
        GPU,
        "model=bert width=1536 length=128 batch=8 sleep_ms=25 sync=1",
        "fused=1 sleep_ms=0",
        "fused_optimizer=true data=0",
    ),
    Pair(
        GPU,
        "model=llama width=1536 length=512 batch=16 sleep_ms=120 sync=1",
        "precision=bf16 workers=1",
        "precision=bf16 loader_workers=1",
    ),
]
REPLAYED = [
    *("resnet50_v100_workers0.json.gz", "resnet50_v100_workers4.json.gz", "cnn_v100_ns_timestamps.json.gz"),
    *("gpt_h100_gradhook_before.json.gz", "gpt_h100_gradhook_after.json.gz", "gpt_h100_8ranks"),
    *("hf_bert_small_h100_forward.json.gz", "hf_qwen05b_h100_forward.json.gz", "toy_mi250_rocm.json.gz"),
]


def ask(*arguments):
    return json.loads(subprocess.check_output([PROGRAM, *map(str, arguments), "--json"]))


def record(folder, source, arguments, kernels, turn):
    """As a zip of journals, which can be analysed again by a later build."""
    options = dict(word.split("=") for word in arguments.split())
    output = folder / f"{hashlib.sha256(f'{source} {arguments} {turn}'.encode()).hexdigest()[:12]}.zip"
    variables = {"PYTHONPATH": str(ROOT / "core/python"), "SIMGPU_CARD": options.pop("card", "a100")}
    variables |= {"SIMGPU_LARGEST_COPY_MIB": "1"} if source == GPU else {"CUDA_VISIBLE_DEVICES": ""}
    script = [sys.executable, SCRIPT, *(f"{key}={value}" for key, value in options.items())]
    command = [sys.executable, "-m", "stepscope", "record", "--kernels", kernels, "-o", output, "--", *script]
    if not output.exists():
        subprocess.run([WITH_GPU] * (source == GPU) + command, env=os.environ | variables, capture_output=True)
    return output


def runs_of(pair, folder, turn):
    if pair.source == REAL:
        return TRACES / pair.before, TRACES / pair.after
    before = record(folder, pair.source, pair.before, "window", turn)
    return before, record(folder, pair.source, f"{pair.before} {pair.after}", "off", turn)


def predicted_and_measured(pair, folder, turn):
    before, after = runs_of(pair, folder, turn)
    result = ask("whatif", before, *(word for change in pair.changes.split() for word in ("--change", change)))
    return result, ask("show", after)["steps"]["mean_s"]


def score(pair, folder):
    """The error, whether the range holds the measurement, and the range's width as a share of the saving."""
    # A shared CPU's speed can move by half between two runs, so the turn with the median measured gain counts.
    turns = [predicted_and_measured(pair, folder, turn) for turn in range(3 if pair.source == CPU else 1)]
    result, measured = sorted(turns, key=lambda turn: turn[1] / turn[0]["measured_s"])[len(turns) // 2]
    predicted, (low, high) = result["predicted_s"], result["range_s"]
    times = (result["measured_s"], result["replayed_s"], predicted, low, high, measured)
    text = "{:.1f} ms, replayed {:.1f}; predicted {:.1f} ({:.1f} to {:.1f}), measured {:.1f}"
    print(f"{pair.source}, {pair.changes}: {text.format(*(1e3 * time for time in times))}")
    return abs(predicted / measured - 1), low <= measured <= high, (high - low) / abs(result["measured_s"] - measured)


def print_row(name, scores):
    errors, hits, widths = zip(*scores)
    error, inside, width = statistics.median(errors), statistics.mean(hits), statistics.median(widths)
    figures = f"median error {error:.1%}; {sum(hits)} of {len(hits)} in range; width {width:.0%} of the saving"
    row = {"work": f"Predicted step, {name}", "stepscope": figures, "peer": "the measured step after the change"}
    print(json.dumps({**row, "target": "7%; 90%; 50%", "met": error <= 0.07 and inside >= 0.9 and width < 0.5}))


def print_replays():
    misses = {}
    for name in REPLAYED:
        result = ask("whatif", TRACES / name)
        misses[name] = abs(result["replayed_s"] / result["measured_s"] - 1)
        print(f"{name}: replayed {misses[name]:.2%} off")
    worst = max(misses.values())
    row = {"work": f"Unchanged replay of {len(misses)} real traces", "stepscope": f"at most {worst:.1%} off"}
    print(json.dumps({**row, "peer": "their measured steps", "target": "2%", "met": worst <= 0.02}))


def print_speed(folder):
    trace = Trace(deviceProperties=[{"id": 0, "name": A100}])
    for step in range(3):
        trace.step(step, 200 * step, 200)
        for start in (200 * step + 0.02 * kernel for kernel in range(10_000)):
            trace.operator("aten::mm", start, 0.015)
            trace.kernel(GEMM, start + 0.01, 0.012, launched=start + 0.002)
    run = folder / "kernels.stepscope"
    run.unlink(missing_ok=True)
    subprocess.run([PROGRAM, "import", trace.save(folder / "kernels.json"), "-o", run], capture_output=True, check=True)
    seconds = {}
    for name, arguments in (("whatif", ("--change", "precision=bf16", "--change", "gpu=H100")), ("show", ())):
        seconds[name] = statistics.median(
            timeit.repeat(functools.partial(ask, name, run, *arguments), number=1, repeat=9)
        )
    row = {"work": "The whole whatif command, 10,000 kernels a step", "stepscope": f"{seconds['whatif']:.3f} s"}
    print(
        json.dumps({**row, "peer": f"show: {seconds['show']:.3f} s", "target": "0.1 s", "met": seconds["whatif"] < 0.1})
    )


def main(folder, halves):
    print_speed(folder)
    if TRACES.exists():
        print_replays()
    for half, pairs in halves.items():
        for source in (CPU, GPU, REAL) if TRACES.exists() else (CPU, GPU):
            if scores := [score(pair, folder) for pair in pairs if pair.source == source]:
                print_row(f"{source}, {half}", scores)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch), {"adjusted on": ADJUSTED_ON, "held out": HELD_OUT})
