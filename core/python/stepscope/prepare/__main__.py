"""`python -m stepscope.prepare STEP JOB_FILE`: adds one step's results to the job file, or an "error"."""

from __future__ import annotations

import json
import sys
from pathlib import Path

from .job import Job, PrepareError
from .model import describe_model, fetch_config, fetch_weights
from .tokens import prepare_examples


def prepare_inputs(job: Job) -> None:
    # The data comes first, as a fault there should not wait for a long download.
    if job["spec"]["data"]:
        prepare_examples(job)
    if job["spec"]["weights"] == "pretrained":
        fetch_weights(job)


STEPS = {"config": fetch_config, "describe": describe_model, "inputs": prepare_inputs}


def main(step: str, job_file: Path) -> int:
    job = json.loads(job_file.read_text(encoding="utf-8"))
    try:
        STEPS[step](job)
    except PrepareError as error:
        job["error"] = str(error)
    except OSError as error:
        job["error"] = f"{error.filename}: {error.strerror}." if error.filename else str(error)
    job_file.write_bytes(json.dumps(job, ensure_ascii=False).encode("utf-8", "replace"))
    return int("error" in job)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], Path(sys.argv[2])))
