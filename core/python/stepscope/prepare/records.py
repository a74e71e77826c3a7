"""Makes a table of records, and finds the records in a JSON document."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from .columns import CHAT_NAMES, KNOWN_NAMES, PROMPT_NAMES, TEXT_NAMES
from .conversations import conversation_of, is_chat, valid_text
from .job import PrepareError
from .table import Cell, Table, name_key

USUAL_KEYS = ("train", "data")


def fields_of(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from fields_of(value, f"{prefix}{key}.")
        else:
            yield valid_text(f"{prefix}{key}").strip(), value


def from_records(source: str, records: Iterable[Any]) -> Table:
    rows = []
    columns: dict[str, str] = {}
    lists: Counter[str] = Counter()
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise PrepareError(f'{source}: record {number} is not an object such as {{"text": "...", "label": 1}}.')
        row: dict[str, Cell] = {}
        for name, value in fields_of(record):
            chat = conversation_of(value)
            if chat is None and isinstance(value, list):
                lists[name] += len(str(value))
            elif not isinstance(value, bytes):
                text = "" if chat or value is None or value != value else valid_text(value).strip()
                row[columns.setdefault(name.casefold(), name)] = chat or text
        rows.append(row)
    names = list(columns.values())
    lists = Counter({name: size for name, size in lists.items() if name not in names})
    return Table(source, names, [[row.get(name, "") for name in names] for row in rows], lists=lists)


def json_values(source: str, text: str) -> Iterator[Any]:
    """One document, or JSON Lines. A value may span lines."""
    decoder = json.JSONDecoder(strict=False)
    value_start = re.compile(r"[^\s,]")
    position = 0
    while start := value_start.search(text, position):
        try:
            value, position = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            spans_lines = re.compile(r"\[|\{\s*\n").match(text, start.start())
            line = getattr(error, "lineno", 1) if spans_lines else text.count("\n", 0, start.start()) + 1
            raise PrepareError(f"{source}, line {line}: this is not valid JSON.") from error
        yield value


def as_record(value: Any) -> Any:
    if isinstance(value, str):
        return {"text": value}
    if isinstance(value, list):
        return {"messages": value} if conversation_of(value) else {str(n): cell for n, cell in enumerate(value, 1)}
    return value


def pandas_records(document: dict[str, Any]) -> list[Any] | None:
    """The layouts `split`, `columns` and `index` of DataFrame.to_json, and a list for each column."""
    values = list(document.values())
    if {"columns", "data"} <= set(document) <= {"columns", "data", "index"} and all(
        isinstance(v, list) for v in values
    ):
        return [dict(zip(document["columns"], row)) if isinstance(row, list) else row for row in document["data"]]
    if values and all(isinstance(value, dict) for value in values):
        index = list(dict.fromkeys(key for value in values for key in value))
        if all(map(str.isdecimal, index)) or {*TEXT_NAMES, *PROMPT_NAMES, *CHAT_NAMES} & set(map(name_key, document)):
            return [{name: column.get(key) for name, column in document.items()} for key in index]
        return values if len(values) > 1 and len(index) < sum(map(len, values)) else None
    is_column = [isinstance(value, list) and not any(isinstance(cell, dict) for cell in value) for value in values]
    if values and all(is_column) and len(set(map(len, values))) == 1:
        return [dict(zip(document, row)) for row in zip(*values)]
    return None


def wrapped_records(source: str, document: dict[str, Any], chosen: list[str]) -> tuple[str, list[Any]]:
    """The key that the records lie under, and the records. The document may be the only record itself."""
    fields = dict(fields_of(document))
    is_record = any(
        is_chat(value) or (isinstance(value, str) and name_key(name) in KNOWN_NAMES - {"source", "comment", "message"})
        for name, value in document.items()
    )
    lists = {name: value for name, value in fields.items() if isinstance(value, list) and value}
    keys = [name for name, value in lists.items() if isinstance(value[0], (dict, list))]
    keys = keys or [name for name, value in lists.items() if isinstance(value[0], str)]
    asked = [key for key in keys if any(name.startswith(f"{key}.") for name in chosen)]
    keys = asked or [key for key in USUAL_KEYS if key in keys][:1] or ([] if is_record else keys)
    if len(keys) > 1:
        raise PrepareError(
            f"{source}: there are records under several keys: {', '.join(keys[:20])}. "
            f"Choose with --text-column KEY.COLUMN, such as {keys[0]}.text."
        )
    return (keys[0], lists[keys[0]]) if keys else ("", [document])


def read_json(source: str, text: str, chosen: list[str]) -> Table:
    values = list(json_values(source, text))
    key, layout = "", "JSON Lines"
    if len(values) == 1 and isinstance(values[0], dict):
        layout = "JSON"
        records = pandas_records(values[0])
        key, values = ("", records) if records else wrapped_records(source, values[0], chosen)
    elif all(isinstance(value, list) and value and not is_chat(value) for value in values):
        if len(values) == 1 or isinstance(values[0][0], dict):
            layout, values = "JSON", [record for value in values for record in value]
    elif values == [[]]:
        values = []
    try:
        table = from_records(source, map(as_record, values))
    except RecursionError as error:
        raise PrepareError(f"{source}: its records are nested too deeply.") from error
    table.key = key
    table.plain_text = all(isinstance(value, str) for value in values)
    table.reading.append(f"{layout} with its records under '{key}'" if key else layout)
    return table
