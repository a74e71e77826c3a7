"""The CUPTI collector against the stand-in, under ThreadSanitizer (CUDA 13) and AddressSanitizer (CUDA 12).

The stand-in aborts on any misuse, so each recording that ends well also shows that there was none.
"""

from __future__ import annotations

import ctypes
import gzip
import json
import os
import random
import sqlite3
import subprocess
import sys
import sysconfig
from collections.abc import Iterable
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from conftest import Stepscope

ROOT = Path(__file__).resolve().parents[2]
RECORDINGS = Path(os.environ.get("STEPSCOPE_RECORDINGS") or ROOT.parent / "shared" / "recordings")
PACKAGES = Path(sysconfig.get_path("purelib"))
REAL_CUPTI = {
    "plain": PACKAGES / "nvidia/cu13/lib/libcupti.so.13",
    "address": PACKAGES / "triton/backends/nvidia/lib/cupti/libcupti.so.12",
}
MS = 1_000_000
STEP = 20 * MS
# CUPTI's numbers for functions and for copies.
GET_DEVICE, LAUNCH, GRAPH_LAUNCH, COPY, SYNCHRONIZE, DRIVER_LAUNCH = 17, 211, 311, 225, 131, 307
SET, HOST_TO_DEVICE, PEER = 0, 1, 10


def launch(time: int, id_: int, name: str = "work", runs_at: int | None = None, thread: int = 1) -> list[str]:
    start = time + 10_000 if runs_at is None else runs_at
    return [f"runtime {time} {time + 5000} {LAUNCH} {thread} {id_}", f"kernel {start} {start + MS} 1 7 {id_} {name}"]


def steps(first: int, count: int, length: int = STEP, launches: bool = True) -> list[str]:
    """Steps that each launch one kernel of 1 ms, and take their time."""
    script = []
    for index in range(first, first + count):
        script += launch(index * length + MS, index + 1) if launches else []
        script += [f"wait {(index + 1) * length}", f"step {index * length} {(index + 1) * length}"]
    return script


class Rig:
    def __init__(self, stepscope: Stepscope, build_folder: Path, name: str) -> None:
        self.stepscope = stepscope
        self.name = name
        self.folder = build_folder / "tests" / "collector" / name
        self.file = stepscope.folder / "run.stepscope"
        assert self.folder.exists(), "the stand-in is not built; ./check installs the headers that it needs"

    def play(self, script: Iterable[str], status: int = 0, **env: str) -> str:
        sanitized = self.folder / "libstepscope-collector.so"
        collector = [f"CUDA_INJECTION64_PATH={sanitized}"] if sanitized.exists() else []
        # The sanitizers of GCC 12 cannot map their memory under newer kernels' address randomisation.
        fixed = ["setarch", "-R"] if subprocess.run(["setarch", "-R", "true"]).returncode == 0 else []
        player = ["env", *collector, *fixed, self.folder / "cuda_player"]
        options = ["--kernels", "cupti", "-o", self.file]
        done = self.stepscope.run("record", *options, "--", *player, stdin="\n".join(script), status=status, env=env)
        assert "Sanitizer" not in done.stderr
        return done.stdout

    def query(self, sql: str) -> list[Any]:
        with closing(sqlite3.connect(self.file)) as database:
            return database.execute(sql).fetchall()

    def kernels(self) -> dict[tuple[int, str], int]:
        """Counts by step and name."""
        rows = self.query("SELECT step, name, count FROM kernel_totals JOIN kernels ON kernel_id = id WHERE step >= 0")
        return {(step, name): count for step, name, count in rows}

    def captured(self) -> list[int]:
        """The steps that have a figure for GPU time. The others must be unknown, not idle."""
        return [step for (step,) in self.query("SELECT step FROM step_gpu ORDER BY step")]

    def notes(self) -> str:
        return " ".join(text for (text,) in self.query("SELECT text FROM notes"))


