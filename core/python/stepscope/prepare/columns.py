"""Chooses the columns that a task trains on, by their names and content, and asks where several could be meant."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from .job import PrepareError
from .table import Table, name_key

TEXT_NAMES = [
    *("text", "sentence", "content", "review", "reviewtext", "commenttext", "comment", "tweet", "message"),
    *("document", "article", "dialogue", "body", "input", "inputtext", "sourcetext", "prompt", "question"),
]
CLASS_NAMES = ["label", "labels", "class", "target", "category", "sentiment", "intent", "labeltext"]
CHAT_NAMES = ["messages", "conversations", "conversation"]
# The parts of a prompt, in order, and what answers it.
SYSTEM_NAMES = ["system", "systemprompt"]
PROMPT_NAMES = ["instruction", "prompt", "question", "query", "problem", "user", "human"]
CONTEXT_NAMES = ["input", "inputs", "inputtext", "context"]
ANSWER_NAMES = ["output", "outputs", "completion", "response", "answer", "solution", "assistant"]
TARGET_NAMES = [
    "target",
    "targets",
    "targettext",
    "summary",
    "highlights",
    "translation",
    *ANSWER_NAMES,
    "label",
    "labels",
]
KNOWN_NAMES = {*TEXT_NAMES, *CLASS_NAMES, *CHAT_NAMES, *PROMPT_NAMES, *TARGET_NAMES, "source"}

# A column is plainly the text if it is this many times longer than any other.
CLEAR_LEAD = 3


@dataclass
class Choice:
    """Texts are joined. The label is a class, a target or a completion, as the task has it."""

    texts: list[int]
    label: int | None = None


def named_column(table: Table, names: list[str], taken: Sequence[int | None] = ()) -> int | None:
    keys = [None if index in taken else name_key(column) for index, column in enumerate(table.columns)]
    key = next((key for key in map(name_key, names) if key in keys), None)
    if key is None:
        return None
    matches = [index for index, other in enumerate(keys) if other == key]
    exact = [index for index in matches if table.columns[index] in names]
    if len(matches) > 1 and len(exact) != 1:
        raise table.error(f"{len(matches)} columns are named '{table.columns[matches[0]]}'.")
    return (exact or matches)[0]


def chosen_column(table: Table, name: str, flag: str) -> int:
    column = named_column(table, [name, name.removeprefix(f"{table.key}.")])
    if column is None:
        is_list = name in table.lists
        cause = f"'{name}' holds lists, which are no use" if is_list else f"there is no column '{name}'"
        raise table.error(f"{cause} for {flag}.")
    return column


def chosen_texts(table: Table, names: str) -> list[int]:
    is_one = "," not in names or named_column(table, [names]) is not None
    return [chosen_column(table, name, "--text-column") for name in ([names] if is_one else names.split(","))]


def is_wordy(values: list[str]) -> bool:
    return sum(any(map(str.isalpha, value)) for value in values) > sum(map(bool, values)) / 2


def prose_lengths(table: Table, taken: Sequence[int | None]) -> dict[int, float]:
    """The mean length of each column that holds sentences, which identifiers and URLs are not."""
    lengths = {}
    for column in range(len(table.columns)):
        values = table.values(column)
        sentences = sum(" " in value or "\n" in value or not value.isascii() for value in values)
        if column not in taken and is_wordy(values) and sentences > sum(map(bool, values)) / 4:
            lengths[column] = fmean(map(len, values))
    return lengths


def several_texts(table: Table, columns: list[int], task: str) -> PrepareError:
    first, second = (table.columns[column][:40] for column in sorted(columns)[:2])
    both = f"--text-column '{first},{second}' joins two"
    if task == "seq2seq":
        both = "--label-column names the target"
    return PrepareError(
        f"{table.source}: several columns could be the text: {table.names(sorted(columns))}. "
        f"Choose with --text-column '{first}'; {both}."
    )


def word_column(table: Table, taken: Sequence[int | None]) -> int:
    """For data without sentences, such as names or DNA."""
    lengths = {
        column: fmean(map(len, table.values(column)))
        for column, name in enumerate(table.columns)
        if column not in taken and is_wordy(table.values(column)) and not name_key(name).endswith(("id", "url"))
    }
    close = [column for column, length in lengths.items() if length * CLEAR_LEAD > max(lengths.values())]
    if len(close) != 1 or table.lists:
        raise table.error("no column holds text in sentences. Choose one with --text-column.")
    return close[0]


def text_column(table: Table, task: str, taken: Sequence[int | None]) -> int:
    if (plain := named_column(table, ["text"], taken)) is not None:
        return plain
    named = [
        column for column, name in enumerate(table.columns) if name_key(name) in TEXT_NAMES and column not in taken
    ]
    lengths = prose_lengths(table, taken)
    if not lengths:
        return named[0] if len(named) == 1 else word_column(table, taken)
    longest = max(lengths, key=lambda column: lengths[column])
    close = {column for column, length in lengths.items() if length * CLEAR_LEAD > lengths[longest]}
    # A well-known name settles it among columns of like length, unless a language model could learn them all.
    rivals = close | set(named) if longest not in named else close if task == "causal" else close & set(named)
    if len(rivals) > 1:
        raise several_texts(table, list(rivals), task)
    for name, size in table.lists.most_common(1):
        if longest not in named and size > lengths[longest] * len(table.rows):
            raise table.error(f"most of it is in '{name}', a list that is no conversation. Choose with --text-column.")
    return longest


def chat_columns(table: Table, task: str, label: int | None) -> Choice | None:
    chats = [
        column
        for column in range(len(table.columns))
        if column != label and any(isinstance(cell, list) for cell in table.cells(column))
    ]
    if not chats:
        return None
    others = [column for column in range(len(table.columns)) if column not in chats]
    whole = named_column(table, CHAT_NAMES, others)
    prompt = named_column(table, PROMPT_NAMES, others)
    if whole is None and prompt is not None and task != "classification":
        answer = label if label is not None else named_column(table, ANSWER_NAMES)
        if answer is not None:
            return Choice([prompt], answer)
    if whole is None and len(chats) > 1:
        raise several_texts(table, chats, task)
    return Choice([chats[0] if whole is None else whole], label)


def answered_prompt(table: Table, task: str, label: int | None) -> Choice | None:
    """Prompt and completion, Alpaca's instruction, input and output, or source and target."""
    source = named_column(table, ["source", "sourcetext", "src"], [label])
    target = named_column(table, ["target", "targets", "targettext", "tgt"])
    prose = prose_lengths(table, [])
    # `user` is as often someone's name.
    unusable = [label, *(c for c, name in enumerate(table.columns) if name_key(name) == "user" and c not in prose)]
    prompts = [c for c, name in enumerate(table.columns) if name_key(name) in PROMPT_NAMES and c not in unusable]
    context = named_column(table, CONTEXT_NAMES, [label])
    if not prompts and context is None:
        # Beside other text, a source is where that came from.
        is_pair = target is not None and set(prose) <= {source, target, label}
        return Choice([source], target if label is None else label) if source is not None and is_pair else None
    answers = [c for c, name in enumerate(table.columns) if name_key(name) in ANSWER_NAMES]
    answers = [label] if label is not None else [c for c in answers if c in prose] or answers
    if not answers and target in prose:
        answers = [target]
    if len(answers) > 1:
        raise PrepareError(
            f"{table.source}: several columns could be the answer: {table.names(answers)}. Choose with --label-column."
        )
    parts = [named_column(table, SYSTEM_NAMES, [label]), *prompts, context]
    return Choice([part for part in parts if part is not None], answers[0]) if answers else None


