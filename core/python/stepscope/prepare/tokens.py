"""Tokenizes a job's data, once: the result is cached by the content of all that it depends on."""

from __future__ import annotations

import json
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import Any

from .conversations import Conversation
from .job import Job, PrepareError, cache_entry, first_line
from .model import TOKENIZER_FILES, fetch
from .samples import Samples, take_samples
from .sources import read_table
from .table import Cell, cell_text

MIN_ROWS_KEPT = 50_000

NO_TEMPLATE_NOTE = 'The tokenizer has no chat template, so each message became a line "role: content".'

Encoder = Callable[[Sequence[Cell], int], list[list[int]]]


def has_chats(samples: Samples) -> bool:
    return any(isinstance(text, list) for text in samples.texts)


def templated(job: Job, tokenizer: Any, conversation: Conversation) -> str:
    try:
        return str(tokenizer.apply_chat_template(conversation, tokenize=False))
    except Exception as error:
        roles = ", ".join(message["role"] for message in conversation[:8])
        raise PrepareError(
            f"{job['spec']['data']}: the model's chat template refuses a conversation with the roles {roles} "
            f"({first_line(error)})."
        ) from error


def pretrained_encoder(job: Job, samples: Samples) -> Encoder:
    from transformers import AutoTokenizer

    try:
        tokenizer = AutoTokenizer.from_pretrained(job["tokenizer_folder"], trust_remote_code=False)
    except Exception as error:
        raise PrepareError(
            f"--model {job['spec']['model']}: its tokenizer does not load ({first_line(error)})."
        ) from error

    if has_chats(samples):
        used = "The tokenizer's chat template laid out the conversations."
        samples.notes.append(used if tokenizer.chat_template else NO_TEMPLATE_NOTE)

    def encode(texts: Sequence[Cell], length: int) -> list[list[int]]:
        rows: list[list[int]]
        if tokenizer.chat_template and any(isinstance(text, list) for text in texts):
            chats = [templated(job, tokenizer, text) if isinstance(text, list) else text for text in texts]
            # The template has put in all special tokens.
            rows = tokenizer(chats, truncation=True, max_length=length, add_special_tokens=False)["input_ids"]
            return rows
        rows = tokenizer(list(map(cell_text, texts)), truncation=True, max_length=length)["input_ids"]
        end = tokenizer.eos_token_id
        if job["task"] == "causal" and end is not None:
            rows = [row if row[-1:] == [end] else [*row, end][:length] for row in rows]
        return rows

    return encode


def fitted_encoder(job: Job, samples: Samples, folder: Path) -> Encoder:
    """A model with random weights may have no tokenizer, so one of its size is fitted to the data."""
    from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers

    special = ["[PAD]", "[UNK]", "[START]", "[END]"]
    tokenizer = Tokenizer(models.BPE(unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel()
    size = job["vocabulary"]
    trainer = trainers.BpeTrainer(
        vocab_size=size, limit_alphabet=max(size - len(special), 0), special_tokens=special, show_progress=False
    )
    tokenizer.train_from_iterator([*map(cell_text, samples.texts), *samples.targets], trainer)
    tokenizer.post_processor = processors.TemplateProcessing(
        "[START] $A [END]", special_tokens=[(token, special.index(token)) for token in special[2:]]
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    samples.notes.append("The model has no tokenizer, so one was fitted to the data.")
    if has_chats(samples):
        samples.notes.append(NO_TEMPLATE_NOTE)

    def encode(texts: Sequence[Cell], length: int) -> list[list[int]]:
        tokenizer.enable_truncation(length)
        return [encoding.ids for encoding in tokenizer.encode_batch(list(map(cell_text, texts)))]

    return encode


def write_examples(job: Job, samples: Samples, encode: Encoder, path: Path) -> None:
    import numpy
    from safetensors.numpy import save_file

    spec = job["spec"]
    tensors = {"labels": numpy.array(samples.labels, numpy.int64)}
    sides: list[tuple[str, Sequence[Cell], int]] = [
        ("inputs", samples.texts, spec["seq-len"]),
        ("targets", samples.targets, spec["target-len"] or spec["seq-len"]),
    ]
    for name, texts, length in sides:
        rows = [
            row[:length] for start in range(0, len(texts), 1000) for row in encode(texts[start : start + 1000], length)
        ]
        if not all(rows):
            raise PrepareError(f"{spec['data']}: the tokenizer finds no token in {texts[rows.index([])][:40]!r}.")
        tensors[name] = numpy.fromiter(chain.from_iterable(rows), numpy.int32)
        tensors[f"{name}_ends"] = numpy.cumsum([len(row) for row in rows], dtype=numpy.int64)
        if tensors[name].max(initial=0) >= job["vocabulary"]:
            raise PrepareError(f"--model {spec['model']}: its tokenizer has more tokens than config.json's vocab_size.")
    save_file(tensors, path)


def known_classes(job: Job) -> list[str]:
    config = json.loads((Path(job["model_folder"]) / "config.json").read_text(encoding="utf-8-sig"))
    names = config.get("id2label") or {}
    return [str(names[key]) for key in sorted(names, key=int)]


def prepare_examples(job: Job) -> None:
    spec = job["spec"]
    tokenizer_files = fetch(job, TOKENIZER_FILES)
    if not tokenizer_files and spec["weights"] == "pretrained":
        raise PrepareError(f"--model {spec['model']}: it has no tokenizer files, which --data needs.")
    limit = max(MIN_ROWS_KEPT, job["samples_needed"])
    choices = [spec["text-column"], spec["label-column"]]
    source = Path(spec["data"])
    entry = cache_entry(
        "tokens",
        [
            *sorted(Path(__file__).parent.glob("*.py")),
            *map(version, ["tokenizers", "transformers", "datasets"]),
            *([source.suffixes, source] if source.is_file() else [spec["data"]]),
            *sorted(path for path in Path(spec["data"].partition(":")[0]).rglob("*") if path.is_file()),
            *tokenizer_files,
            Path(job["model_folder"]) / "config.json",
            [spec["seq-len"], spec["target-len"], choices, limit, spec["encoding"]],
        ],
    )
    job["tokenizer_folder"] = job["model_folder"] if tokenizer_files else str(entry)
    if not entry.exists():
        table = read_table(spec["data"], choices, limit, spec["encoding"])
        samples = take_samples(table, job["task"], choices[0], choices[1], known_classes(job), limit)
        fill_entry(job, samples, entry, has_tokenizer=bool(tokenizer_files))
    job.update(json.loads((entry / "about.json").read_text()), examples=str(entry / "examples.safetensors"))
    # The summary repeats it, but a wrong choice should show before hours of training.
    print(job["notes"][0], file=sys.stderr)


def fill_entry(job: Job, samples: Samples, entry: Path, has_tokenizer: bool) -> None:
    """Renames a finished folder into place, so that no other process sees a partial entry."""
    partial = entry.with_suffix(f".{os.getpid()}")
    partial.mkdir(parents=True, exist_ok=True)
    try:
        encode = pretrained_encoder(job, samples) if has_tokenizer else fitted_encoder(job, samples, partial)
        write_examples(job, samples, encode, partial / "examples.safetensors")
        (partial / "about.json").write_text(
            json.dumps({"labels": samples.class_names, "notes": [samples.origin, *samples.notes]})
        )
        if not entry.exists():
            partial.rename(entry)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
