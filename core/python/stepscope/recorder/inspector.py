"""Decides which steps to probe, and reports what they showed."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from time import monotonic_ns
from typing import Any

from ..masking import describe_exception
from . import process_report, settings
from .matmul import cpu_bytes_per_second, matmul_flops
from .model_report import TrainedModel
from .observations import Observations
from .probe import Probe
from .requests import Requests

_FIRST_STEPS = 2
_INTERVAL_NS = 10_000_000_000
# Probes are spaced so that they take at most this share of the run's time.
_MAX_TIME_SHARE = 1 / 2000


class Inspector:
    def __init__(self, torch: Any, requests: Requests, observations: Observations) -> None:
        self._torch = torch
        self._requests = requests
        self._observations = observations
        self._probes = self._next_probe = self._step = self._recomputed_bytes = 0
        self._sharded_devices: int | None = None
        self._has_reported_requests = False
        self.probe: Probe | None = Probe(torch)
        self.device: Any = None
        self.precision: str | None = None
        self.rank: int | None = None
        self.planned_steps: int | None = None
        self.has_compiled = False

    def step_begins(self, time: int, is_whole: bool) -> None:
        """A step whose start was detected late is not probed, since part of the model has already run."""
        self._step += 1
        is_due = self._probes < _FIRST_STEPS or time >= self._next_probe
        self.probe = Probe(self._torch) if is_due and is_whole else None

    def report(self, probe: Probe) -> TrainedModel | None:
        start = monotonic_ns()
        self._probes += 1
        model = None
        with self._noting_errors("The process"):
            self._report_process(probe)
        with self._noting_errors("The model"):
            model = TrainedModel(self._torch, probe)
            self._report_model(model)
            self._report_recomputation(probe)
        with self._noting_errors("What was requested"):
            if not self._has_reported_requests:
                self._has_reported_requests = True
                self._requests.report(model, self._observations)
            self.planned_steps = self._requests.planned_steps()
            self._observations.fact("planned_steps", self.planned_steps)
        end = monotonic_ns()
        self._next_probe = end + max(_INTERVAL_NS, int((end - start) / _MAX_TIME_SHARE))
        return model

    def place_in_job(self, rank: int | None, world_size: int, sharded_devices: int | None = None) -> None:
        """The first source to know of other ranks wins: torch.distributed, the launcher's variables, or XLA."""
        self._sharded_devices = sharded_devices or self._sharded_devices
        self._observations.observe(settings.DEVICES_USED, self._sharded_devices)
        if self.rank is None:
            self._observations.observe(settings.WORLD_SIZE, world_size)
            if rank is not None and world_size > 1:
                self.rank = rank
                self._observations.add({"type": "rank", "rank": rank})

    def report_device_speed(self) -> None:
        if self.device is not None and self.precision and not self.rank:
            with self._noting_errors("The device's speed"):
                # No table has a CPU's other precisions.
                others = ("fp32", "bf16") if self.device.type == "cpu" else ()
                for precision in dict.fromkeys((self.precision, *others)):
                    flops = matmul_flops(self._torch, self.device, precision)
                    self._observations.fact(f"matmul_flops.{precision}", flops)
                if self.device.type == "cpu":
                    self._observations.fact("cpu_bytes_per_s", cpu_bytes_per_second(self._torch))

    def _report_process(self, probe: Probe) -> None:
        self.place_in_job(*process_report.rank_and_world_size(self._torch))
        self._observations.fact("framework", self._requests.framework)
        process_report.report_versions(self._observations)
        process_report.report_switches(self._torch, probe, self._requests.anomaly_source, self._observations)

    def _report_model(self, model: TrainedModel) -> None:
        self._observations.observe(settings.COMPILED, self.has_compiled or model.is_compiled())
        devices = model.devices()
        if devices:
            self.device = devices[0]
            self.precision = model.precision(self.device)
            self._observations.observe(settings.PRECISION, self.precision)
            self._observations.observe(settings.DEVICES_USED, self._sharded_devices or len(devices))
            process_report.report_devices(self._torch, devices, self._observations)
        model.report(self._observations)

    def _report_recomputation(self, probe: Probe) -> None:
        size = probe.recomputation.max_bytes()
        if probe.recomputes and size and size > self._recomputed_bytes:
            self._recomputed_bytes = size
            self._observations.fact("recomputed_activation_bytes", size)
            self._observations.fact("recomputed_activation_step", self._step)

    @contextlib.contextmanager
    def _noting_errors(self, subject: str) -> Iterator[None]:
        """If an object cannot be inspected, its settings are left out and timing goes on."""
        try:
            yield
        except Exception as error:
            self._observations.note("not_observed", f"{subject} could not be inspected: {describe_exception(error)}")
