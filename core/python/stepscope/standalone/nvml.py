"""NVIDIA's GPUs through NVML and ctypes. What a device does not report is None, never zero."""

from __future__ import annotations

import ctypes
import time
from collections import defaultdict
from statistics import fmean
from typing import Any

from ..journal import Record, fact, note

_LIBRARY = "libnvidia-ml.so.1"
_TEXT_SIZE = 96
_SM_CLOCK, _MEMORY_CLOCK = 1, 2
_MAX_PROCESSES = 256
_MAX_UTILISATION_SAMPLES = 1024
# A process record's size in 32-bit words, of which the id is the first.
_PROCESS_WORDS, _LONG_PROCESS_WORDS = 6, 8


class _ProcessUtilisation(ctypes.Structure):
    _fields_ = (
        ("pid", ctypes.c_uint),
        ("time", ctypes.c_ulonglong),
        ("compute", ctypes.c_uint),
        ("other_engines", ctypes.c_uint * 3),
    )


class _OthersLoad:
    """Other processes' utilisation of one GPU at the times when the run computed on it."""

    def __init__(self) -> None:
        self.last_seen = 0
        self._count = 0
        self._sum = self._max = 0.0

    def add(self, percent: float) -> int | None:
        """Returns the mean without the highest reading."""
        self._count, self._sum, self._max = self._count + 1, self._sum + percent, max(self._max, percent)
        return round((self._sum - self._max) / (self._count - 1)) if self._count > 1 else None


class GpuMonitor:
    def __init__(self) -> None:
        self._devices: dict[str, ctypes.c_void_p] = {}
        self._others_loads: defaultdict[str, _OthersLoad] = defaultdict(_OthersLoad)
        self._reported_loads: dict[str, int] = {}
        self._problem = ""
        try:
            self._library = ctypes.CDLL(_LIBRARY)
        except OSError:
            return
        status = self._library.nvmlInit_v2()
        if status:
            self._problem = f"NVIDIA's driver did not start (NVML error {status}), so GPUs were not sampled."
            return
        for index in range(self._number("nvmlDeviceGetCount_v2") or 0):
            handle = ctypes.c_void_p()
            if self._call("nvmlDeviceGetHandleByIndex_v2", index, ctypes.byref(handle)):
                for device in self._mig_instances(handle) or [handle]:
                    uuid = self._text("nvmlDeviceGetUUID", device)
                    if uuid:
                        self._devices[uuid] = device

    def _mig_instances(self, gpu: ctypes.c_void_p) -> list[ctypes.c_void_p]:
        slots = [ctypes.c_void_p() for _ in range(self._number("nvmlDeviceGetMaxMigDeviceCount", gpu) or 0)]
        return [
            handle
            for slot, handle in enumerate(slots)
            if self._call("nvmlDeviceGetMigDeviceHandleByIndex", gpu, slot, ctypes.byref(handle))
        ]

    def describe(self) -> list[Record]:
        records = [note("gpu_samples_missing", self._problem)] if self._problem else []
        if self._devices:
            records.append(fact("version.nvidia_driver", self._text("nvmlSystemGetDriverVersion")))
        for uuid, handle in self._devices.items():
            name, (total, _) = self._text("nvmlDeviceGetName", handle), self._memory(handle)
            records.append({"type": "device", "kind": "cuda", "name": name, "uuid": uuid, "memory_bytes": total})
        return records

    def sample(self, own_processes: set[int]) -> list[Record]:
        records = []
        for uuid, handle in self._devices.items():
            records.append(self._sample(uuid, handle, own_processes))
            load = self._others_load(self._others_loads[uuid], handle, own_processes)
            if load is not None and load != self._reported_loads.get(uuid):
                self._reported_loads[uuid] = load
                records.append(fact(f"others_utilisation_percent.{uuid}", load))
        return records

    def _others_load(self, load: _OthersLoad, handle: ctypes.c_void_p, own_processes: set[int]) -> int | None:
        count, samples = ctypes.c_uint(_MAX_UTILISATION_SAMPLES), (_ProcessUtilisation * _MAX_UTILISATION_SAMPLES)()
        since = ctypes.c_ulonglong(load.last_seen)
        if not self._call("nvmlDeviceGetProcessUtilization", handle, samples, ctypes.byref(count), since):
            return None
        by_process = defaultdict(list)
        for sample in samples[: count.value]:
            load.last_seen = max(load.last_seen, sample.time)
            if sample.pid and 0 < sample.compute <= 100:
                by_process[sample.pid].append(sample.compute)
        if own_processes.isdisjoint(by_process):
            return None
        return load.add(min(100, sum(fmean(each) for pid, each in by_process.items() if pid not in own_processes)))

    def _sample(self, uuid: str, handle: ctypes.c_void_p, own_processes: set[int]) -> Record:
        rates = (ctypes.c_uint * 2)()
        milliwatts = self._number("nvmlDeviceGetPowerUsage", handle)
        reasons = self._number("nvmlDeviceGetCurrentClocksEventReasons", handle, kind=ctypes.c_ulonglong)
        if reasons is None:
            reasons = self._number("nvmlDeviceGetCurrentClocksThrottleReasons", handle, kind=ctypes.c_ulonglong)
        return {
            "type": "gpu_sample",
            "time": time.monotonic_ns(),
            "uuid": uuid,
            "utilisation_percent": rates[0] if self._call("nvmlDeviceGetUtilizationRates", handle, rates) else None,
            "memory_bytes": self._memory(handle)[1],
            "power_watts": None if milliwatts is None else milliwatts / 1000,
            "sm_clock_mhz": self._number("nvmlDeviceGetClockInfo", handle, _SM_CLOCK),
            "memory_clock_mhz": self._number("nvmlDeviceGetClockInfo", handle, _MEMORY_CLOCK),
            "throttle_reasons": reasons,
            "other_processes": self._other_processes(handle, own_processes),
        }

    def _memory(self, handle: ctypes.c_void_p) -> tuple[int | None, int | None]:
        """Total and used bytes."""
        values = (ctypes.c_ulonglong * 3)()
        return (values[0], values[2]) if self._call("nvmlDeviceGetMemoryInfo", handle, values) else (None, None)

    def _other_processes(self, handle: ctypes.c_void_p, own_processes: set[int]) -> int | None:
        count, words = ctypes.c_uint(_MAX_PROCESSES), (ctypes.c_uint * (_LONG_PROCESS_WORDS * _MAX_PROCESSES))()
        if not self._call("nvmlDeviceGetComputeRunningProcesses_v3", handle, ctypes.byref(count), words):
            return None
        # Drivers 535.43 to 535.86 write longer records, with zeros where the second id would be.
        stride = _PROCESS_WORDS if words[_PROCESS_WORDS] else _LONG_PROCESS_WORDS
        ids = set(words[: count.value * stride : stride])
        # In a container NVML gives the host's process ids, so ours cannot be told from others'.
        return len(ids - own_processes) if not ids or ids & own_processes else None

    def _call(self, name: str, *arguments: Any) -> bool:
        function = getattr(self._library, name, None)
        return function is not None and function(*arguments) == 0

    def _number(self, name: str, *arguments: Any, kind: Any = ctypes.c_uint) -> int | None:
        result = kind()
        return int(result.value) if self._call(name, *arguments, ctypes.byref(result)) else None

    def _text(self, name: str, *arguments: Any) -> str | None:
        buffer = ctypes.create_string_buffer(_TEXT_SIZE)
        return buffer.value.decode(errors="replace") if self._call(name, *arguments, buffer, _TEXT_SIZE) else None
