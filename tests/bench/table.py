"""Runs every bench_*.py and bench_*.cpp in this folder, or those named, and prints one table.

A benchmark prints each row as a line of JSON with the texts `work`, `stepscope`, `peer` and `target`, and
`met`: true, false, or null where there is no target. Whatever else it prints is passed on.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).resolve().parent
ROOT = FOLDER.parents[1]
BUILD = Path(os.environ.get("STEPSCOPE_BUILD_DIR") or ROOT / "build")
COLUMNS = {"work": "Work", "stepscope": "Stepscope", "peer": "Beside", "target": "Target", "met": "Met"}


def row_in(line: str) -> dict[str, Any] | None:
    try:
        row = json.loads(line)
    except ValueError:
        return None
    return row if isinstance(row, dict) and "work" in row else None


def measure(benchmark: Path) -> list[dict[str, Any]]:
    print(f"Running {benchmark.name}", file=sys.stderr, flush=True)
    is_script = benchmark.suffix == ".py"
    command = [sys.executable, str(benchmark)] if is_script else [str(BUILD / "tests" / "bin" / benchmark.stem)]
    environment = {
        **os.environ,
        "QT_QPA_PLATFORM": "offscreen",
        "STEPSCOPE_SOURCE_DIR": str(ROOT),
        "STEPSCOPE_BUILD_DIR": str(BUILD),
    }
    done = subprocess.run(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True)
    rows = []
    for line in done.stdout.splitlines():
        if row := row_in(line):
            rows.append(row)
        else:
            print(line, file=sys.stderr)
    if not rows or (done.returncode != 0 and all(row.get("met") is not False for row in rows)):
        result = f"exit status {done.returncode}" if done.returncode else "no result"
        rows.append({"work": benchmark.name, "stepscope": result, "met": False if done.returncode else None})
    return rows


def cell(value: object) -> str:
    return {True: "yes", False: "NO"}[value] if isinstance(value, bool) else "" if value is None else str(value)


def markdown_table(rows: list[dict[str, Any]]) -> str:
    lines = [list(COLUMNS.values())] + [[cell(row.get(key)) for key in COLUMNS] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def main(names: list[str]) -> int:
    benchmarks = sorted(path for path in FOLDER.glob("bench_*") if path.suffix in (".py", ".cpp"))
    chosen = [path for path in benchmarks if not names or any(name in path.stem for name in names)]
    if not chosen:
        print("No such benchmark. There are:", *(path.stem for path in benchmarks), file=sys.stderr)
        return 2
    rows = [row for benchmark in chosen for row in measure(benchmark)]
    print(markdown_table(rows))
    return 1 if any(row.get("met") is False for row in rows) else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
