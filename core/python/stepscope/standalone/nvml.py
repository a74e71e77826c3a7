"""NVIDIA's GPUs through NVML and ctypes. What a device does not report is None, never zero."""

from __future__ import annotations

import ctypes
import time
from typing import Any

from ..journal import Record, fact, note

_LIBRARY = "libnvidia-ml.so.1"
_TEXT_SIZE = 96
_SM_CLOCK, _MEMORY_CLOCK = 1, 2
_MOST_PROCESSES = 256


class _Process(ctypes.Structure):
    _fields_ = (("pid", ctypes.c_uint), ("memory", ctypes.c_ulonglong), ("instances", ctypes.c_uint * 2))


class GpuMonitor:
    def __init__(self) -> None:
        self._devices: dict[str, ctypes.c_void_p] = {}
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
                uuid = self._text("nvmlDeviceGetUUID", handle)
                if uuid:
                    self._devices[uuid] = handle

    def describe(self) -> list[Record]:
        records = [note("gpu_samples_missing", self._problem)] if self._problem else []
        if self._devices:
            records.append(fact("version.nvidia_driver", self._text("nvmlSystemGetDriverVersion")))
        for uuid, handle in self._devices.items():
            name, (total, _) = self._text("nvmlDeviceGetName", handle), self._memory(handle)
            records.append({"type": "device", "kind": "cuda", "name": name, "uuid": uuid, "memory_bytes": total})
        return records

    def sample(self, own_processes: set[int]) -> list[Record]:
        return [self._sample(uuid, handle, own_processes) for uuid, handle in self._devices.items()]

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
        count, processes = ctypes.c_uint(_MOST_PROCESSES), (_Process * _MOST_PROCESSES)()
        if not self._call("nvmlDeviceGetComputeRunningProcesses_v3", handle, ctypes.byref(count), processes):
            return None
        ids = {process.pid for process in processes[: count.value]}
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