@pytest.fixture(params=["thread", "address"])
def rig(request: pytest.FixtureRequest, stepscope: Stepscope, build_folder: Path) -> Rig:
    return Rig(stepscope, build_folder, request.param)


@pytest.fixture
def plain(stepscope: Stepscope, build_folder: Path) -> Rig:
    return Rig(stepscope, build_folder, "plain")


def test_kernels_belong_to_the_step_that_launched_them_from_any_thread(rig: Rig) -> None:
    late = launch(2 * MS, 50, "late", runs_at=2 * STEP + 5 * MS, thread=2)
    assert rig.play(["init", *late, *steps(0, 3), "stop"]) == "stopped 1 free 1\n"
    assert rig.kernels() == {(0, "late"): 1, (0, "work"): 1, (1, "work"): 1, (2, "work"): 1}
    assert rig.query("SELECT busy_ns FROM step_gpu ORDER BY step") == [(MS,), (MS,), (2 * MS,)]
    assert rig.query("SELECT device FROM gpu_activity") == [(0,)], "CUPTI's device 1 is the process's cuda:0"
    assert rig.notes() == ""


def test_driver_launches_graphs_and_copies_in_any_order_and_size(rig: Rig) -> None:
    later = STEP + 2 * MS
    records = [
        f"runtime 1000 2000 {GET_DEVICE} 1 9",
        f"driver {2 * MS} {3 * MS} {DRIVER_LAUNCH} 1 10",
        f"kernel {later} {later + 100} 1 8 10 triton_poi_fused",
        f"runtime {4 * MS} {5 * MS} {GRAPH_LAUNCH} 1 11",
        *(f"kernel {later + node} {later + node + 1} 1 9 11 _Z4nodePfi" for node in range(3)),
        *launch(6 * MS, 2**32 - 1, "-", runs_at=later),
        f"driver {6 * MS + 1} {6 * MS + 2} {DRIVER_LAUNCH} 1 {2**32 - 1}",
        "other 39",
    ]
    for id_, direction in enumerate((SET, HOST_TO_DEVICE, PEER), 12):
        records += [
            f"runtime {id_ * MS} {id_ * MS + 9} {COPY} 1 {id_}",
            f"memory {later} {later + 5} 1 3 {id_} {direction}",
        ]
    random.Random(1).shuffle(records)
    rig.play(["init", *records, *steps(0, 2), "stop"], CUPTI_STANDIN="grown")
    assert {name: count for (step, name), count in rig.kernels().items() if step == 0} == {
        "work": 1,
        "triton_poi_fused": 1,
        "node(float*, int)": 3,
        "(unnamed kernel)": 1,
        "Memset (Device)": 1,
        "Memcpy HtoD (Pageable -> Device)": 1,
        "Memcpy PtoP (Device -> Device)": 1,
    }


@pytest.mark.parametrize("change", [3600 * 10**9, -1100 * MS], ids=["forward", "back"])
def test_a_clock_that_is_set_loses_only_that_second(plain: Rig, change: int) -> None:
    length = 300 * MS
    plain.play(["init", *steps(0, 5, length), f"shift {change}", *steps(5, 5, length), "stop"])
    captured = plain.captured()
    assert {0, 1, 2, 9} <= set(captured)
    assert {4, 5}.isdisjoint(captured)
    assert plain.kernels() == {(step, "work"): 1 for step in captured}
    assert "clock was set" in plain.notes()


def test_a_writer_that_lags_loses_buffers_but_never_stalls_or_starves_cupti(rig: Rig) -> None:
    rig.play(["init", "flood 50000", "step 0 -", "resume", "stop"], CUPTI_STANDIN="stalled")
    assert rig.captured() == []
    assert 100_000 < rig.query("SELECT sum(count) FROM kernel_totals")[0][0] < 200_000
    assert "discarded" in rig.notes()


