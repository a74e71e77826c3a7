"""Takes a task's samples from a table."""

from __future__ import annotations

import random
import re
from dataclasses import dataclass, field

from .columns import Choice, choose_columns
from .table import Cell, Table, cell_text

MAX_CLASSES = 10_000
NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")
NO_CLASS = re.compile(r"|nan|null|#n/a|#[\w/]+[!?]", re.IGNORECASE)


@dataclass
class Samples:
    texts: list[Cell]
    targets: list[str] = field(default_factory=list)
    labels: list[int] = field(default_factory=list)
    class_names: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Which fields were taken, of how many samples, and how the source was read.
    origin: str = field(default="", compare=False)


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


def unlabelled(texts: list[Cell], task: str) -> Samples:
    """Makes up labels or targets for plain text, since timings do not depend on them."""
    if task == "seq2seq":
        note = "The data has no targets, so the model learns to copy its input."
        return Samples(texts, targets=list(map(cell_text, texts)), notes=[note])
    note = "The data has no labels, so lines were given two classes in turn. Timings hold; the loss means nothing."
    return Samples(texts, labels=[line % 2 for line in range(len(texts))], class_names=["0", "1"], notes=[note])


def joined(cells: list[Cell]) -> Cell:
    """A conversation if any of them is one. Text is then the user's before it, and the assistant's after it."""
    cells = [cell for cell in cells if cell]
    first_chat = next((index for index, cell in enumerate(cells) if isinstance(cell, list)), None)
    if first_chat is None:
        return "\n".join(map(cell_text, cells))
    return [
        message
        for index, cell in enumerate(cells)
        for message in (
            cell
            if isinstance(cell, list)
            else [{"role": "user" if index < first_chat else "assistant", "content": cell}]
        )
    ]


def example_of(row: list[Cell], choice: Choice, task: str) -> tuple[Cell, str] | None:
    """The input and its label or target, or None where either is missing."""
    text = joined([row[column] for column in choice.texts])
    if choice.label is None:
        if task != "seq2seq" or not isinstance(text, list):
            return (text, "") if text else None
        last = max((index for index, message in enumerate(text) if message["role"] == "assistant"), default=0)
        return (text[:last], text[last]["content"]) if last and text[last]["content"] else None
    label = row[choice.label]
    words = label if isinstance(label, str) else "\n".join(message["content"] for message in label)
    if not text or not has_label(words, task):
        return None
    return (joined([text, label]), "") if task == "causal" else (text, words)


def describe_origin(table: Table, choice: Choice, task: str, samples: Samples) -> str:
    is_chat = any(isinstance(text, list) for text in samples.texts)
    fields = [] if table.plain_text else [f"{'conversations' if is_chat else 'text'} from {table.names(choice.texts)}"]
    if choice.label is not None:
        role = {"causal": "completions", "seq2seq": "targets"}.get(task, f"{len(samples.class_names)} classes")
        fields.append(f"{role} from {table.names([choice.label])}")
    elif task == "seq2seq" and is_chat:
        fields.append("targets from their last answers")
    count = f"{len(samples.texts):,} sample{'s' * (len(samples.texts) != 1)}"
    return f"--data gave {count}{': ' * bool(fields)}{' and '.join(fields)}. It was read as {'; '.join(table.reading)}."


def take_samples(
    table: Table, task: str, chosen_text: str, chosen_label: str, known_classes: list[str], limit: int
) -> Samples:
    choice = choose_columns(table, task, chosen_text, chosen_label)
    examples = [example for row in table.rows if (example := example_of(row, choice, task))]
    if not examples:
        raise table.error(f"every row lacks its text ({table.names(choice.texts)}) or its label.")
    notes = []
    if skipped := len(table.rows) - len(examples):
        notes.append(f"{skipped} of {len(table.rows)} rows lack a text or a label and were skipped.")
    names = []
    if choice.label is not None and task == "classification":
        names = classes_of(table, choice.label, [label for _, label in examples], known_classes)
    if len(examples) > limit:
        notes.append(
            f"A random {limit} of the data's {len(examples)} rows were tokenized, which is enough for this run."
        )
        examples = random.Random(0).sample(examples, limit)

    samples = Samples([text for text, _ in examples], class_names=names)
    if table.plain_text and task != "causal":
        samples = unlabelled(samples.texts, task)
    elif task == "seq2seq":
        samples.targets = [target for _, target in examples]
    elif task == "classification":
        ids = {class_name(name): number for number, name in enumerate(names)}
        samples.labels = [ids[class_name(label)] for _, label in examples]
    samples.notes += notes
    samples.origin = describe_origin(table, choice, task, samples)
    return samples
