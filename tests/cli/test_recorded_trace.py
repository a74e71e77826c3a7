"""A trace that PyTorch itself wrote, on the simulated GPU, against figures computed here from its JSON.
Unlike the public recordings, it is in every clone."""

import json
import zipfile
from pathlib import Path

import pytest
from constructed import notes_of

ARCHIVE = Path(__file__).resolve().parents[1] / "fixtures/v2/simulated-gpu.zip"


@pytest.fixture
def trace(tmp_path):
    with zipfile.ZipFile(ARCHIVE) as archive:
        [name] = [name for name in archive.namelist() if name.startswith("trace-")]
        return Path(archive.extract(name, tmp_path))


@pytest.fixture
def shown(stepscope, trace):
    stepscope.run("import", trace, "-o", "run.stepscope")
    return stepscope.json("show", "run.stepscope")


def spans(trace, *categories, name=""):
    """Starts and ends in seconds, in order."""
    events = json.loads(trace.read_text())["traceEvents"]
    origin = min(event["ts"] for event in events if event["ph"] == "X")
    return sorted(
        ((event["ts"] - origin) / 1e6, (event["ts"] - origin + event["dur"]) / 1e6)
        for event in events
        if event.get("cat") in categories and event["name"].startswith(name)
    )


def total(intervals):
    return sum(end - start for start, end in intervals)


def test_steps(trace, shown):
    steps = spans(trace, "user_annotation", name="ProfilerStep#")
    assert shown["steps"]["count"] == len(steps) == 3
    assert shown["steps"]["durations_s"] == pytest.approx([end - start for start, end in steps])


def test_kernels_and_busy_time(trace, shown):
    kernels = spans(trace, "kernel")
    work = spans(trace, "kernel", "gpu_memcpy", "gpu_memset")
    busy = reached = 0
    for start, end in work:
        busy += max(0, end - max(start, reached))
        reached = max(reached, end)
    gpu = shown["gpu"]
    assert gpu["kernel_count"] == len(kernels) == 24
    assert gpu["kernel_time_s"] == pytest.approx(total(kernels))
    assert gpu["busy_s"] == pytest.approx(busy)
    assert gpu["busy_share"] == pytest.approx(busy / (reached - work[0][0]), rel=1e-3)


def test_the_slow_loader_is_the_finding(trace, shown):
    waits = spans(trace, "user_annotation", name="enumerate(DataLoader)")
    wait = total(waits) / len(waits)
    assert wait > shown["steps"]["mean_s"] / 2
    assert shown["phases_s"]["data"] == pytest.approx(wait)
    [finding] = shown["findings"]
    assert finding["id"] == "input_bound"
    assert finding["changes"]["loader_workers"] > 0
    low, high = finding["saving_s_per_step"]
    assert 0 < low <= wait
    assert high <= wait * 1.15  # On a CPU the passes may gain too, from warm caches.


def test_nothing_is_said_to_be_left_out(shown):
    assert set(notes_of(shown)) == {"trace_limits"}
