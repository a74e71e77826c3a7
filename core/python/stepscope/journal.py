"""Writes one process's journal; docs/formats.md describes the format."""

from __future__ import annotations

import errno
import json
import os
import time
from collections.abc import Iterable
from typing import Any

from .kept_file import KeptFile
from .masking import mask_text

Record = dict[str, Any]

FORMAT_VERSION = 1
_TYPES_WITH_TEXT = frozenset(("run", "setting", "fact", "note", "end", "source", "graph_break"))

_encode = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, check_circular=False, default=str).encode


class Journal:
    """An append-only file of records. After a failed write it takes no more, and raises nothing."""

    def __init__(self, folder: str, producer: str) -> None:
        host = os.uname().nodename
        self._file: KeptFile | None = None
        self.error: OSError | None = None
        try:
            self._create(os.path.join(folder, f"{producer}-{host.replace('/', '_')}-{os.getpid()}"))
        except OSError as error:
            self.error = error
        header = {"version": FORMAT_VERSION, "producer": producer, "host": host, "pid": os.getpid()}
        self.write([{"type": "stepscope_journal", **header, "time": time.monotonic_ns(), "unix": time.time_ns()}])

    def _create(self, stem: str) -> None:
        # Containers and exec() reuse process ids.
        attempt = 1
        while self._file is None:
            path = f"{stem}.journal" if attempt == 1 else f"{stem}-{attempt}.journal"
            file = KeptFile(os.path.abspath(path), os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND)
            try:
                file.descriptor()
                self._file = file
            except FileExistsError:
                attempt += 1

    def write(self, records: Iterable[Record]) -> None:
        file = self._file
        if file is None:
            return
        data = "".join([_encode(_masked(record)) + "\n" for record in records]).encode(errors="replace")
        try:
            while data:
                data = data[_write_some(file, data) :]
        except OSError as error:
            self.error = error
            self.close()

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            try:
                file.close()
            except OSError as error:
                self.error = self.error or error


def _masked(record: Record) -> Record:
    if record.get("type") not in _TYPES_WITH_TEXT:
        return record
    return {key: mask_text(value) if isinstance(value, str) else value for key, value in record.items()}


def _write_some(file: KeptFile, data: bytes) -> int:
    try:
        return os.write(file.descriptor(), data)
    except OSError as error:
        if error.errno != errno.EBADF:
            raise
    return os.write(file.descriptor(), data)  # The script closed it just after the check.


def fact(key: str, value: object) -> Record:
    return {"type": "fact", "key": key, "value": value}


def note(code: str, text: str) -> Record:
    return {"type": "note", "code": code, "text": text}


def stage(text: str) -> Record:
    return {"type": "stage", "time": time.monotonic_ns(), "text": text}


def end(status: str, message: str = "") -> Record:
    return {"type": "end", "time": time.monotonic_ns(), "status": status, "message": message}
