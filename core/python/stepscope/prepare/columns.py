"""Chooses a table's text and label columns."""

from __future__ import annotations

import re
from dataclasses import dataclass

from .job import PrepareError

TEXT_NAMES = [
    *("text", "sentence", "content", "review", "reviewtext", "commenttext", "comment", "tweet", "message"),
    *("document", "article", "dialogue", "body", "input", "inputtext", "sourcetext", "source", "prompt", "question"),
]
CLASS_NAMES = ["label", "labels", "class", "target", "category", "sentiment", "intent", "labeltext"]
TARGET_NAMES = [
    *("target", "targettext", "summary", "highlights", "translation", "output", "completion", "response"),
    *("answer", "label", "labels"),
]


@dataclass
class Table:
    """Cells are stripped text, and empty where a value is missing."""

    source: str
    columns: list[str]
    rows: list[list[str]]
    plain_text: bool = False

    def values(self, column: int) -> list[str]:
        return [row[column] for row in self.rows]

    def error(self, cause: str) -> PrepareError:
        names = ", ".join(name[:40] for name in self.columns[:20] if name)
        return PrepareError(f"{self.source}: {cause} Its columns are: {names}.")


def name_key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def named_column(table: Table, names: list[str], taken: int | None = None) -> int | None:
    keys = [None if index == taken else name_key(column) for index, column in enumerate(table.columns)]
    key = next((key for key in map(name_key, names) if key in keys), None)
    if key is None:
        return None
    matches = [index for index, other in enumerate(keys) if other == key]
    exact = [index for index in matches if table.columns[index] in names]
    if len(matches) > 1 and len(exact) != 1:
        raise table.error(f"{len(matches)} columns are named '{table.columns[matches[0]]}'.")
    return (exact or matches)[0]


def chosen_column(table: Table, name: str, flag: str) -> int:
    column = named_column(table, [name])
    if column is None:
        raise table.error(f"there is no column '{name}' for {flag}.")
    return column


def is_wordy(values: list[str]) -> bool:
    return sum(any(map(str.isalpha, value)) for value in values) > len(values) / 2


def text_column(table: Table, chosen: str, taken: int | None = None) -> int:
    if chosen:
        return chosen_column(table, chosen, "--text-column")
    named = named_column(table, TEXT_NAMES, taken)
    if named is not None:
        return named
    samples = {index: table.values(index)[:1000] for index in range(len(table.columns)) if index != taken}
    wordy = [index for index, values in samples.items() if is_wordy(values)]
    if not wordy:
        raise table.error("no column holds text. Choose one with --text-column.")
    return max(wordy, key=lambda index: sum(map(len, samples[index])))


def label_column(table: Table, text: int, task: str) -> int:
    """The column of classes or of target texts, if exactly one fits."""
    named = named_column(table, CLASS_NAMES if task == "classification" else TARGET_NAMES, text)
    if named is not None:
        return named

    def fits(values: list[str]) -> bool:
        return 2 <= len(set(values) - {""}) <= max(2, len(values) / 2) if task == "classification" else is_wordy(values)

    candidates = [index for index in range(len(table.columns)) if index != text and fits(table.values(index))]
    if len(candidates) != 1:
        kind = "label" if task == "classification" else "target"
        cause = f"several columns could be the {kind}" if candidates else f"there is no {kind} column"
        raise table.error(f"{cause}. Choose one with --label-column.")
    return candidates[0]
