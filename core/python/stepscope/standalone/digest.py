"""The one line that is printed where the native program is not there to analyse the run."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..journal import Record

_WARMUP_STEPS = 3


class Digest(NamedTuple):
    steps: int
    text: str
    missing_note: bool = False  # No step was seen, and no journal says why.


def read_records(path: Path) -> Iterator[Record]:
    with path.open("rb") as file:
        for line in file:
            try:
                yield json.loads(line)
            except ValueError:
                continue  # A killed process leaves a cut line.


def describe_steps(folder: Path, reason_for_no_steps: str) -> Digest:
    ranks: list[tuple[int, list[tuple[int, bool]]]] = []
    stated_reason = ""
    saw_torch = False
    for path in sorted(folder.glob("recorder-*.journal")):
        rank, steps, last_end = 0, [], 0
        for record in read_records(path):
            if record["type"] == "step":
                start, last_end = max(record["start"], last_end), int(record.get("device_end") or record["end"])
                steps.append((last_end - start, bool(record.get("profiled") or record.get("first_graph_capture"))))
            elif record["type"] == "rank":
                rank = record["rank"]
            elif record.get("code") == "no_steps":
                stated_reason = record["text"]
            saw_torch |= record.get("key") == "version.torch"
        if steps:
            ranks.append((rank, steps))
    if ranks:
        return _digest(min(ranks, key=lambda entry: entry[0])[1], len(ranks))
    if stated_reason:
        return Digest(0, stated_reason)
    reason = "PyTorch was imported, but no optimizer took a step." if saw_torch else reason_for_no_steps
    return Digest(0, f"No training step was seen. {reason}", missing_note=True)


def _digest(steps: list[tuple[int, bool]], ranks: int) -> Digest:
    clean = [duration for duration, profiled in steps[_WARMUP_STEPS:] if not profiled]
    durations = clean or [duration for duration, _ in steps]
    seconds = sum(durations) / len(durations) / 1e9
    count = "1 step" if len(steps) == 1 else f"{len(steps)} steps"
    return Digest(len(steps), f"{count}{f' on {ranks} ranks' if ranks > 1 else ''}, {seconds:.3g} s/it.")
