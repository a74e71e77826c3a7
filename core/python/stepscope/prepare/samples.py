"""Takes a task's samples from a table."""

from __future__ import annotations

import random
import re
from dataclasses import dataclass, field

from .columns import Table, chosen_column, label_column, text_column
from .job import PrepareError

MAX_CLASSES = 10_000
NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")
NO_CLASS = re.compile(r"|nan|null|#n/a|#[\w/]+[!?]", re.IGNORECASE)


@dataclass
class Samples:
    texts: list[str]
    targets: list[str] = field(default_factory=list)
    labels: list[int] = field(default_factory=list)
    class_names: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def class_name(label: str) -> str:
    """Spreadsheets write the class 1 as 1.0 or 1,00, and people vary the letter case."""
    if NUMBER.fullmatch(label):
        return f"{float(label.replace(',', '.')):.15g}"
    return label.casefold()


def has_label(cell: str, task: str) -> bool:
    return not NO_CLASS.fullmatch(cell) if task == "classification" else bool(cell)


def classes_of(table: Table, column: int, labels: list[str], known: list[str]) -> list[str]:
    """In the model's own order where it has these classes already, else sorted."""
    names = set(map(class_name, labels))
    if len(names) < 2:
        raise table.error(f"the column '{table.columns[column]}' has one class only. Choose with --label-column.")
    numeric = all(NUMBER.fullmatch(name) for name in names)
    if len(names) > MAX_CLASSES or (numeric and len(names) > 20 and any("." in name for name in names)):
        raise table.error(
            f"the column '{table.columns[column]}' has {len(names)} different values, so it does not hold classes. "
            "Choose with --label-column."
        )
    if names <= set(map(class_name, known)):
        return known
    return sorted(names, key=float) if numeric else sorted(names)


def unlabelled(texts: list[str], task: str) -> Samples:
    """Makes up labels or targets for plain text, since timings do not depend on them."""
    if task == "seq2seq":
        return Samples(texts, targets=texts, notes=["The data has no targets, so the model learns to copy its input."])
    note = "The data has no labels, so lines were given two classes in turn. Timings hold; the loss means nothing."
    return Samples(texts, labels=[line % 2 for line in range(len(texts))], class_names=["0", "1"], notes=[note])


def take_samples(
    table: Table, task: str, chosen_text: str, chosen_label: str, known_classes: list[str], limit: int
) -> Samples:
    label = chosen_column(table, chosen_label, "--label-column") if chosen_label else None
    text = text_column(table, chosen_text, label)
    if label is None and task != "causal" and not table.plain_text:
        label = label_column(table, text, task)
    rows = [row for row in table.rows if row[text] and (label is None or has_label(row[label], task))]
    if not rows:
        raise PrepareError(f"{table.source}: every row lacks its text or its label.")
    notes = []
    if len(rows) < len(table.rows):
        notes.append(
            f"{len(table.rows) - len(rows)} of {len(table.rows)} rows lack a text or a label and were skipped."
        )
    names = []
    if label is not None and task == "classification":
        names = classes_of(table, label, [row[label] for row in rows], known_classes)
    if len(rows) > limit:
        notes.append(f"A random {limit} of the data's {len(rows)} rows were tokenized, which is enough for this run.")
        rows = random.Random(0).sample(rows, limit)

    samples = Samples([row[text] for row in rows], class_names=names)
    if label is None and task != "causal":
        samples = unlabelled(samples.texts, task)
    elif label is not None and task == "seq2seq":
        samples.targets = [row[label] for row in rows]
    elif label is not None:
        ids = {class_name(name): number for number, name in enumerate(names)}
        samples.labels = [ids[class_name(row[label])] for row in rows]
    samples.notes += notes
    return samples
