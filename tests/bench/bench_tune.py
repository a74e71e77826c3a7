"""`stepscope tune` on other people's scripts, beside train-doctor and beside settings chosen for each script.

STEPSCOPE_CHECKOUTS names a folder with checkouts of pytorch/examples and of karpathy's makemore, minGPT and nanoGPT.
Arguments pick among `cpu`, `gpu` and `healthy`, and among the scripts' folders.
Every result is timed again here, in turns with the unchanged script.
"""

from __future__ import annotations

import json
import os
import pickle
import re
import shutil
import statistics
import struct
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy
from bench_whatif import PROGRAM, SCRIPT, WITH_GPU

BUDGET_SECONDS = "200"
ROUNDS = 2
LEAST_GAIN = 1.03  # A smaller one is lost in the drift between runs.


class Script(NamedTuple):
    folder: str
    command: str
    steps: int
    chosen: tuple[str, ...]  # Sets of changes. The fastest stands for what an expert reaches.


MNIST, RNN = "examples/mnist", "examples/mnist_rnn"
LEAN = "fused_optimizer=true keep_freed_memory=true"
WORKER = "loader_workers=1 threads=1"
ADDER = "projects/adder/adder.py --trainer.num_workers=0"
NANO = "train.py config/train_shakespeare_char.py --compile=False --eval_iters=1"
SMALL_NANO = f"{NANO} --device=cpu --block_size=64 --batch_size=12 --n_layer=4 --n_head=4 --n_embd=128 --dropout=0.0"
ON_CPU = [
    Script(MNIST, "main.py", 50, ("keep_freed_memory=true", "keep_freed_memory=true loader_workers=1")),
    Script(RNN, "main.py", 150, ("keep_freed_memory=true", f"keep_freed_memory=true {WORKER}")),
    Script("makemore", "makemore.py", 150, (LEAN, f"{LEAN} loader_workers=0")),
    Script("minGPT", ADDER, 250, (LEAN, f"{LEAN} {WORKER}")),
    Script("nanoGPT", SMALL_NANO, 60, (LEAN, "keep_freed_memory=true")),
]
ON_GPU = [
    Script(MNIST, "main.py", 300, ("loader_workers=2",)),
    Script("examples/vae", "main.py", 300, ("loader_workers=2",)),  # The simulated cuDNN has no recurrent layers.
    Script("makemore", "makemore.py --device cuda --n-embd 1024 -b 256", 40, ("precision=bf16 fused_optimizer=true",)),
    Script(
        "minGPT",
        f"{ADDER} --model.model_type=gpt2 --trainer.batch_size=512",
        30,
        ("precision=bf16 fused_optimizer=true",),
    ),
    Script("nanoGPT", f"{NANO} --dtype=float32", 40, ("precision=bf16",)),
]
HEALTHY = [
    "model=encoder",
    "model=convolutions width=32 length=32",
    *(f"model={name} batch=8" for name in ("bert", "gpt2", "llama")),
]
KEEPS_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "2147483647"}


