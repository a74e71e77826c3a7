"""Reads any data source as a table. Files are told apart by content, with the suffix as a hint."""

from __future__ import annotations

import csv
import glob
import re
import sys
from itertools import islice
from pathlib import Path
from typing import Any

from .delimited import read_delimited, read_single_column
from .header import delimiter_of, is_laid_out_in_columns
from .job import PrepareError, first_line
from .records import from_records, read_json
from .table import Table
from .text_file import read_text

# By their first bytes: the formats that `datasets` reads for us.
BINARY_FORMATS = {b"PAR1": "Parquet", b"ARRO": "Arrow", b"\xff\xff\xff\xff": "Arrow"}


def read_table(source: str, chosen: list[str], row_limit: int, encoding: str = "") -> Table:
    """`chosen` are column names that the user gave. Only a data set's stream stops at `row_limit`."""
    path = Path(source)
    chosen = [*chosen, *(part for name in chosen for part in name.split(","))]
    table = read_file(path, chosen, encoding) if path.is_file() else read_data_set(source, row_limit)
    if not table.rows:
        raise PrepareError(f"{source}: there are no rows of data.")
    return table


def read_file(path: Path, chosen: list[str], chosen_encoding: str) -> Table:
    with path.open("rb") as file:
        kind = BINARY_FORMATS.get(file.read(4))
    if kind:
        return read_binary(path, kind)
    text, encoding = read_text(path, chosen_encoding)
    if not text.strip():
        raise PrepareError(f"{path}: the file is empty.")
    table = parse_text(str(path), text, {suffix.lower() for suffix in path.suffixes}, chosen)
    table.reading.append(encoding)
    return table


def parse_text(source: str, text: str, suffixes: set[str], chosen: list[str]) -> Table:
    if suffixes & {".json", ".jsonl", ".ndjson"} or re.match(r'[\s\[]*\{\s*"', text):
        return read_json(source, text, chosen)
    csv.field_size_limit(sys.maxsize)  # pandas's Python parser obeys this limit too.
    delimiter = delimiter_of(text, chosen)
    is_table = bool(suffixes & {".csv", ".tsv"})
    if delimiter and (is_table or any(chosen) or is_laid_out_in_columns(text, delimiter)):
        return read_delimited(source, text, delimiter, chosen)
    if is_table:
        return read_single_column(source, text, chosen)
    table = Table(source, ["text"], [[line.strip()] for line in text.split("\n") if line.strip()], plain_text=True)
    table.reading.append("plain text, a sample a line")
    return table


def stream(name: str, config: str | None, split: str, **options: Any) -> Any:
    import datasets

    # Otherwise even a local file is reported to the hub's counter.
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False
    if any(Path(name, file).is_file() for file in ("state.json", "dataset_dict.json")):
        saved = datasets.load_from_disk(name)
        return (saved[split] if isinstance(saved, dict) else saved).to_iterable_dataset().decode(False)
    return datasets.load_dataset(name, config, split=split, streaming=True, **options).decode(False)


def read_binary(path: Path, kind: str) -> Table:
    try:
        table = from_records(str(path), stream(kind.lower(), None, "train", data_files=glob.escape(str(path))))
    except Exception as error:
        raise PrepareError(f"{path}: the {kind} file is damaged ({first_line(error)}).") from error
    table.reading.append(kind)
    return table


def read_data_set(source: str, row_limit: int) -> Table:
    """`source` is NAME[:CONFIG[:SPLIT]], on the hub or as a folder."""
    name, config, split, *_ = [*source.split(":"), "", ""]
    try:
        records = list(islice(stream(name, config or None, split or "train"), row_limit))
    except Exception as error:
        raise PrepareError(
            f"--data {source}: this is no file, and it does not load as a data set ({first_line(error)})."
        ) from error
    table = from_records(source, records)
    table.reading.append(f"the {'start of the ' * (len(records) == row_limit)}split '{split or 'train'}' of a data set")
    return table
