"""Writes one process's journal; docs/formats.md describes the format."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterable
from typing import Any

Record = dict[str, Any]

FORMAT_VERSION = 1

_encode = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, check_circular=False, default=str).encode


class Journal:
    """An append-only file of records. After a failed write it takes no more, and raises nothing."""

    def __init__(self, folder: str, producer: str) -> None:
        host = os.uname().nodename
        self._descriptor: int | None = None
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
        while self._descriptor is None:
            path = f"{stem}.journal" if attempt == 1 else f"{stem}-{attempt}.journal"
            try:
                self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o666)
            except FileExistsError:
                attempt += 1

    def write(self, records: Iterable[Record]) -> None:
        if self._descriptor is None:
            return
        data = "".join([_encode(record) + "\n" for record in records]).encode(errors="replace")
        try:
            while data:
                data = data[os.write(self._descriptor, data) :]
        except OSError as error:
            self.error = error
            self.close()

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            try:
                os.close(descriptor)
            except OSError as error:
                self.error = self.error or error


def fact(key: str, value: object) -> Record:
    return {"type": "fact", "key": key, "value": value}


def note(code: str, text: str) -> Record:
    return {"type": "note", "code": code, "text": text}


def stage(text: str) -> Record:
    return {"type": "stage", "time": time.monotonic_ns(), "text": text}


def end(status: str, message: str = "") -> Record:
    return {"type": "end", "time": time.monotonic_ns(), "status": status, "message": message}
