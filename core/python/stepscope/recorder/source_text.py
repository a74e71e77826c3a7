"""Copies the source around the lines that ran, so that a run can show it on another machine."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from time import time

from ..journal import Record

_CONTEXT_LINES = 2
_MAX_LINES = 3000
_MAX_LENGTH = 500


class SourceText:
    def __init__(self, is_enabled: bool) -> None:
        self._is_enabled = is_enabled
        self._started = time()
        self._copied: set[tuple[str, int]] = set()

    def around(self, records: list[Record]) -> Iterator[Record]:
        """Of each line that a site or place names, once."""
        for record in records if self._is_enabled else ():
            if record["type"] in ("site", "place", "graph_break"):
                for prefix in ("", "library_"):
                    if f"{prefix}file" in record:
                        yield from self._around(record[f"{prefix}file"], record[f"{prefix}line"])

    def _around(self, file: str, line: int) -> Iterator[Record]:
        import linecache  # Costs start-up time, and torch has imported it by now.

        numbers = range(max(1, line - _CONTEXT_LINES), line + _CONTEXT_LINES + 1)
        new = [number for number in numbers if (file, number) not in self._copied]
        if not new or len(self._copied) > _MAX_LINES:
            return
        self._copied.update((file, number) for number in new)
        with contextlib.suppress(OSError):  # A notebook's cell is no file.
            if os.path.getmtime(file) > self._started:
                return  # It no longer holds the code that runs.
        for number in new:
            # A longer line is data, and cutting it could hide a secret from the masks.
            if 0 < len(text := linecache.getline(file, number)) <= _MAX_LENGTH:
                yield {"type": "source", "file": file, "line": number, "text": text.rstrip()}
