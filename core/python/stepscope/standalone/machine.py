"""The machine's CPU and memory, and how much of them one process tree uses."""

from __future__ import annotations

import math
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

from ..journal import Record, fact

_FAST_PRECISIONS = {"bf16": {"amx_bf16", "avx512_bf16", "bf16"}, "fp16": {"amx_fp16", "avx512_fp16", "asimdhp"}}
# In /proc/stat's lines: user, nice, system, then irq, softirq and steal.
_BUSY_COLUMNS = (1, 2, 3, 6, 7, 8)
_LARGE_PROCESS_BYTES = 100 << 20


def _read(path: str | Path) -> str:
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""


def _entry(table: str, key: str) -> str:
    match = re.search(rf"^{key}\s*:\s*(.*)$", table, re.MULTILINE)
    return match[1] if match else ""


def _memory_bytes(key: str) -> int | None:
    kibibytes = _entry(_read("/proc/meminfo"), key).split()
    return int(kibibytes[0]) * 1024 if kibibytes else None


def _shared_excess(pid: int) -> int:
    rollup = _read(f"/proc/{pid}/smaps_rollup")
    resident, proportional = (int(f"0{_entry(rollup, key)}".split()[0]) for key in ("Rss", "Pss"))
    return 1024 * (resident - proportional)


def _control_groups(controller: str, groups: Path, membership: str | None) -> Iterator[Path]:
    """This process's groups and then their parents, under either version of cgroups."""
    for line in (_read("/proc/self/cgroup") if membership is None else membership).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            yield from (groups / controllers / level for level in (group, *group.parents))


def core_quota(groups: Path = Path("/sys/fs/cgroup"), membership: str | None = None) -> float:
    """The tightest control-group limit, in cores."""
    limits = [math.inf]
    for folder in _control_groups("cpu", groups, membership):
        text = _read(folder / "cpu.max") or _read(folder / "cpu.cfs_quota_us") + _read(folder / "cpu.cfs_period_us")
        numbers = text.split()
        if len(numbers) == 2 and numbers[0].isdecimal():
            limits.append(int(numbers[0]) / int(numbers[1]))
    return min(limits)


def out_of_memory_kills(groups: Path = Path("/sys/fs/cgroup"), membership: str | None = None) -> int:
    """In the nearest control group that counts them, or else on the whole machine."""
    folders = _control_groups("memory", groups, membership)
    tables = [folder / name for folder in folders for name in ("memory.events", "memory.oom_control")]
    counts = (re.search(r"^oom_kill (\d+)", _read(table), re.MULTILINE) for table in (*tables, Path("/proc/vmstat")))
    return next((int(count[1]) for count in counts if count), 0)


class Machine:
    def __init__(self, root_process: int) -> None:
        has_affinity = hasattr(os, "sched_getaffinity")
        self._cores = os.sched_getaffinity(0) if has_affinity else set(range(os.cpu_count() or 1))
        self._usable_cores = min(len(self._cores), core_quota())
        self._foreign_pids: set[int] = set()  # They can never join the tree, so each is read only once.
        self.processes = {root_process}
        self._counted_elsewhere: dict[int, int] = {}
        self._next_reading = 0.0
        self._time = time.monotonic_ns()
        self._run_ticks, self._all_ticks = self._scan()[0], self._busy_ticks()

    def describe(self) -> list[Record]:
        table = _read("/proc/cpuinfo")
        name = _entry(table, "model name") or os.uname().machine
        flags = set((_entry(table, "flags") or _entry(table, "Features")).split())
        return [
            {"type": "device", "kind": "cpu", "name": name},
            fact("cpu_name", name),
            fact("cpu_fast_precisions", ",".join(key for key, needs in _FAST_PRECISIONS.items() if flags & needs)),
            fact("usable_cores", math.ceil(self._usable_cores)),
            fact("memory_bytes", _memory_bytes("MemTotal")),
        ]

    def sample(self) -> Record:
        now, (run_ticks, resident), all_ticks = time.monotonic_ns(), self._scan(), self._busy_ticks()
        record: Record = {"type": "cpu_sample", "time": now, "available_memory_bytes": _memory_bytes("MemAvailable")}
        if resident:
            ticks_per_core = (now - self._time) / 1e9 * os.sysconf("SC_CLK_TCK")
            run_ticks = max(run_ticks, self._run_ticks)  # A process that ends during a scan is missing from it.
            run = (run_ticks - self._run_ticks) / ticks_per_core
            record.update(run_cores=round(run, 2), memory_bytes=self._memory_of(resident))
            if all_ticks:
                # Under a quota, work on cores that the run could not use anyway does not hold it up.
                spare = len(self._cores) - self._usable_cores
                record["other_cores"] = round(max(0, (all_ticks - self._all_ticks) / ticks_per_core - run - spare), 2)
        self._time, self._run_ticks, self._all_ticks = now, run_ticks, all_ticks
        return record

    def _memory_of(self, resident: dict[int, int]) -> int:
        """Shared pages count once. Reading them is slow, so it takes at most a hundredth of the time."""
        large = {pid for pid, size in resident.items() if size > _LARGE_PROCESS_BYTES}
        start = time.monotonic()
        if len(large) < 2:
            return sum(resident.values())
        if start >= self._next_reading:
            self._counted_elsewhere = {pid: _shared_excess(pid) for pid in large}
            self._next_reading = start + 100 * (time.monotonic() - start)
        # A process that was forked since then has hardly any pages of its own.
        own = (size - self._counted_elsewhere.get(pid, size if pid in large else 0) for pid, size in resident.items())
        return sum(max(0, size) for size in own)

    def _busy_ticks(self) -> int:
        rows = (line.split() for line in _read("/proc/stat").splitlines() if re.match(r"cpu\d", line))
        return sum(int(row[column]) for row in rows if int(row[0][3:]) in self._cores for column in _BUSY_COLUMNS)

    def _scan(self) -> tuple[int, dict[int, int]]:
        """The tree's CPU ticks, with those of children that were waited for, and each process's resident bytes."""
        present = {int(name) for name in os.listdir("/proc") if name.isdecimal()} if os.path.isdir("/proc") else set()
        self._foreign_pids &= present
        rows = {pid: _read(f"/proc/{pid}/stat").rpartition(")")[2].split() for pid in present - self._foreign_pids}
        rows = {pid: row for pid, row in rows.items() if row}
        tree = self.processes & set(rows)
        while children := {pid for pid, row in rows.items() if int(row[1]) in tree} - tree:
            tree |= children
        self.processes = tree
        self._foreign_pids |= set(rows) - tree
        resident = {pid: int(rows[pid][21]) * os.sysconf("SC_PAGE_SIZE") for pid in tree if int(rows[pid][21])}
        return sum(int(ticks) for pid in tree for ticks in rows[pid][11:15]), resident
