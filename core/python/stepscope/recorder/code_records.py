"""Turns a LineTracer's log into the journal's records of places, moments and modules."""

from __future__ import annotations

from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

from ..journal import Record
from .line_tracer import NEW_STACK, ModuleCall, ModuleReturn
from .module_paths import ModulePaths
from .stacks import function_name, is_users_file

_NUMBERS_IN_A_RECORD = 60_000

Line = tuple[CodeType, int]


class _Place(NamedTuple):
    module: str
    line: Line | None
    library: Line | None
    in_pytorch: bool


def called_modules(log: list[Any]) -> list[Any]:
    """Those that still exist, in the order of their first calls."""
    modules = (event.module() for event in log[1::2] if type(event) is ModuleCall)
    return list({id(module): module for module in modules if module is not None}.values())


def code_records(log: list[Any], paths: ModulePaths) -> Iterator[Record]:
    places: dict[_Place, int] = {}
    parents: dict[str, str] = {}
    moments: list[int] = []
    for time, place, enters_module in _moments(log, paths, parents):
        moments += (time - log[0], places.setdefault(place, len(places)), enters_module)
    for path, parent in parents.items():
        record: Record = {"type": "module", "path": path, "class": paths.classes[path], "parent": parent}
        yield {**record, "instances": paths.instances[path] or 1, "unoptimized": paths.is_unoptimized(path)}
    for place, number in places.items():
        record = {"type": "place", "id": number, "module": place.module, "in_pytorch": place.in_pytorch}
        yield {**record, **_line_keys(place.line, ""), **_line_keys(place.library, "library_")}
    for first in range(0, len(moments), _NUMBERS_IN_A_RECORD):
        yield {"type": "moments", "unix": log[0], "moments": moments[first : first + _NUMBERS_IN_A_RECORD]}


def _line_keys(line: Line | None, prefix: str) -> Record:
    if line is None:
        return {}
    code, number = line
    return {f"{prefix}file": code.co_filename, f"{prefix}line": number, f"{prefix}function": function_name(code)}


def _moments(log: list[Any], paths: ModulePaths, parents: dict[str, str]) -> Iterator[tuple[int, _Place, int]]:
    # Each frame has its line, and the innermost line of the user's at or above it.
    frames: list[tuple[Line, Line | None]] = []
    modules = [("", -1)]  # Each with the number of frames above it.
    for time, event in zip(log[::2], log[1::2]):
        kind, enters_module = type(event), False
        if kind is CodeType or (kind is int and frames):
            line = (event, event.co_firstlineno) if kind is CodeType else (frames.pop()[0][0], event)
            above = frames[-1][1] if frames else None
            frames.append((line, line if is_users_file(line[0].co_filename) else above))
        elif event is None:
            del frames[-1:]
        elif event is NEW_STACK:
            frames.clear()
        elif kind is ModuleCall:
            caller = modules[-1][0]
            path = paths.of(event.module(), event.kind, caller)
            parents.setdefault(path, caller)
            enters_module = path != caller  # A wrapper and what it wraps are one call.
            modules.append((path, len(frames)))
        elif event is ModuleReturn and len(modules) > 1:
            modules.pop()
        innermost, users = frames[-1] if frames else (None, None)
        module, depth = modules[-1]
        library = innermost if users and innermost is not users else None
        yield time, _Place(module, users or innermost, library, depth == len(frames)), int(enters_module)