def test_threads_lose_nothing(rig: Rig) -> None:
    rig.play(["init", "flood 10000", f"step 0 {STEP}", f"wait {STEP}", "stop"])
    assert rig.query("SELECT sum(count) FROM kernel_totals") == [(40_000,)]
    assert rig.notes() == ""


def test_untimed_and_unfinished_kernels_make_their_steps_unknown(rig: Rig) -> None:
    untimed = [f"runtime {STEP + 5 * MS} {STEP + 6 * MS} {LAUNCH} 1 60", "kernel - - 1 7 60 work"]
    unfinished = launch(3 * STEP + 5 * MS, 61, runs_at=600_000 * MS)
    rig.play(["init", *untimed, *unfinished, *steps(0, 4), "stop"])
    assert rig.captured() == [0, 2]
    assert rig.query("SELECT max(time_ns) FROM kernel_totals WHERE step >= 0") == [(MS,)]
    assert rig.query("SELECT count FROM notes") == [(2,)]


@pytest.mark.parametrize(("fault", "note"), [("drop 5", "dropped"), ("other 0", "unreadable")])
def test_lost_records_are_not_idle_time(rig: Rig, fault: str, note: str) -> None:
    rig.play(["init", *steps(0, 1), fault, *steps(1, 2), "stop"])
    assert rig.captured() == []
    assert note in rig.notes()


def test_records_that_cease_are_reported(rig: Rig) -> None:
    rig.play(["init", *steps(0, 2), "takeover", *steps(2, 3), "stop"])
    assert rig.captured() == [0, 1]
    assert "another tool took CUPTI" in rig.notes()


@pytest.mark.parametrize(
    ("scenario", "reason"), [("taken", "another tool holds"), ("no_driver", "this driver"), ("future", "140000")]
)
def test_a_refusal_is_explained_and_training_goes_on(rig: Rig, scenario: str, reason: str) -> None:
    rig.play(["init", *steps(0, 2), "stop"], CUPTI_STANDIN=scenario)
    assert rig.query("SELECT count(*) FROM steps") == [(2,)]
    assert rig.captured() == []
    assert reason in rig.notes()


def test_a_fatal_error_ends_capture_and_training_goes_on(rig: Rig) -> None:
    rig.play(["init", *steps(0, 1), "fail", *steps(1, 2), "stop"])
    assert rig.query("SELECT count(*) FROM steps") == [(3,)]
    assert "no device memory" in rig.notes()


def test_a_stop_before_the_driver_starts_touches_nothing_and_holds(rig: Rig) -> None:
    assert rig.play(["stop", "init", *steps(0, 1), "stop"]) == "stopped 1 free 1\n" * 2
    assert rig.captured() == []


def test_a_forked_child_is_inert_and_exit_flushes(rig: Rig) -> None:
    # A child has none of our threads, so what they hold looks leaked there.
    options = {"TSAN_OPTIONS": "atexit_sleep_ms=0", "ASAN_OPTIONS": "detect_leaks=0"}
    assert rig.play(["init", *steps(0, 1), "fork", *steps(1, 1)], **options).endswith("child 0\n")
    assert rig.captured() == [0, 1]


def test_a_descriptor_that_the_script_has_taken_over_is_left_alone(plain: Rig) -> None:
    assert plain.play(["init", *steps(0, 1), "steal", *steps(1, 2)]) == "stolen\n"
    assert plain.captured() == [0, 1, 2]


def test_a_killed_process_keeps_what_was_flushed(rig: Rig) -> None:
    rig.play(["init", *steps(0, 7, 300 * MS), "kill"], status=137, STEPSCOPE_CUPTI_FLUSH="1")
    captured = rig.captured()
    assert captured[:2] == [0, 1]
    assert rig.kernels() == {(step, "work"): 1 for step in captured}
    assert "has no end" in rig.notes()


