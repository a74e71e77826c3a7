"""Runs a case alone and recorded, and reads what each left behind."""

from __future__ import annotations

import hashlib
import json
import re
import socket
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from conformance_cases import Case, Place
from gpu_support import WITH_GPU
from support.environments import interpreter
from support.runners import TIMEOUT_S, ForkServer, Process, environment

SCRIPTS = Path(__file__).with_name("scripts")
# Importing these takes longer than any script does.
_LOADED_ONCE = {
    "with_trainer.py": ["transformers.trainer", "transformers.models.bert.modeling_bert"],
    "with_trl.py": ["transformers.trainer", "transformers.models.llama.modeling_llama", "peft", "trl.trainer.utils"],
    "with_peft.py": ["transformers.models.llama.modeling_llama", "peft"],
    "with_accelerate.py": ["accelerate"],
    "with_lightning.py": ["lightning"],
}
# Log lines start with the time, and some with the process's id.
_LOG_PREFIX = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d[,.]\d+|[IWE]\d{3,4} \d\d:\d\d:\d\d\.\d+( \d+)?")


@dataclass
class Outcome:
    """The script ran in `folder/work`."""

    folder: Path
    statuses: list[int]

    def text(self, stream: str) -> list[str]:
        """The lines of `output` or `errors`, rank after rank."""
        text = "".join(path.read_text() for path in sorted(self.folder.glob(f"{stream}-*.txt")))
        return _LOG_PREFIX.sub("TIME", text.replace(str(self.folder), "FOLDER")).splitlines()

    def files(self) -> dict[str, str]:
        paths = (path for path in (self.folder / "work").rglob("*") if path.is_file())
        return {str(path.relative_to(self.folder)): hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}

    def truths(self) -> list[dict]:
        return [json.loads(path.read_text()) for path in sorted(self.folder.glob("truth-*.json"))]


class Runner:
    """Keeps a pair of fork servers, one of them recorded, for the place and libraries of the last case."""

    def __init__(self, build_folder: Path, scratch: Path) -> None:
        self._build_folder = build_folder
        self._scratch = scratch
        self._command: list[object] = []
        self._servers: list[ForkServer] = []
        self.program = build_folder / "bin" / "stepscope"

    def run(self, case: Case, place: Place) -> tuple[Outcome, Outcome]:
        """Alone and recorded. The latter's folder gets `run.stepscope`."""
        folders = [self._scratch / f"{place.name}-{case.name}" / side for side in ("alone", "recorded")]
        for folder in folders:
            (folder / "work").mkdir(parents=True)
        alone, recorded = map(
            Outcome, folders, (self._launch if case.is_launched else self._fork)(case, place, folders)
        )
        return alone, recorded

    def stop(self) -> None:
        while self._servers:
            self._servers.pop().stop()

    def _variables(self, case: Case, place: Place) -> dict:
        return {
            "search_path": [SCRIPTS],
            "CUDA_VISIBLE_DEVICES": _visible_gpus(case, place),
            "PYTHONHASHSEED": "0",
            # Forked scripts end without releasing semaphores, and NumPy warns of the simulated GPU's stale values.
            "PYTHONWARNINGS": "ignore:resource_tracker"
            + ",ignore::RuntimeWarning:numpy._core._methods" * place.has_gpu,
            "TOKENIZERS_PARALLELISM": "false",
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
            "DS_ACCELERATOR": "cuda" if place.has_gpu else "cpu",
            "PYTORCH_NVML_BASED_CUDA_CHECK": "1",  # Else importing starts CUDA, which no forked child can then use.
            "SIMGPU_COUNT": "2",
            "STEPSCOPE_BUILD_DIR": str(self._build_folder),
        }

    def _fork(self, case: Case, place: Place, folders: list[Path]) -> list[list[int]]:
        command = [*[WITH_GPU] * place.has_gpu, _python(case, place)]
        if command != self._command:
            self.stop()
            variables, self._command = self._variables(case, place), command
            self._servers = [ForkServer(self._scratch, recorded, command, **variables) for recorded in (False, True)]
        script, *arguments = case.command.split()
        # Importing DeepSpeed starts CUDA, which a forked child could not use.
        imports = [*_LOADED_ONCE.get(script, ()), *["deepspeed"] * ("zero" in case.name and not place.has_gpu)]
        for server, folder, port in zip(self._servers, folders, _free_ports()):
            (folder / "journals").mkdir()
            processes = []
            for rank in range(case.ranks):
                streams = [folder / f"{stream}-{rank}.txt" for stream in ("output", "errors")]
                variables = {"CUDA_VISIBLE_DEVICES": _visible_gpus(case, place), **_as_rank(rank, case.ranks, port)}
                processes.append(
                    Process(SCRIPTS / script, arguments, folder / "work", streams, folder / "journals", variables)
                )
            server.start(processes, imports)
        statuses = [server.wait() for server in self._servers]
        subprocess.run([self.program, "import", "journals", "-o", "run.stepscope"], cwd=folders[1], capture_output=True)
        return statuses

    def _launch(self, case: Case, place: Place, folders: list[Path]) -> list[list[int]]:
        script, *arguments = case.command.split()
        statuses = []
        record = [self.program, "record", "-o", "../run.stepscope", "--"]
        for prefix, folder, port in zip(([], record), folders, _free_ports()):
            torchrun = ["-m", "torch.distributed.run", f"--nproc-per-node={case.ranks}", f"--master-port={port}"]
            logs = ["--log-dir=../logs", "--redirects=3"]
            command = [*[WITH_GPU] * place.has_gpu, *prefix, _python(case, place), *torchrun, *logs]
            variables = environment(**self._variables(case, place), STEPSCOPE_LIBRARY=str(folder / "library"))
            done = subprocess.run(
                [*command, SCRIPTS / script, *arguments], cwd=folder / "work", env=variables, timeout=TIMEOUT_S
            )
            for name, stream in (("stdout", "output"), ("stderr", "errors")):
                for log in (folder / "logs").rglob(f"{name}.log"):
                    log.rename(folder / f"{stream}-{log.parent.name}.txt")
            statuses.append([done.returncode] * case.ranks)
        return statuses


def _python(case: Case, place: Place) -> Path | str:
    if place.libraries != "pinned":
        return interpreter(place.libraries)
    return interpreter("frameworks") if case.needs_extras else sys.executable


def _visible_gpus(case: Case, place: Place) -> str:
    return ",".join(map(str, range(case.ranks))) if place.has_gpu else ""


def _as_rank(rank: int, ranks: int, port: int) -> dict[str, str]:
    """What torchrun sets."""
    values = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": ranks, "LOCAL_WORLD_SIZE": ranks}
    values = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, **(values if ranks > 1 else {})}
    return {name: str(value) for name, value in values.items()}


def _free_ports() -> list[int]:
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        return [first.getsockname()[1], second.getsockname()[1]]
