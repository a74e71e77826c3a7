"""What recording costs a script, beside the bare script, torch.profiler and TraceML."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

BOOT_FOLDER = Path(__file__).resolve().parents[2] / "core" / "python" / "stepscope" / "_boot"
LOOP = Path(__file__).resolve().parent / "scripts" / "timed_loop.py"
PEERS = Path(os.environ.get("STEPSCOPE_PEERS") or Path.home() / ".cache" / "stepscope" / "peers")
TOOLS = ("bare", "stepscope", "torch.profiler", "traceml")
HEAVY_STEP_MS = 30
MODULES = 100  # About as many as DistilBERT calls.
ROUNDS = 15
START_TIMEOUT_S = 120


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


@contextlib.contextmanager
def waiting_loop(tool: str, modules: int, heavy_ms: int) -> Iterator[Callable[[int], dict[str, float]]]:
    """Starts the loop under a tool, past its kernel window. Gives a function that runs and times more steps."""
    with tempfile.TemporaryDirectory() as name, socket.socket(socket.AF_UNIX) as listener:
        folder, total = Path(name), 0
        listener.bind(f"{folder}/socket")
        listener.listen()
        listener.settimeout(START_TIMEOUT_S)
        arguments = [f"{folder}/socket", tool, str(modules), str(heavy_ms)]
        command = [sys.executable, str(LOOP), *arguments]
        if tool == "traceml":
            ports = ["--master-addr", "127.0.0.1", "--master-port", free_port(), "--aggregator-port", free_port()]
            command = [sys.executable, str(PEERS / "bin" / "traceml"), "run", *ports, str(LOOP), "--args", *arguments]
        with subprocess.Popen(command, cwd=folder, env=environment(tool, folder), stdout=subprocess.DEVNULL):
            connection = listener.accept()[0]
            with connection, connection.makefile("rw") as stream:

                def run_steps(count: int) -> dict[str, float]:
                    nonlocal total
                    total += count
                    print(count, file=stream, flush=True)
                    return json.loads(stream.readline())

                yield run_steps
        if tool == "stepscope" and count_steps(folder) < total:
            sys.exit("The recorder missed steps, so its cost means nothing.")


def count_steps(folder: Path) -> int:
    return sum(path.read_text().count('"type":"step"') for path in folder.glob("*.journal"))


def report(work: str, ours: str, peer: str, target: str, met: bool | None) -> None:
    print(json.dumps({"work": work, "stepscope": ours, "peer": peer, "target": target, "met": met}), flush=True)


def step_cost(work: str, steps_a_turn: int, heavy_ms: int, limit_ms: float) -> None:
    """The tools take turns, so that a change in the machine's speed reaches them all."""
    with contextlib.ExitStack() as stack:
        loops = [stack.enter_context(waiting_loop(tool, MODULES, heavy_ms)) for tool in TOOLS]
        rounds = [[run_steps(steps_a_turn)["ms"] for run_steps in loops] for _ in range(ROUNDS)]
    ours, profiler, traceml = (statistics.median(times[i] - times[0] for times in rounds) for i in (1, 2, 3))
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
        "from stepscope.recorder.hooks import install_hooks; "
        "start = time.perf_counter(); install_hooks(Recorder(Options(sys.argv[1]))); print(time.perf_counter() - start)"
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
    with waiting_loop("stepscope", 0, 0) as run_steps:
        megabytes = [run_steps(10_000)["megabytes"] for _ in range(10)]
    growth = megabytes[-1] - megabytes[0]
    report("Recording: memory from step 10,000 to 100,000", f"{growth:+.1f} MB", "", "under 5 MB", growth < 5)


if __name__ == "__main__":
    step_cost(f"Recording: a step of {MODULES} tiny modules", 500, 0, limit_ms=0.15)
    step_cost(f"Recording: a {HEAVY_STEP_MS} ms step", 12, HEAVY_STEP_MS, limit_ms=HEAVY_STEP_MS / 100)
    start_up_cost()
    memory_growth()