@pytest.mark.parametrize(
    ("limit", "reason"), [({"STEPSCOPE_CUPTI_SECONDS": "1"}, "cupti-all"), ({"STEPSCOPE_CUPTI_MIB": "0"}, "MiB")]
)
def test_capture_is_bounded(plain: Rig, limit: dict[str, str], reason: str) -> None:
    plain.play(["init", *steps(0, 3, 800 * MS), "stop"], **limit)
    assert plain.captured() in ([0], [0, 1])
    assert reason in plain.notes()


@pytest.mark.full
def test_a_hang_in_cupti_neither_stops_training_nor_loses_data(plain: Rig) -> None:
    assert plain.play(["init", *steps(0, 3), "stop"], CUPTI_STANDIN="hang") == "stopped 0 free 0\n"
    assert plain.captured() == [0, 1]
    assert "hung" in plain.notes()


@pytest.mark.parametrize("variable", ["CUDA_INJECTION64_PATH", "KINETO_USE_DAEMON"])
def test_another_tool_is_left_alone(plain: Rig, variable: str) -> None:
    options = ["--kernels", "cupti", "-o", plain.file]
    output = plain.stepscope.run("record", *options, "--", "env", env={variable: "theirs"}).stdout
    assert f"{variable}=theirs\n" in output
    assert "libstepscope-collector" not in output
    assert variable in plain.notes()


def test_it_links_only_the_c_library_and_exports_only_its_own(build_folder: Path) -> None:
    collector = build_folder / "lib" / "stepscope" / "libstepscope-collector.so"
    dynamic = subprocess.check_output(["readelf", "-d", collector], text=True).splitlines()
    needed = {line.split("[")[1].split(".so")[0] for line in dynamic if "NEEDED" in line}
    assert needed <= {"libc", "libm", "libdl", "libpthread", "ld-linux-x86-64"}
    exported = subprocess.check_output(["nm", "-D", "--defined-only", "-j", collector], text=True).split()
    assert sorted(exported) == ["InitializeInjection", "stepscopeCollectorIsCapturing", "stepscopeCollectorStop"]
    assert ctypes.CDLL(str(collector)).stepscopeCollectorIsCapturing() == 0


SCRIPT = """
import ctypes, sys
cupti = ctypes.CDLL(sys.argv[1])  # Before torch, so that the collector finds it first.
cupti.standinNow.restype, cupti.standinIsFree.restype = ctypes.c_int64, ctypes.c_bool
import torch
cupti.standinInitDriver()
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(40):
    model(torch.ones(2, 4)).sum().backward()
    if torch.autograd._profiler_enabled():
        assert cupti.standinIsFree(), "a profiler runs beside the collector"
        print(step)
    if step == int(sys.argv[2]):
        with torch.profiler.profile():
            assert cupti.standinIsFree(), "the script's profiler runs beside the collector"
    start, end = ctypes.c_int64(cupti.standinNow()), ctypes.c_int64(cupti.standinNow())
    cupti.standinCall(False, 211, start, end, 1, step + 1)
    cupti.standinKernel(b"work", start, end, 1, 7, step + 1)
    optimizer.step()
"""


@pytest.mark.parametrize(("own_profiler_at", "window", "collected"), [(-1, "27\n28\n29\n", 27), (20, "", 20)])
def test_it_hands_over_once_to_a_profiler(plain: Rig, own_profiler_at: int, window: str, collected: int) -> None:
    script = [sys.executable, "-c", SCRIPT, plain.folder / "libcupti-standin.so", own_profiler_at]
    done = plain.stepscope.run("record", "--kernels", "cupti", "--steps", 30, "-o", plain.file, "--", *script)
    assert done.stdout == window
    assert plain.kernels() == {(step, "work"): 1 for step in range(collected)}
    assert plain.captured() == list(range(collected))


def test_without_a_gpu_the_window_stands_in(plain: Rig) -> None:
    plain.stepscope.run(
        "finetune",
        "--model",
        "distilbert-tiny",
        "--steps",
        8,
        "--kernels",
        "cupti",
        "--device",
        "cpu",
        "-o",
        plain.file,
    )
    assert any(name.startswith("aten::") for _, name in plain.kernels())
    assert "collector did not run" in plain.notes()


