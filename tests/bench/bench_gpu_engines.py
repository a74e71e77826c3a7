"""The LibTorch engine's launches, waits and host time a step beside Trainer's, on the simulated GPU.

Arguments choose presets. The GPU is made so fast that the host never waits for it.
"""

from __future__ import annotations

import json
import os
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests" / "gpu"))

from gpu_support import SimulatedGpu  # noqa: E402
from step_costs import step_costs  # noqa: E402

PRESETS = ["distilbert", "bert", "gpt2", "t5-small", "qwen3-0.6b"]
INSTANT = {"bf16_tflops": 1e5, "fp32_tflops": 1e5, "memory_gb_per_s": 1e6, "largest_copy_mib": 1}


def described(costs):
    return f"{costs.launches:g} launches, {costs.waits:g} waits, {costs.host_seconds * 1e3:.1f} ms"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        gpu = SimulatedGpu(Path(os.environ.get("STEPSCOPE_BUILD_DIR") or ROOT / "build"), Path(scratch))
        for preset in sys.argv[1:] or PRESETS:
            flags = "--model", preset, "--precision", "bf16"
            ours, theirs = (step_costs(gpu, engine, *flags, **INSTANT) for engine in ("libtorch", "trainer"))
            row = {
                "work": f"Host's work a step on a simulated GPU, {preset}",
                "stepscope": f"{described(ours)} ({theirs.host_seconds / ours.host_seconds:.2f}x)",
                "peer": f"Trainer {described(theirs)}",
                "target": "none higher",
                "met": all(mine <= other for mine, other in zip(ours, theirs)),
            }
            print(json.dumps(row), flush=True)
