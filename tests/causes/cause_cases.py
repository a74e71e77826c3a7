"""Slow scripts with one known cause each, and how to record them.

`python tests/causes/cause_cases.py [NAME...]` records the saved runs again. It needs an otherwise idle machine.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).resolve().parent
SCRIPTS = FOLDER / "scripts"
SAVED_RUNS = FOLDER / "runs"
PACKAGE_PARENT = FOLDER.parents[1] / "core" / "python"
XLA_PYTHON = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "stepscope" / "xla" / "bin" / "python"


@dataclass(frozen=True)
class Script:
    """One command to record."""

    name: str
    file: str
    arguments: tuple[str, ...] = ()
    has_neighbours: bool = False
    python: str = sys.executable
    variables: dict[str, str] = field(default_factory=dict)

    @property
    def saved_run(self) -> Path:
        return SAVED_RUNS / f"{self.name}.zip"


@dataclass(frozen=True)
class Case:
    cause: str
    slow: Script
    repaired: Script


def _case(cause: str, name: str, *arguments: str, **options: object) -> Case:
    slow = Script(name, f"{name}.py", arguments, **options)
    return Case(cause, slow, replace(slow, name=f"{name}-repaired", arguments=(*arguments, "--repaired")))


HEALTHY = Script("healthy", "healthy.py")
CASES = [
    _case("setting_not_applied", "unread_flags", "--batch-size", "64"),
    _case("input_bound", "slow_storage"),
    _case("input_bound", "tokenizing_in_the_loop"),
    _case("input_bound", "batches_by_hand"),
    _case("input_bound", "restarting_workers"),
    _case("padding_waste", "padding_to_the_limit"),
    _case("recompilation", "changing_shapes"),
    _case("checkpoint_stall", "frequent_saves"),
    _case("eval_stall", "frequent_evaluation"),
    _case("housekeeping", "collecting_garbage"),
    _case("housekeeping", "logging_weights"),
    _case("grad_checkpointing", "needless_recomputation"),
    _case("debug_mode", "anomaly_detection"),
    _case("thread_oversubscription", "too_many_threads"),
    Case("busy_machine", replace(HEALTHY, name="busy_neighbours", has_neighbours=True), HEALTHY),
    _case("slowdown_over_time", "piling_hooks"),
    _case("slow_precision", "emulated_bf16"),
    _case("straggler_rank", "uneven_ranks"),
    _case("communication_bound", "reducing_every_micro_batch"),
]

WITH_TRAINER = Script("with_trainer", "trainer_or_loop.py")
WITH_LOOP = Script("with_loop", "trainer_or_loop.py", ("--loop",))
ASKING_FOR_CPU = Script("asking_for_cpu", "trainer_with_flags.py", ("--device", "cpu"))
ASKING_FOR_GPU = Script("asking_for_gpu", "trainer_with_flags.py", ("--device", "cuda"))
ASKING_FOR_FP16 = Script("asking_for_fp16", "trainer_with_flags.py", ("--fp16", "True", "--train-batch-size", "256"))
ON_XLA = _case(
    "recompilation", "lengths_on_xla", python=str(XLA_PYTHON), variables={"PJRT_DEVICE": "CPU", "CPU_NUM_DEVICES": "8"}
)
SITUATIONS = [WITH_TRAINER, WITH_LOOP, ASKING_FOR_CPU, ASKING_FOR_GPU, ASKING_FOR_FP16, ON_XLA.slow, ON_XLA.repaired]


def applies_here(case: Case) -> bool:
    if case.cause == "slow_precision":
        return "bf16" not in Path("/proc/cpuinfo").read_text()
    return case.cause not in ("straggler_rank", "communication_bound") or len(os.sched_getaffinity(0)) > 1


@contextlib.contextmanager
def _busy_neighbours(count: int) -> Iterator[None]:
    neighbours = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for neighbour in neighbours:
            neighbour.kill()
            neighbour.wait()


def record(script: Script, launcher: Sequence[object], output: Path, kernels: str = "window") -> Path:
    variables = {**os.environ, "CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": str(PACKAGE_PARENT), **script.variables}
    options = ["--name", script.name, "--kernels", kernels, "-o", output]
    command = [*launcher, "record", *options, "--", script.python, SCRIPTS / script.file, *script.arguments]
    neighbours = 2 * len(os.sched_getaffinity(0)) if script.has_neighbours else 0
    with tempfile.TemporaryDirectory() as scratch, _busy_neighbours(neighbours):
        done = subprocess.run(list(map(str, command)), cwd=scratch, env=variables, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{script.name} failed:\n{done.stderr}")
    return output


class Analyst:
    """The built command line, with a scratch folder for its runs."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.program = Path(os.environ.get("STEPSCOPE_BUILD_DIR") or FOLDER.parents[1] / "build") / "bin" / "stepscope"

    def _ask(self, *arguments: object) -> Any:
        variables = {**os.environ, "STEPSCOPE_LIBRARY": str(self._folder / "library")}
        return json.loads(subprocess.check_output([self.program, *map(str, arguments), "--json"], env=variables))

    def show(self, run: Path) -> Any:
        return self._ask("show", run)

    def compare(self, baseline: Path, run: Path) -> Any:
        return self._ask("compare", baseline, run)["runs"][0]

    def record(self, script: Script) -> Path:
        return record(script, [self.program.absolute()], self._folder / f"{script.name}.stepscope")

    def record_and_show(self, script: Script) -> Any:
        return self.show(self.record(script))


def _without_this_machine(text: str, python: str) -> str:
    text = text.replace(f"{SCRIPTS}/", "").replace(python, "python")
    text = re.sub(r'"file":"/[^"]*?/(?:site-packages|python3\.\d+)/', '"file":"', text)
    return text.replace(f'"host":"{os.uname().nodename}"', '"host":"host"')


def save(script: Script) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        # A trace would make the saved run a hundred times larger.
        recording = record(script, [sys.executable, "-m", "stepscope"], Path(scratch) / "run.zip", kernels="off")
        with zipfile.ZipFile(recording) as source, zipfile.ZipFile(script.saved_run, "w") as saved:
            for number, name in enumerate(source.namelist()):
                text = _without_this_machine(source.read(name).decode(), script.python)
                entry = zipfile.ZipInfo(f"{name.partition('-')[0]}-host-{number}.journal")
                saved.writestr(entry, text, zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    SAVED_RUNS.mkdir(exist_ok=True)
    for each in [*(script for case in CASES for script in (case.slow, case.repaired)), *SITUATIONS]:
        if not sys.argv[1:] or each.name.removesuffix("-repaired") in sys.argv[1:]:
            print(each.name, flush=True)
            save(each)
