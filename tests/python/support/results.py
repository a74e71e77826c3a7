"""What a script printed and what its journals hold."""

from __future__ import annotations

import json
import zipfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Record = dict[str, Any]


class Journal:
    def __init__(self, text: str) -> None:
        self.records: list[Record] = [json.loads(line) for line in text.split("\n")[:-1]]
        self.steps = self.of_type("step")
        self.facts = {record["key"]: record["value"] for record in self.of_type("fact")}
        self.notes = {record["code"]: record["text"] for record in self.of_type("note")}
        self.observed = self._settings("observed")
        self.requested = self._settings("requested")
        self.sources = self._settings("source")

    def of_type(self, kind: str) -> list[Record]:
        return [record for record in self.records if record["type"] == kind]

    def _settings(self, side: str) -> dict[str, Any]:
        return {record["key"]: record[side] for record in self.of_type("setting") if side in record}

    def column(self, key: str) -> list[Any]:
        return [step.get(key) for step in self.steps]

    def seconds(self, phase: str) -> list[float]:
        """For each step."""
        return [phase_seconds(step)[phase] for step in self.steps]

    def steps_with(self, phase: str) -> list[int]:
        return [index for index, seconds in enumerate(self.seconds(phase)) if seconds]

    def busiest_site(self, phase: str) -> tuple[str, int, str]:
        """Function, line and callee."""
        totals: Counter[tuple[str, int, str]] = Counter()
        for site in self.of_type("site"):
            if site["phase"] == phase:
                totals[site["function"].rpartition(".")[2], site["line"], site["callee"]] += site["ns"]
        return totals.most_common(1)[0][0]

    def check_consistency(self) -> None:
        """No time falls between steps, and no time is counted twice."""
        assert self.records[0]["type"] == "stepscope_journal"
        assert self.column("index") == list(range(len(self.steps)))
        assert self.column("start")[1:] == self.column("end")[:-1]
        for step in self.steps:
            covered = 0
            for _, offset, duration in step["spans"]:
                assert offset >= covered, step
                assert duration > 0, step
                covered = offset + duration
            assert covered <= step["end"] - step["start"], step
        assert not {"recorder_stopped", "not_observed", "not_hooked"} & set(self.notes), self.notes


def phase_seconds(step: Record) -> Counter[str]:
    totals: Counter[str] = Counter()
    for phase, _, duration in step["spans"]:
        totals[phase] += duration / 1e9
    totals["other"] = (step["end"] - step["start"]) / 1e9 - sum(totals.values())
    return totals


def read_journals(path: Path, producer: str = "recorder") -> list[Journal]:
    """From a folder or a zip."""
    entries = path.iterdir() if path.is_dir() else zipfile.Path(path).iterdir()
    files = sorted(entries, key=lambda entry: entry.name)
    return [Journal(file.read_text()) for file in files if file.name.startswith(f"{producer}-")]


@dataclass
class Result:
    status: int
    output: str
    errors: str
    folder: Path
    script: Path

    @property
    def journals(self) -> list[Journal]:
        return read_journals(self.folder)

    @property
    def ranks(self) -> list[Journal]:
        with_steps = [journal for journal in self.journals if journal.steps]
        for journal in with_steps:
            journal.check_consistency()
        return sorted(with_steps, key=lambda journal: [record["rank"] for record in journal.of_type("rank")])

    @property
    def journal(self) -> Journal:
        """The only one with steps."""
        ranks = self.ranks
        assert len(ranks) == 1, ([journal.records for journal in self.journals], self.errors)
        return ranks[0]

    def line_of(self, text: str) -> int:
        lines = self.script.read_text().splitlines()
        return next(number for number, line in enumerate(lines, 1) if text in line)
