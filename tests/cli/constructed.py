"""Small traces and journals whose right answers can be worked out by hand. Times are milliseconds."""

import json
import os
from pathlib import Path

import pytest

RECORDINGS = Path(os.environ.get("STEPSCOPE_RECORDINGS") or Path(__file__).resolve().parents[3] / "shared/recordings")
needs_recordings = pytest.mark.skipif(
    not RECORDINGS.exists(), reason="the public recordings are absent; set STEPSCOPE_RECORDINGS to their folder"
)
UNIX_MS = 1_800_000_000_000
A100 = "NVIDIA A100-SXM4-40GB"
GEMM = "ampere_sgemm_128x64_nn"
BF16_GEMM = "ampere_bf16_s16816gemm_bf16_128x128_ldg8_nn"
DATA = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"
OPTIMIZER = "Optimizer.step#AdamW.step"
BACKWARD = "autograd::engine::evaluate_function: MmBackward0"
GIB = 1 << 30


def nanoseconds(milliseconds):
    return round(milliseconds * 1e6)


def seconds_in(times):
    """The non-zero entries of a JSON object of seconds, as milliseconds."""
    return {key: round(value * 1e3, 6) for key, value in times.items() if value}


def warnings_of(shown):
    return [finding["id"] for finding in shown["findings"] if finding["severity"] != "hint"]


def finding_of(shown, finding_id):
    return next(finding for finding in shown["findings"] if finding["id"] == finding_id)


def notes_of(shown):
    return {note["code"]: note["count"] for note in shown["notes"]}


class Trace:
    def __init__(self, process=100, **members):
        self.events = []
        self.process = process
        self.members = {"baseTimeNanoseconds": nanoseconds(UNIX_MS), **members}

    def add(self, category, name, start, duration, thread=1, **arguments):
        times = {"ts": round(start * 1e3, 3), "dur": round(duration * 1e3, 3)}
        place = {"pid": self.process, "tid": thread}
        self.events.append({"ph": "X", "cat": category, "name": name, **place, **times, "args": arguments})

    def mark(self, name, start, duration, thread=1):
        self.add("user_annotation", name, start, duration, thread)

    def step(self, number, start, duration):
        self.mark(f"ProfilerStep#{number}", start, duration)

    def operator(self, name, start, duration, thread=1, **arguments):
        self.add("cpu_op", name, start, duration, thread, **arguments)

    def kernel(self, name, start, duration, launched=None, stream=7, device=0, category="kernel"):
        correlation = len(self.events) + 1
        self.add(category, name, start, duration, stream, device=device, stream=stream, correlation=correlation)
        if launched is not None:
            self.add("cuda_runtime", "cudaLaunchKernel", launched, 0.005, correlation=correlation)

    def text(self):
        return json.dumps({"schemaVersion": 1, "traceEvents": self.events, **self.members}, indent=1)

    def save(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.text())
        return path


class Journal:
    """A recorded script, with the settings of a healthy one unless told otherwise."""

    def __init__(self, folder, rank=0, host="one", clock=0, **observed):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.path = folder / f"recorder-{host}-{rank}.journal"
        self.clock = clock
        self.now = 0
        self.steps = 0
        header = {"version": 1, "producer": "recorder", "host": host, "pid": 100 + rank}
        self.records = [{"type": "stepscope_journal", **header, "time": self.time(0), "unix": nanoseconds(UNIX_MS)}]
        self.write("rank", rank=rank)
        usual = {"device": "cpu", "precision": "fp32", "batch_size": 8, "grad_accum": 1, "world_size": 1}
        for key, value in {**usual, **observed}.items():
            self.write("setting", key=key, observed=value)

    def time(self, milliseconds):
        return nanoseconds(self.clock + milliseconds)

    def write(self, record_type, **keys):
        self.records.append({"type": record_type, **keys})
        return self

    def facts(self, **values):
        for key, value in values.items():
            self.write("fact", key=key, value=value)
        return self

    def request(self, key, value, source):
        return self.write("setting", key=key, requested=value, source=source)

    def gpus(self, count=1, used=1, name=A100):
        for index in range(count):
            identity = {"kind": "cuda", "name": name, "index": index, "uuid": f"GPU-{index}"}
            self.write("device", **identity, memory_bytes=40 * GIB, used=index < used)
        return self

    def step(self, phases, **keys):
        spans, offset = [], 0
        for phase, duration in phases.items():
            spans.append([phase, nanoseconds(offset), nanoseconds(duration)])
            offset += duration
        times = {"start": self.time(self.now), "end": self.time(self.now + offset)}
        self.write("step", index=self.steps, **times, spans=spans, **keys)
        self.now += offset
        self.steps += 1
        return self

    def repeat(self, count, phases, **keys):
        for _ in range(count):
            self.step(phases, **keys)
        return self

    def sample_gpu(self, values_at, every=100, gpu=0):
        for moment in range(0, int(self.now), every):
            self.write("gpu_sample", time=self.time(moment), uuid=f"GPU-{gpu}", **values_at(moment))
        return self

    def window(self, count, phases, draw, **keys):
        """Adds profiled steps. `draw(trace, start)` adds one step's kernels."""
        trace = Trace()
        name = f"{self.path.stem}.trace.json"
        self.write("trace", file=name, first_step=self.steps)
        for number in range(count):
            trace.step(number, self.now, sum(phases.values()))
            draw(trace, self.now)
            self.step(phases, profiled=True, **keys)
        trace.save(self.folder / name)
        return self

    def save(self, status="complete"):
        if status:
            self.write("end", time=self.time(self.now), status=status)
        self.path.write_text("".join(json.dumps(record) + "\n" for record in self.records))
        return self.folder