def replay_of(trace: Path) -> list[str]:
    """A trace's GPU work, launch calls and steps, as the activity records that they once were."""
    events = json.loads(gzip.decompress(trace.read_bytes()), parse_float=Decimal)["traceEvents"]
    events = [event for event in events if event.get("ph") == "X"]
    origin = min(Decimal(event["ts"]) for event in events) - 1000
    script, marked, last = ["init"], [], 0
    for event in events:
        start = int((Decimal(event["ts"]) - origin) * 1000)
        end = start + int(Decimal(event["dur"]) * 1000)
        kind, details = event.get("cat", "").lower().removeprefix("gpu_"), event.get("args", {})
        work = f"{start} {end} {details.get('device')} {details.get('stream')} {details.get('correlation')}"
        if kind == "kernel":
            script.append(f"kernel {work} {event['name']}")
        elif kind in ("memcpy", "memset"):
            script.append(f"memory {work} {HOST_TO_DEVICE if kind == 'memcpy' else SET}")
        elif kind in ("runtime", "cuda_runtime", "cuda_driver") and "correlation" in details:
            domain, function = ("driver", DRIVER_LAUNCH) if kind == "cuda_driver" else ("runtime", LAUNCH)
            script.append(f"{domain} {start} {end} {function} 1 {details['correlation']}")
        elif event["name"].startswith("ProfilerStep#") and event["cat"] != "gpu_user_annotation":
            marked.append((start, end))
        else:
            continue
        last = max(last, end)
    return [*script, *(f"step {start} {end}" for start, end in sorted(marked)), f"wait {last + MS}", "stop"]


def public_recordings() -> list[Any]:
    if not RECORDINGS.exists():
        return [pytest.param("", "", {}, marks=pytest.mark.skip(reason="the public recordings are absent"))]
    files = json.loads((RECORDINGS / "expected.json").read_text())["files"]
    usable = [
        name
        for name, entry in files.items()
        if name.startswith("kineto/") and entry["kernel_count"] and entry["step_count"]
    ]
    return [
        pytest.param(rig, name, files[name], id=f"{rig}-{Path(name).name}", marks=[] if quick else pytest.mark.full)
        for name in usable
        for rig in ("plain", "thread", "address")
        for quick in ["workers0" in name or (rig == "plain" and not any(f"rank{rank}" in name for rank in range(1, 8)))]
    ]


@pytest.mark.parametrize(("rig_name", "name", "expected"), public_recordings())
def test_replayed_recordings_give_their_reference_figures(
    stepscope: Stepscope, build_folder: Path, rig_name: str, name: str, expected: dict[str, Any]
) -> None:
    rig = Rig(stepscope, build_folder, rig_name)
    rig.play(
        replay_of(RECORDINGS / name),
        **({"CUPTI_STANDIN_REAL": str(REAL_CUPTI[rig_name])} if rig_name in REAL_CUPTI else {}),
    )
    gpu = stepscope.json("show", rig.file)["gpu"]
    assert gpu["kernel_count"] == expected["kernel_count"]
    for ours, theirs in (("kernel_time_s", "kernel_total_us"), ("busy_s", "gpu_busy_us"), ("span_s", "gpu_span_us")):
        assert gpu[ours] * 1e6 == pytest.approx(expected[theirs], abs=0.001)
    top = rig.query(
        "SELECT sum(count), sum(time_ns) FROM kernel_totals JOIN kernels ON kernel_id = id "
        "WHERE category NOT IN ('memcpy', 'memset') GROUP BY name ORDER BY 2 DESC, name LIMIT 5"
    )
    assert top == [(kernel["count"], round(kernel["total_us"] * 1000)) for kernel in expected["top_kernels"]]
