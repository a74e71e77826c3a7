"""Makes fine-tunes through the command line and reads their run files."""

from __future__ import annotations

import csv
import random
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

QUICK = {"--model": "distilbert-tiny", "--steps": 4, "--batch": 4, "--seq-len": 16, "--device": "cpu", "--threads": 1}
WORDS = {"good": ["fine", "lovely", "superb", "warm"], "bad": ["dull", "poor", "awful", "cold"]}


def quick_flags(*flags: object) -> list[object]:
    """The flags given, and small values for those that are not."""
    return [*flags, *(word for flag, value in QUICK.items() if flag not in flags for word in (flag, value))]


class RunFile:
    def __init__(self, path: Path, errors: str = "") -> None:
        self.path = path
        self.errors = errors

    def query(self, statement: str) -> list[Any]:
        with closing(sqlite3.connect(self.path)) as database:
            return database.execute(statement).fetchall()

    def steps(self, column: str) -> list[Any]:
        return [value for (value,) in self.query(f"SELECT {column} FROM steps WHERE rank = 0 ORDER BY step")]

    @property
    def observed(self) -> dict[str, Any]:
        return dict(self.query("SELECT key, observed FROM settings"))

    @property
    def facts(self) -> dict[str, Any]:
        return dict(self.query("SELECT key, value FROM facts"))

    @property
    def operators(self) -> set[str]:
        return {name for (name,) in self.query("SELECT name FROM kernels")}


def finetune(stepscope: Any, *flags: object, **options: Any) -> RunFile:
    path = stepscope.folder / f"{len(list(stepscope.folder.glob('*.stepscope')))}.stepscope"
    return RunFile(path, stepscope.run("finetune", *quick_flags(*flags), "-o", path, **options).stderr)


def write_reviews(path: Path, rows: int = 64) -> Path:
    """Texts of 1 to 20 words whose class is easy to learn."""
    choice = random.Random(0)
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["text", "label"])
        for label in choice.choices(list(WORDS), k=rows):
            writer.writerow([" ".join(choice.choices(WORDS[label], k=choice.randint(1, 20))), label])
    return path
