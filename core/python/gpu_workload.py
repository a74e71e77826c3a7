"""The trainings that `stepscope doctor --gpu` records. Each measures its own truth with CUDA events and markers.

It lies outside the package, so that the recorder takes it for a user's script. Arguments: scenario, steps.
"""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import torch

from stepscope.journal import Journal, fact

KERNELS_IN_GRAPH = 3
# In between the host runs ahead, so that kernels run during a later step than the one that launched them.
STEPS_BETWEEN_WAITS = 4
STEP_SECONDS = 0.05
LOADER_SECONDS = {"hidden-loader": 0.4 * STEP_SECONDS, "exposed-loader": STEP_SECONDS}
STEPS_BEFORE_CAPTURE = 3


def timed_event(device: Any) -> Any:
    event = torch.cuda.Event(enable_timing=True)
    event.record(torch.cuda.current_stream(device))
    return event


class Truth:
    """A step ends before its optimizer's, since the recorder's work in that call belongs to the next step."""

    def __init__(self, device: Any) -> None:
        self.device = device
        self._starts: list[Any] = []
        self._ends: list[Any] = []
        self._markers: list[int] = []

    def work_begins(self) -> None:
        self._starts.append(timed_event(self.device))

    def step_ends(self, markers: int) -> None:
        self._ends.append(timed_event(self.device))
        self._markers.append(markers)

    def save(self) -> None:
        torch.cuda.synchronize(self.device)
        lists = {
            "check.step_end_ms": [self._ends[0].elapsed_time(end) for end in self._ends],
            "check.work_ms": [start.elapsed_time(end) for start, end in zip(self._starts, self._ends)],
            "check.markers": self._markers,
            "check.contexts": list(filter(torch._C._cuda_hasPrimaryContext, range(torch.cuda.device_count()))),
        }
        facts = [fact(key, " ".join(f"{value:.7g}" for value in values)) for key, values in lists.items()]
        journal = Journal(os.environ["STEPSCOPE_JOURNAL_DIR"], "workload")
        journal.write([*facts, fact("check.device", self.device.index)])


def graph_of(launch: Callable[[], None]) -> Any:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        launch()
    return graph


def train_with_markers(steps: int, truth: Truth) -> None:
    """The same work on every run, to compare them: about 10 ms a step on an H100, and 100 ms on a T4."""
    width = 2048
    layers = [layer for _ in range(8) for layer in (torch.nn.Linear(width, width, device="cuda"), torch.nn.ReLU())]
    model = torch.nn.Sequential(*layers)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    inputs = torch.randn(width, width, device="cuda")
    marks = torch.zeros(64, dtype=torch.int32, device="cuda")
    flags = torch.zeros(64, dtype=torch.bool, device="cuda").logical_not_()

    def mark_in_graph() -> None:
        for _ in range(KERNELS_IN_GRAPH):
            flags.logical_not_()

    def mark_from_autograds_thread(_: Any) -> None:
        marks.bitwise_not_()

    graph = graph_of(mark_in_graph)
    for step in range(steps):
        loss = model(inputs).square().mean()
        loss.register_hook(mark_from_autograds_thread)
        loss.backward()
        for _ in range(step % 5):
            marks.bitwise_not_()
        graph.replay()
        if step % STEPS_BETWEEN_WAITS == 0:
            loss.item()
            time.sleep(0.005)  # A GPU that is never idle would make NVML's agreement trivial.
        truth.step_ends(step % 5 + 1)
        optimizer.step()
        optimizer.zero_grad()


class SteadyTraining:
    """A few long kernels back to back, so that the time between two events is busy time."""

    WIDTH, DEPTH = 4096, 4

    def __init__(self, truth: Truth) -> None:
        self._truth = truth
        dtype = torch.bfloat16 if torch.cuda.get_device_capability(truth.device)[0] >= 8 else torch.float16
        options = {"device": truth.device, "dtype": dtype}
        self._model = torch.nn.Sequential(
            *[torch.nn.Linear(self.WIDTH, self.WIDTH, **options) for _ in range(self.DEPTH)]
        )
        # The optimizer's kernels lie outside the events, so they must be next to nothing.
        self._optimizer = torch.optim.SGD([layer.bias for layer in self._model], lr=0, foreach=True)
        self._marks = torch.zeros(64, dtype=torch.int32, device=truth.device)
        self._inputs = torch.zeros(self._rows_for_a_step(), self.WIDTH, **options)

    def _rows_for_a_step(self) -> int:
        weight = self._model[0].weight.detach()
        events = []
        for _ in range(20):
            weight @ weight
            events.append(timed_event(weight.device))
        events[-1].synchronize()
        seconds = min(first.elapsed_time(second) for first, second in zip(events, events[1:])) / 1000
        products = 3 * self.DEPTH - 1
        return 256 * max(1, int(STEP_SECONDS / (products * seconds) * self.WIDTH / 256))

    def _compute(self, markers: int) -> Any:
        self._marks.bitwise_not_()
        self._model.zero_grad()
        loss = self._model(self._inputs).mean()
        loss.backward()
        for _ in range(markers - 1):
            self._marks.bitwise_not_()
        return loss

    def loop(self, steps: int, loader_seconds: float, reads_loss: bool) -> None:
        def load(_: Any) -> Any:
            time.sleep(loader_seconds)
            return self._inputs

        for step, _ in enumerate(torch.utils.data.DataLoader(range(steps), collate_fn=load)):
            self._truth.work_begins()
            loss = self._compute(step % 5 + 1)
            self._truth.step_ends(step % 5 + 1)
            self._optimizer.step()
            if reads_loss:
                loss.item()

    def replay(self, steps: int) -> None:
        def whole_step() -> None:
            self._compute(KERNELS_IN_GRAPH)
            self._optimizer.step()

        # No event can be timed inside a graph, so each comes before its replay. All replays are equally long.
        with on_side_stream():
            for _ in range(STEPS_BEFORE_CAPTURE):
                self._truth.step_ends(KERNELS_IN_GRAPH)
                whole_step()
        graph = graph_of(whole_step)
        for _ in range(steps - STEPS_BEFORE_CAPTURE):
            self._truth.step_ends(KERNELS_IN_GRAPH)
            graph.replay()


def on_side_stream() -> Any:
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    return torch.cuda.stream(side)


def train(scenario: str, steps: int, truth: Truth) -> None:
    if scenario == "markers":
        train_with_markers(steps, truth)
    elif scenario == "graph-replay":
        SteadyTraining(truth).replay(steps)
    else:
        training = SteadyTraining(truth)
        with on_side_stream() if scenario == "side-stream" else contextlib.nullcontext():
            training.loop(steps, LOADER_SECONDS.get(scenario, 0), scenario in ("healthy", "exposed-loader"))


def main(scenario: str, steps: int) -> None:
    truth = Truth(torch.device("cuda", torch.cuda.device_count() - 1 if scenario == "last-device" else 0))
    # The recorder ends the script at its last step.
    with contextlib.suppress(SystemExit):
        train(scenario, steps, truth)
    truth.save()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
