"""How much time is placed on code, what tracing costs, and how often the guilty line is named."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from bench_recorder import report

TESTS = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("STEPSCOPE_BUILD_DIR") or TESTS.parent / "build")
PROGRAM = BUILD / "bin" / "stepscope"
sys.path.append(str(TESTS / "gpu"))

from gpu_support import SimulatedGpu  # noqa: E402
from true_steps import record_loop, true_kernel_seconds  # noqa: E402

# The configuration of each family, with sizes left open.
FAMILIES = {
    "bert": "hidden_size={width}, intermediate_size=4 * {width}",
    "gpt2": "n_embd={width}",
    "llama": "hidden_size={width}, intermediate_size=4 * {width}",
}
LOOP = """
import torch, transformers
config = transformers.AutoConfig.for_model(
    "{family}", vocab_size=2000, num_hidden_layers=4, num_attention_heads=4, {sizes})
model = transformers.AutoModel.from_config(config).to("{device}", torch.{dtype}).train()
optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, fused=True)
tokens = torch.ones({batch}, dtype=torch.long, device="{device}")
for _ in range(22):
    model(tokens).last_hidden_state.mean().backward()
    optimizer.step()
    optimizer.zero_grad()
"""


def stepscope(folder, *arguments):
    variables = {**os.environ, "STEPSCOPE_LIBRARY": str(folder)}
    command = [PROGRAM, *map(str, arguments)]
    return subprocess.run(command, env=variables, cwd=folder, check=True, capture_output=True, text=True).stdout


def record(folder, name, *command):
    stepscope(folder, "record", "--name", name, "--", sys.executable, *command)
    return json.loads(stepscope(folder, "show", name, "--json"))


def loop_of(family, width, **values):
    return LOOP.format(family=family, sizes=FAMILIES[family].format(width=width), **values)


def placed_on_cpu(folder):
    shares = []
    for family in FAMILIES:
        (folder / "train.py").write_text(loop_of(family, 128, device="cpu", dtype="float32", batch="4, 64"))
        shares += record(folder, family, "train.py")["attribution"].values()
    report("Attribution: least share of the passes placed, CPU", f"{min(shares):.1%}", "", "95%", min(shares) >= 0.95)


def placed_on_simulated_gpu(folder):
    """The steps are bound by the GPU, so what modules hold should be the true kernel time less the optimizer's."""
    gpu, shares = SimulatedGpu(BUILD, folder), []
    for family in FAMILIES:
        loop = loop_of(family, 1024, device="cuda", dtype="bfloat16", batch="128, 512") + "    note_true_step()\n"
        run = record_loop(gpu, loop)
        passes = true_kernel_seconds(run) - run.shown["device_phases_s"]["optimizer"]
        shares.append(sum(module["self_s"] for module in run.shown["modules"]) / passes)
        on_lines = (line["phases_s"].get(phase, 0) for line in run.shown["lines"] for phase in ("forward", "backward"))
        shares.append(sum(on_lines) / passes)
    worst = max(shares, key=lambda share: abs(share - 1))
    report(
        "Attribution: placed over true time, simulated GPU", f"{worst:.1%}", "", "95% to 105%", abs(worst - 1) <= 0.05
    )


def window_cost(folder):
    for label, sizes in {"tiny BERT": (32, 8), "small BERT": (256, 64)}.items():
        script = TESTS / "bench" / "scripts" / "traced_window.py"
        ratio = json.loads(stepscope(folder, "record", "--", sys.executable, script, *sizes))
        work = f"Attribution: a step in the window, {label}"
        report(work, f"{ratio - 1:+.1%}", "the same window without tracing", "at most +10%", ratio <= 1.1)


def names_guilty_line(places, script):
    lines = script.read_text().splitlines()
    return any(place["file"] == str(script) and lines[place["line"] - 1].endswith("# guilty") for place in places)


def reported_faults(folder):
    scripts = [path for path in sorted((TESTS / "bench" / "reported").glob("*.py")) if path.stem != "shared_parts"]
    named = {"the first finding": 0, "the longest line": 0, "the comparison": 0}
    for script in scripts:
        shown = record(folder, script.stem, script)
        record(folder, f"{script.stem}-fixed", script, "--fixed")
        (compared,) = json.loads(stepscope(folder, "compare", f"{script.stem}-fixed", script.stem, "--json"))["runs"]
        first = shown["findings"][0] if shown["findings"] else {"id": None, "where": []}
        answers = first["where"], shown["lines"][:1], compared["changed_lines"][:1]
        right = [names_guilty_line(places, script) for places in answers]
        print(script.stem, first["id"], *right, file=sys.stderr)
        named = {way: count + is_right for (way, count), is_right in zip(named.items(), right)}
    for way, count in named.items():
        report(f"Attribution: reported faults named by {way}", f"{count} of {len(scripts)}", "", "", None)


if __name__ == "__main__":
    for part in (placed_on_cpu, placed_on_simulated_gpu, window_cost, reported_faults):
        with tempfile.TemporaryDirectory() as name:
            part(Path(name))
