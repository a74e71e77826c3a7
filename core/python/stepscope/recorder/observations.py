"""Queues settings, facts and notes for the journal, leaving out repeats."""

from __future__ import annotations

from collections import deque

from .. import journal
from ..journal import Record


class Observations:
    """Any thread may add to it. A value of None was not measured, and is not written."""

    def __init__(self) -> None:
        self._queue: deque[Record] = deque()
        self._latest: dict[tuple[str, str], object] = {}
        self.expected: dict[str, object] = {}  # Settings from --apply that only the steps' records show.

    def add(self, record: Record) -> None:
        self._queue.append(record)

    def add_if_new(self, key: str, record: Record) -> None:
        identity = (record["type"], key)
        if self._latest.get(identity) != record:
            self._latest[identity] = record
            self._queue.append(record)

    def fact(self, key: str, value: object) -> None:
        if value is not None:
            self.add_if_new(key, journal.fact(key, value))

    def note(self, code: str, text: str) -> None:
        self.add_if_new(code, journal.note(code, text))

    def observe(self, key: str, value: object, source: str = "") -> None:
        self._setting(key, "observed", value, source)
        if self.expected.get(key) == value:
            self.fact(f"applied.{key}", value)

    def observed(self, key: str) -> object:
        record = self._latest.get(("setting", f"observed {key}"))
        return record.get("observed") if isinstance(record, dict) else None

    def request(self, key: str, value: object, source: str) -> None:
        self._setting(key, "requested", value, source)

    def _setting(self, key: str, side: str, value: object, source: str) -> None:
        if value is not None:
            record = {"type": "setting", "key": key, side: value}
            self.add_if_new(f"{side} {key}", {**record, "source": source} if source else record)

    def take(self) -> list[Record]:
        return [self._queue.popleft() for _ in range(len(self._queue))]
