"""How often the gain from repairing a slow script falls in the range that its finding predicted."""

from __future__ import annotations

import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "causes"))

from cause_cases import CASES, Analyst, Case, Script, applies_here

# The rules were adjusted on the saved runs, whose model has width 128. This one they have not seen.
MODEL_WIDTH = "160"
TARGET = 0.8
HELD_OUT = {
    "network_reads": "input_bound",
    "anomaly_detection": "debug_mode",
    "threads": "thread_oversubscription",
    "float64": "slow_precision",
    "checkpointing": "grad_checkpointing",
    "validation": "eval_stall",
    "snapshots": "checkpoint_stall",
    "histograms": "housekeeping",
}


def gain_is_in_range(case: Case) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        analyst = Analyst(Path(folder))
        scripts = (replace(script, variables={"MODEL_WIDTH": MODEL_WIDTH}) for script in (case.slow, case.repaired))
        slow, repaired = map(analyst.record_and_show, scripts)
    gain = slow["steps"]["mean_s"] - repaired["steps"]["mean_s"]
    ranges = [finding["saving_s_per_step"] for finding in slow["findings"] if finding["id"] == case.cause]
    is_hit = any(low <= gain <= high for low, high in ranges)
    predicted = "".join(f"{low * 1e3:.1f} to {high * 1e3:.1f} ms" for low, high in ranges) or "nothing"
    first = [finding["id"] for finding in slow["findings"][:1]]
    print(
        f"{case.slow.name}: {first}, predicted {predicted}, gained {gain * 1e3:.1f} ms{'' if is_hit else ' (missed)'}"
    )
    return is_hit


def held_out_case(fault: str, cause: str) -> Case:
    slow = Script(f"held_out_{fault}", "held_out.py", (fault,))
    return Case(cause, slow, replace(slow, name=f"{slow.name}-repaired", arguments=(fault, "--repaired")))


def main(names: list[str]) -> None:
    groups = {
        # A flag that was never read promises no gain.
        "fitted": [case for case in CASES if applies_here(case) and case.cause != "setting_not_applied"],
        "held-out": [held_out_case(*pair) for pair in HELD_OUT.items()],
    }
    for group, cases in groups.items():
        hits = [gain_is_in_range(case) for case in cases if not names or {group, case.slow.name} & set(names)]
        if hits:
            share = sum(hits) / len(hits)
            row = {"work": f"Measured gain within the predicted saving, {group} scripts", "peer": "each repaired twin"}
            row.update(stepscope=f"{sum(hits)} of {len(hits)} ({share:.0%})", target=f"at least {TARGET:.0%}")
            print(json.dumps({**row, "met": share >= TARGET}))


if __name__ == "__main__":
    main(sys.argv[1:])
