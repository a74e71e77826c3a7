"""A small process that samples the GPUs and the CPU where the native sampler is not installed."""

from __future__ import annotations

import os
import sys
import time

from ..journal import Journal
from .machine import Machine
from .mirror import Mirror
from .nvml import GpuMonitor

_PERIOD_S = 0.2  # NVML averages over at least a sixth of a second.


def main() -> None:
    mirror = Mirror(sys.argv[-3])
    folder, parent = sys.argv[-2], int(sys.argv[-1])
    journal = Journal(folder, "sampler")
    machine = Machine(parent)
    journal.write(machine.describe())
    gpus = GpuMonitor()
    journal.write(gpus.describe())
    while os.getppid() == parent and journal.error is None:
        journal.write(gpus.sample(machine.processes))
        mirror.update(folder)
        time.sleep(_PERIOD_S)
        journal.write([machine.sample()])
    mirror.update(folder)
