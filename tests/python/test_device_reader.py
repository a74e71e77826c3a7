"""GPU timing against a stand-in for `torch.cuda`, whose device runs only when the test says so."""

from collections import deque
from types import SimpleNamespace

from stepscope.recorder.batch_statistics import BatchStatistics
from stepscope.recorder.device_reader import DeviceReader
from stepscope.recorder.marks import BACKWARD, FORWARD, OPTIMIZER, Backward, Batch, Call
from stepscope.recorder.stacks import SiteTable
from stepscope.recorder.steps import StepBuilder
from stepscope.recorder.tracker import Tracker


class Gpu:
    def __init__(self):
        self.queued_ms = self.finished_ms = self.waits = 0
        self.is_capturing = False
        gpu = self

        class Event:
            def __init__(self, enable_timing):
                assert enable_timing

            def record(self, stream):
                assert not gpu.is_capturing
                self.time = gpu.queued_ms

            def query(self):
                assert not gpu.is_capturing
                return self.time <= gpu.finished_ms

            def synchronize(self):
                gpu.waits += 1
                gpu.finished_ms = self.time

            def elapsed_time(self, end):
                assert end.query()
                return end.time - self.time

        class Tensor:
            is_cpu, device = False, "cuda:0"

            def __init__(self, value):
                self.value, self.time = value, gpu.queued_ms

            def detach(self):
                return self

            def to(self, device, non_blocking):
                assert (device, non_blocking) == ("cpu", True)
                return self

            def tolist(self):
                assert self.time <= gpu.finished_ms, "read before the copy arrived"
                return self.value

        cuda = SimpleNamespace(Event=Event, current_stream=str, is_current_stream_capturing=lambda: gpu.is_capturing)
        self.torch = SimpleNamespace(cuda=cuda, Tensor=Tensor)
        self.steps = []
        builder = StepBuilder(deque(), SiteTable(), BatchStatistics())
        self.reader = DeviceReader(self.torch, lambda chunk: self.steps.append(builder.add(chunk)))
        self.reader.time_on("cuda:0")
        self.tracker = Tracker(lambda chunk, _: self.reader.submit(chunk))
        self.tracker.record_event = self.reader.record_event

    def step(self):
        def reading(value):
            return self.reader.read_later(self.torch.Tensor(value))

        self.run(FORWARD, Call(1, True, True, Batch((2, 8), 2, 16, reading([3, 8]))), 10)
        self.run(BACKWARD, Backward(reading(0.5), None), 20)
        self.run(OPTIMIZER, None, 3)
        self.tracker.end_step()

    def run(self, phase, detail, milliseconds):
        outer = self.tracker.enter(phase, detail)
        self.queued_ms += milliseconds
        self.tracker.switch(outer)


def test_steps_are_written_once_the_device_has_caught_up_and_the_host_never_waits():
    gpu = Gpu()
    for _ in range(3):
        gpu.step()
    assert gpu.steps == []
    gpu.finished_ms = 66
    gpu.step()
    assert (len(gpu.steps), gpu.waits) == (2, 0)
    gpu.reader.drain()
    expected = {"other": 0, "forward": 10_000_000, "backward": 20_000_000, "optimizer": 3_000_000}
    assert [step["device_ns"] for step in gpu.steps[1:]] == [expected] * 3
    assert [(step["loss"], step["tokens"]) for step in gpu.steps] == [(0.5, 11)] * 4


def test_a_step_under_graph_capture_touches_nothing_on_the_device():
    gpu = Gpu()
    gpu.is_capturing = True
    gpu.step()
    gpu.is_capturing = False
    gpu.reader.drain()
    (step,) = gpu.steps
    assert step["samples"] == 2
    assert not {"device_ns", "loss", "tokens"} & set(step)