def prepare(checkouts, folder):
    """Copies, since the scripts write beside themselves. Their data is made up: only its size matters to speed."""
    for name in (MNIST, RNN, "examples/vae", "makemore", "minGPT", "nanoGPT"):
        shutil.copytree(checkouts / name, folder / name)
    generator = numpy.random.default_rng(0)
    raw = folder / "examples/data/MNIST/raw"
    raw.mkdir(parents=True)
    for part, count in (("train", 60000), ("t10k", 1000)):
        images, labels = (
            generator.integers(*bounds, numpy.uint8) for bounds in ((0, 256, count * 784), (0, 10, count))
        )
        (raw / f"{part}-images-idx3-ubyte").write_bytes(struct.pack(">4I", 2051, count, 28, 28) + images.tobytes())
        (raw / f"{part}-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 2049, count) + labels.tobytes())
    text = folder / "nanoGPT/data/shakespeare_char"
    for part in ("train", "val"):
        generator.integers(0, 65, 100000, numpy.uint16).tofile(text / f"{part}.bin")
    (text / "meta.pkl").write_bytes(pickle.dumps({"vocab_size": 65}))


class Bench:
    def __init__(self, folder, on_gpu):
        self.folder, self.launcher = folder, [WITH_GPU] * on_gpu
        self.variables = {**os.environ, "STEPSCOPE_LIBRARY": str(folder / "library"), "SIMGPU_LARGEST_COPY_MIB": "1"}
        self.variables["PYTHONPATH"] = os.pathsep.join([os.environ.get("STEPSCOPE_PEERS", ""), str(folder / "minGPT")])

    def run(self, script, *tool):
        command = [*self.launcher, *tool, "--", sys.executable, *script.command.split()]
        return subprocess.run(
            command, cwd=self.folder / script.folder, env=self.variables, capture_output=True, text=True
        )

    def tune(self, script):
        """The changes, and the runs that it took."""
        done = self.run(script, PROGRAM, "tune", "--json", "--budget", BUDGET_SECONDS)
        print(done.stderr.partition("contained.")[2].strip(), flush=True)
        result = json.loads(done.stdout)
        return " ".join(re.findall(r"--apply (\S+)", result["command"] or "")), result["runs"]

    def doctor(self, script):
        output = Path(tempfile.mkdtemp(dir=self.folder))
        flags = ["--json", "--quiet", "--no-card", "--out", output, "--steps", "20", "--seconds", "1"]
        done = self.run(script, sys.executable, "-m", "train_doctor", "fix", *flags)
        proven = (json.loads(done.stdout or "{}").get("proven") or {}).get("describe", "")
        changes = [f"loader_workers={count}" for count in re.findall(r"num_workers=(\d+)", proven)]
        changes += ["pin_memory=true"] * ("pin_memory" in proven) + ["cudnn_benchmark=true"] * ("cudnn" in proven)
        return " ".join(changes), len(list(output.rglob("stdout*")))

    def step_seconds(self, script, changes):
        path = Path(tempfile.mkdtemp(dir=self.folder)) / "run.stepscope"
        flags = [word for change in changes.split() for word in ("--apply", change)]
        self.run(script, PROGRAM, "record", "-o", path, "--steps", str(script.steps), "--kernels", "off", *flags)
        durations = json.loads(subprocess.check_output([PROGRAM, "show", path, "--json"]))["steps"]["durations_s"]
        return statistics.mean(durations[len(durations) // 4 :])

    def speedups(self, script, sets_of_changes):
        times = {changes: [] for changes in ("", *sets_of_changes)}
        for _ in range(ROUNDS):
            for changes, measured in times.items():
                measured.append(self.step_seconds(script, changes))
        return {changes: sum(times[""]) / sum(measured) for changes, measured in times.items()}

    def measure(self, script, source):
        (ours, runs), (theirs, their_runs) = self.tune(script), self.doctor(script)
        speedups = self.speedups(script, [ours, theirs, *script.chosen])
        print({changes: round(speedup, 2) for changes, speedup in speedups.items()})
        best = max(1, *(speedups[changes] for changes in script.chosen))
        reaches = best < LEAST_GAIN or speedups[ours] - 1 >= 0.9 * (best - 1)
        row = {"work": f"Tuning {script.folder}, {source}", "target": "90% of the chosen; train-doctor, in fewer runs"}
        row["stepscope"] = f"{speedups[ours]:.2f}x in {runs} runs ({ours or 'no change'})"
        row["peer"] = f"chosen {best:.2f}x; train-doctor {speedups[theirs]:.2f}x in {their_runs} runs"
        print(
            json.dumps({**row, "met": reaches and speedups[ours] >= speedups[theirs] and runs < their_runs}), flush=True
        )


def print_healthy(folder):
    bench = Bench(folder, on_gpu=False)
    bench.variables |= KEEPS_FREED_MEMORY
    common = f"{SCRIPT} steps=5000 fused=1 threads={len(os.sched_getaffinity(0))}"
    false_claims, claims = 0, []
    for each in HEALTHY:
        script = Script(".", f"{common} {each}", 40, ())
        if changes := bench.tune(script)[0]:
            speedup = bench.speedups(script, [changes])[changes]
            claims.append(f"{each}: {changes}, {speedup:.2f}x when timed again")
            false_claims += speedup < LEAST_GAIN
    print(*claims, sep="\n")
    row = {"work": "Gains claimed on healthy scripts, CPU"}
    row["stepscope"] = f"{len(claims)} of {len(HEALTHY)}, of which {false_claims} vanish when timed again"
    print(json.dumps({**row, "peer": "", "target": "none", "met": not claims}), flush=True)


def main(folder, parts):
    if "healthy" in parts:
        print_healthy(folder)
    if "STEPSCOPE_CHECKOUTS" not in os.environ:
        print("The third-party scripts need STEPSCOPE_CHECKOUTS.")
        return
    prepare(Path(os.environ["STEPSCOPE_CHECKOUTS"]), folder)
    for part, source, scripts in (("cpu", "CPU", ON_CPU), ("gpu", "simulated GPU", ON_GPU)):
        picked = [script for script in scripts if script.folder in parts] or scripts
        for script in picked if part in parts else ():
            Bench(folder, on_gpu=part == "gpu").measure(script, source)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), sys.argv[1:] or ["cpu", "gpu", "healthy"])
