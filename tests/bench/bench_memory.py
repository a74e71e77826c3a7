"""The memory model beside PyTorch's own allocator, on the simulated GPU. Each model is recorded at one batch."""

from __future__ import annotations

import json
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from bench_whatif import PROGRAM, SCRIPT, WITH_GPU, ask

TEXT = "width=1024 length=192"
MODELS = {
    "bert": TEXT,
    "distilbert": f"{TEXT} attention=eager",
    "gpt2": f"{TEXT} precision=bf16",
    "llama": f"{TEXT} recompute=1",
    "t5": f"{TEXT} attention=eager",
    "convolutions": "width=96 length=80",
}
# The script's own figure, whether or not it is recorded.
RUN_AND_TELL = (
    "import runpy, sys, torch; runpy.run_path(sys.argv.pop(1), run_name='__main__');"
    "print('peak', torch.cuda.max_memory_allocated())"
)


def peak_of(model, batch, steps=2, launcher=()):
    """None where it ran out of memory."""
    arguments = f"model={model} {MODELS[model]} batch={batch} steps={steps}".split()
    command = [WITH_GPU, *launcher, sys.executable, "-c", RUN_AND_TELL, SCRIPT, *arguments]
    variables = {"SIMGPU_MEMORY_GIB": "12", "SIMGPU_LARGEST_COPY_MIB": "1", "SIMGPU_CARD": "h100"}
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    if "OutOfMemoryError" in done.stderr:
        return None
    return int(next(line for line in done.stdout.splitlines() if line.startswith("peak ")).split()[1])


def measure(model, folder):
    path = folder / f"{model}.stepscope"
    recorded = peak_of(model, 8, 20, [PROGRAM, "record", "-o", path, "--"])
    memory = ask("show", path)["memory"]
    largest = memory["largest_batch"]
    peaks = {batch: peak_of(model, batch, 20 if batch == 8 else 2) for batch in (8, 32, largest)}
    errors = [
        ask("whatif", path, "--change", f"batch_size={batch}")["peak_bytes"] / peak - 1
        for batch, peak in peaks.items()
        if peak and batch != 8
    ]
    is_tight = peak_of(model, math.floor(largest / 0.9) + 1) is None
    print(f"{model}: named {memory['named_share']:.1%}; errors {[f'{error:+.2%}' for error in errors]}; ", end="")
    print(f"batch {largest} fits: {bool(peaks[largest])}, within 10%: {is_tight}; own {recorded} and {peaks[8]}")
    return memory["named_share"], max(map(abs, errors)), bool(peaks[largest]), is_tight, recorded == peaks[8]


def main(folder, models):
    named, errors, fits, tight, unchanged = zip(*(measure(model, folder) for model in models))
    count = len(models)
    rows = [
        ("Peak that is named", f"at least {min(named):.1%}", "95%", min(named) >= 0.95),
        ("Peak at another batch", f"at most {max(errors):.1%} off", "3%", max(errors) <= 0.03),
        ("Advised batch fits", f"{sum(fits)} of {count}", "all", all(fits)),
        ("Advised batch within 10% of the largest", f"{sum(tight)} of {count}", "all", all(tight)),
        ("Script's own peak unchanged by recording", f"{sum(unchanged)} of {count}", "all", all(unchanged)),
    ]
    for work, figure, target, is_met in rows:
        print(json.dumps({"work": work, "stepscope": figure, "peer": "the allocator", "target": target, "met": is_met}))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), sys.argv[1:] or list(MODELS))
