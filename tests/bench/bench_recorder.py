"""What recording costs a script, beside the bare script, torch.profiler and TraceML."""

from __future__ import annotations

import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BOOT_FOLDER = Path(__file__).resolve().parents[2] / "core" / "python" / "stepscope" / "_boot"
LOOP = Path(__file__).resolve().parent / "scripts" / "timed_loop.py"
PEERS = Path(os.environ.get("STEPSCOPE_PEERS") or Path.home() / ".cache" / "stepscope" / "peers")
TOOLS = ("bare", "stepscope", "torch.profiler", "traceml")
HEAVY_STEP_MS = 30


def environment(tool: str, folder: Path) -> dict[str, str]:
    variables = {**os.environ, "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    if tool == "stepscope":
        variables.update(PYTHONPATH=str(BOOT_FOLDER), STEPSCOPE_JOURNAL_DIR=str(folder))
    if tool == "traceml":
        variables.update(PYTHONPATH=str(PEERS))
    return variables


def free_port() -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def run_loop(tool: str, steps: int, heavy_ms: int) -> list[dict[str, float]]:
    """Milliseconds a step and resident memory, for ten blocks of steps that follow the kernel window."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        arguments = [str(folder / "result.json"), tool, str(steps), str(heavy_ms)]
        command = [sys.executable, str(LOOP), *arguments]
        if tool == "traceml":
            ports = ["--master-addr", "127.0.0.1", "--master-port", free_port(), "--aggregator-port", free_port()]
            command = [sys.executable, str(PEERS / "bin" / "traceml"), "run", *ports, str(LOOP), "--args", *arguments]
        done = subprocess.run(command, cwd=folder, env=environment(tool, folder), capture_output=True, text=True)
        if done.returncode or (tool == "stepscope" and count_steps(folder) < steps):
            sys.exit(f"The loop failed under {tool}:\n{done.stdout}{done.stderr}")
        return json.loads((folder / "result.json").read_text())


def count_steps(folder: Path) -> int:
    return sum(path.read_text().count('"type":"step"') for path in folder.glob("*.journal"))


def report(work: str, ours: str, peer: str, target: str, met: bool) -> None:
    print(json.dumps({"work": work, "stepscope": ours, "peer": peer, "target": target, "met": met}), flush=True)


def step_cost(work: str, steps: int, heavy_ms: int, limit_ms: float) -> None:
    times = {tool: statistics.median(block["ms"] for block in run_loop(tool, steps, heavy_ms)) for tool in TOOLS}
    _, ours, profiler, traceml = (times[tool] - times["bare"] for tool in TOOLS)
    report(
        work,
        f"+{ours:.3f} ms",
        f"TraceML +{traceml:.3f} ms, torch.profiler +{profiler:.3f} ms",
        f"at most {limit_ms} ms, and less than TraceML",
        ours <= limit_ms and ours < traceml,
    )


def start_up_cost() -> None:
    """Importing torch varies by more than the recorder costs, so its two parts are timed by themselves."""
    hook_torch = (
        "import sys, time, torch, torch._dynamo; from stepscope.recorder.recorder import Options, Recorder; "
        "start = time.perf_counter(); Recorder(Options(sys.argv[1])).start(); print(time.perf_counter() - start)"
    )
    with tempfile.TemporaryDirectory() as name:

        def empty_script(tool: str) -> float:
            start = time.perf_counter()
            subprocess.run([sys.executable, "-c", "pass"], env=environment(tool, Path(name)), check=True)
            return time.perf_counter() - start

        boot = statistics.median(empty_script("stepscope") - empty_script("bare") for _ in range(9))
        variables = {**os.environ, "PYTHONPATH": str(BOOT_FOLDER.parents[1])}
        seconds = boot + float(subprocess.check_output([sys.executable, "-c", hook_torch, name], env=variables))
    report("Recording: start-up", f"+{seconds:.3f} s", "the bare interpreter", "at most 0.2 s", seconds <= 0.2)


def memory_growth() -> None:
    blocks = run_loop("stepscope", 100_000, 0)
    growth = blocks[-1]["megabytes"] - blocks[0]["megabytes"]
    report("Recording: memory from step 10,000 to 100,000", f"{growth:+.1f} MB", "", "under 5 MB", growth < 5)


if __name__ == "__main__":
    step_cost("Recording: a step of 100 tiny modules", 5000, 0, limit_ms=0.15)
    step_cost(f"Recording: a {HEAVY_STEP_MS} ms step", 300, HEAVY_STEP_MS, limit_ms=HEAVY_STEP_MS / 100)
    start_up_cost()
    memory_growth()