def label_column(table: Table, texts: list[int], task: str) -> int:
    """The column of classes or of target texts, if exactly one fits."""
    named = named_column(table, CLASS_NAMES if task == "classification" else TARGET_NAMES, texts)
    if named is not None:
        return named

    def fits(values: list[str]) -> bool:
        if sum(map(bool, values)) <= len(values) / 2:
            return False
        return 2 <= len(set(values) - {""}) <= max(2, len(values) / 2) if task == "classification" else is_wordy(values)

    candidates = [c for c in range(len(table.columns)) if c not in texts and fits(table.values(c))]
    if task == "seq2seq":
        candidates = [column for column in candidates if not name_key(table.columns[column]).endswith("id")]
    if len(candidates) != 1:
        kind = "label" if task == "classification" else "target"
        several = f"several columns could be the {kind}: {table.names(candidates)}"
        raise table.error(f"{several if candidates else f'there is no {kind} column'}. Choose one with --label-column.")
    return candidates[0]


def choose_columns(table: Table, task: str, chosen_text: str, chosen_label: str) -> Choice:
    label = chosen_column(table, chosen_label, "--label-column") if chosen_label else None
    choice = Choice(chosen_texts(table, chosen_text), label) if chosen_text else chat_columns(table, task, label)
    if choice is None and task != "classification":
        choice = answered_prompt(table, task, label)
    if choice is None:
        likely = {"classification": CLASS_NAMES, "seq2seq": TARGET_NAMES}.get(task, [])
        choice = Choice([text_column(table, task, [named_column(table, likely) if label is None else label])], label)
    # A conversation holds its own target.
    is_chat = any(isinstance(cell, list) for cell in table.cells(choice.texts[-1]))
    needs_label = task == "classification" or (task == "seq2seq" and not is_chat)
    if choice.label is None and needs_label and not table.plain_text:
        choice.label = label_column(table, choice.texts, task)
    return choice
