"""Keeps a copy of the journals beside the output, where it outlasts a killed process or a lost machine."""

from __future__ import annotations

import os
import shutil


class Mirror:
    """The script may delete the copy at any time, so nothing in it is held open, and it is never made again."""

    def __init__(self, copy: str) -> None:
        self._copy = copy
        self._copied_bytes: dict[str, int] = {}

    def update(self, original: str) -> None:
        try:
            for entry in list(os.scandir(original)) if self._copy else []:
                # The profiler renames its trace once it is whole.
                if not entry.name.endswith(".tmp") and entry.stat().st_size > self._copied_bytes.get(entry.name, 0):
                    self._extend_copy_of(entry)
        except OSError:
            self._copy = ""

    def _extend_copy_of(self, entry: os.DirEntry[str]) -> None:
        copied = self._copied_bytes.get(entry.name, 0)
        with open(entry, "rb") as source, open(os.path.join(self._copy, entry.name), "r+b" if copied else "xb") as copy:
            source.seek(copied)
            copy.seek(copied)
            shutil.copyfileobj(source, copy)
            self._copied_bytes[entry.name] = copy.tell()
