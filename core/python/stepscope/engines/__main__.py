"""`python -m stepscope.engines JOB_FOLDER`. A failure leaves its message in the folder's error.txt."""

from __future__ import annotations

import importlib
import json
import os
import sys
from pathlib import Path

import torch

from ..journal import Journal, fact
from ..prepare.job import Job, PrepareError, first_line
from .model import build_model, save_model
from .process import apply_memory_limit, set_up_process

OUT_OF_MEMORY_SIGNS = ("out of memory", "can't allocate memory", "bad_alloc", "ALLOC_FAILED", "MemoryError")


def train(job: Job) -> None:
    process = set_up_process(job)
    engine = importlib.import_module(f".{job['spec']['engine']}", __package__)
    importlib.import_module("transformers.modeling_utils")
    apply_memory_limit(job, process)
    model = build_model(job).to(process.device)
    engine.train(job, model, process)
    if job["spec"]["save-to"] and process.rank == 0:
        save_model(model, job["spec"]["save-to"])
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


def is_out_of_memory(error: Exception) -> bool:
    # When oneDNN gets no memory for a kernel, its message does not mention memory. One that goes on with
    # "descriptor" is about an operation that it lacks.
    is_one_dnn = first_line(error) == "could not create a primitive"
    return not isinstance(error, PrepareError) and (
        is_one_dnn or any(sign in repr(error) for sign in OUT_OF_MEMORY_SIGNS)
    )


def describe_failure(error: Exception) -> str:
    if isinstance(error, PrepareError):
        return str(error)
    if is_out_of_memory(error):
        return "Out of memory. Lower --batch or --seq-len, or add --grad-checkpointing."
    return f"The engine failed with {type(error).__name__}: {first_line(error)}."


def main(folder: Path) -> None:
    job = json.loads((folder / "job.json").read_text(encoding="utf-8"))
    try:
        train({**job, "folder": str(folder)})
    except Exception as error:
        # The first rank to fail has the cause; the others only lose their connection to it.
        if not (folder / "error.txt").exists():
            (folder / "error.txt").write_text(describe_failure(error), encoding="utf-8", errors="replace")
            if is_out_of_memory(error):
                Journal(os.environ["STEPSCOPE_JOURNAL_DIR"], "engine").write([fact("out_of_memory", True)])
        raise


if __name__ == "__main__":
    main(Path(sys.argv[1]))
