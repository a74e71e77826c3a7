"""NVML's readings and faults, as both samplers record them. Nothing here imports torch."""

import sys
from pathlib import Path

import pytest
from support.results import read_journals

GIB = 1 << 30
CONTEXT, RESERVE = 414 << 20, 40 * GIB // 64
# Holds 7 GiB of the last GPU and keeps it busy, for as long as its command runs or the sampler needs.
LOAD = """
    import ctypes, os, pathlib, subprocess, sys, time
    cuda, handle = ctypes.CDLL(None), ctypes.c_void_p()
    cuda.cudaSetDevice(1)
    cuda.cudaMalloc(ctypes.byref(handle), ctypes.c_size_t(7 << 30))
    cuda.cublasCreate_v2(ctypes.byref(handle))
    cuda.cublasSgemm_v2(handle, 0, 0, 70_000, 70_000, 70_000, *[None] * 8)
    time.sleep(0.05)
    if sys.argv[1:]:
        sys.exit(subprocess.call(sys.argv[1:]))

    def samples():
        journals = pathlib.Path(os.environ["STEPSCOPE_JOURNAL_DIR"]).glob("sampler*")
        return sum(path.read_text().count('"cpu_sample"') for path in journals)

    enough = samples() + 2
    while samples() < enough:
        time.sleep(0.05)
"""
SETTINGS = {"count": 2, "nvml_period_s": 0.02, "throttle_reasons": 4}
BUSY = {
    "utilisation_percent": 100,
    "memory_bytes": 2 * (7 * GIB + CONTEXT),
    "power_watts": 360,
    "sm_clock_mhz": 1410,
    "memory_clock_mhz": 1215,
    "throttle_reasons": 4,
    "other_processes": 1,
}


def beside_a_neighbour(gpu, *recorder, driver="580.65.06", **settings):
    """Only the sampler sees `driver`, since CUDA 13 refuses an old one."""
    load = "env", "-u", "SIMGPU_DRIVER", sys.executable, gpu.script(LOAD)
    return gpu.python(LOAD, "env", f"SIMGPU_DRIVER={driver}", *recorder, "--", *load, **SETTINGS, **settings)


def record(gpu, **settings):
    return beside_a_neighbour(gpu, gpu.program, "record", "-o", "run.stepscope", **settings)


def fullest_sample(run, index):
    (device,) = run.query("SELECT id FROM devices WHERE kind = 'cuda' ORDER BY id")[index]
    columns = ", ".join(BUSY)
    order = "memory_bytes DESC, other_processes"
    return dict(run.query(f"SELECT {columns} FROM gpu_samples WHERE device_id = ? ORDER BY {order}", device)[0])


def notes(run):
    return " ".join(row["text"] for row in run.query("SELECT text FROM notes"))


def test_every_gpu_is_read(gpu):
    run = record(gpu)
    assert [tuple(row) for row in run.query("SELECT name, uuid, memory_bytes FROM devices WHERE kind = 'cuda'")] == [
        ("NVIDIA A100-SXM4-40GB", f"GPU-513d6b0{index}-1a2b-4c3d-8e4f-5061728394a5", 40 * GIB) for index in (0, 1)
    ]
    assert run.query("SELECT value FROM facts WHERE key = 'version.nvidia_driver'")[0][0] == "580.65.06"
    idle = {"utilisation_percent": 0, "memory_bytes": 0, "power_watts": 60, "other_processes": 0}
    assert (fullest_sample(run, 0), fullest_sample(run, 1)) == (BUSY | idle, BUSY)


@pytest.mark.parametrize(
    ("settings", "differences"),
    [
        ({"driver": "470.82.01"}, {"memory_bytes": BUSY["memory_bytes"] + RESERVE}),
        ({"nvml_fault": "unsupported"}, dict.fromkeys(["utilisation_percent", "power_watts", "other_processes"])),
        ({"nvml_fault": "container"}, {"other_processes": None}),
    ],
    ids=["old driver", "unsupported", "container"],
)
def test_what_a_driver_does_not_report_is_unknown_and_never_zero(gpu, settings, differences):
    assert fullest_sample(record(gpu, **settings), 1) == BUSY | differences


def test_a_lost_gpu_has_no_readings_and_a_note(gpu):
    run = record(gpu, nvml_fault="lost")
    assert fullest_sample(run, 1) == dict.fromkeys(BUSY)
    assert "NVML lost NVIDIA A100-SXM4-40GB during the run." in notes(run)


def test_mig_instances_are_listed_instead_of_their_gpu(gpu):
    run = record(gpu, mig=1)
    assert [row[0][:12] for row in run.query("SELECT uuid FROM devices WHERE kind = 'cuda' ORDER BY id")] == [
        f"MIG-513d6b{instance}{index}" for index in (0, 1) for instance in (1, 2)
    ]
    assert fullest_sample(run, 2) == BUSY | {"utilisation_percent": None, "power_watts": None}
    assert fullest_sample(run, 3)["memory_bytes"] == 0


@pytest.mark.parametrize(
    ("fault", "gpus", "reason"),
    [
        ("mismatch", 0, "NVML does not start: Driver/library version mismatch."),
        ("forbidden", 1, "NVML cannot read GPU 0: Insufficient Permissions."),
    ],
)
def test_the_run_says_why_gpus_are_missing(gpu, fault, gpus, reason):
    run = record(gpu, nvml_fault=fault)
    assert len(run.query("SELECT id FROM devices WHERE kind = 'cuda'")) == gpus
    assert reason in notes(run)


@pytest.mark.full
def test_a_hung_driver_does_not_keep_the_run_from_being_saved(gpu):
    assert "stopped answering" in notes(gpu.record("import time; time.sleep(1)", nvml_fault="hang"))


@pytest.mark.parametrize(
    ("settings", "unknown"),
    [
        ({}, []),
        ({"driver": "470.82.01"}, []),
        ({"nvml_fault": "unsupported"}, ["utilisation_percent", "power_watts", "other_processes"]),
    ],
    ids=["current", "old driver", "unsupported"],
)
def test_the_python_sampler_reads_the_same(gpu, settings, unknown):
    variables = {"PYTHONPATH": Path(__file__).parents[2] / "core/python", "STEPSCOPE_PROGRAM": ""}
    run = beside_a_neighbour(gpu, sys.executable, "-m", "stepscope", "record", "-o", "a.zip", env=variables, **settings)
    (sampler,) = read_journals(run.folder / "a.zip", "sampler")
    device = sampler.of_type("device")[-1]
    assert (device["name"], device["memory_bytes"]) == ("NVIDIA A100-SXM4-40GB", 40 * GIB)
    sample = max(sampler.of_type("gpu_sample"), key=lambda sample: (sample["memory_bytes"], sample["time"]))
    assert sample["uuid"] == device["uuid"]
    expected = BUSY | {"memory_bytes": BUSY["memory_bytes"] + RESERVE} | dict.fromkeys(unknown)
    assert {key: sample[key] for key in BUSY} == expected
