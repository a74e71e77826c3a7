"""Reads any data source as a table. Files are told apart by content, with the suffix as a hint."""

from __future__ import annotations

import csv
import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from .columns import TEXT_NAMES, Table, name_key
from .header import delimiter_of, find_header, named_header, sample
from .job import PrepareError, first_line

DETECTED_ENCODINGS = ["utf_8", "utf_16", "utf_32", "utf_16_le", "utf_16_be", "cp1252"]
# For delimiters at the end of a row, beyond those that the first rows have.
SPARE_COLUMNS = 8
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
CONTROL_CHARACTER = re.compile("[\x00-\x08\x0e-\x19]")


def read_table(source: str, chosen: list[str], row_limit: int, encoding: str = "") -> Table:
    """`chosen` are column names that the user gave. Only a data set's stream stops at `row_limit`."""
    path = Path(source)
    table = read_file(path, chosen, encoding) if path.is_file() else read_data_set(source, row_limit)
    if not table.rows:
        raise PrepareError(f"{source}: there are no rows of data.")
    return table


def read_file(path: Path, chosen: list[str], encoding: str) -> Table:
    with path.open("rb") as file:
        if file.read(4) == b"PAR1":
            return read_parquet(path)
    source = str(path)
    text = read_text(path, encoding)
    if not text.strip():
        raise PrepareError(f"{source}: the file is empty.")
    suffixes = {suffix.lower() for suffix in path.suffixes}
    if suffixes & {".json", ".jsonl", ".ndjson"} or re.match(r'\s*(\[\s*)?\{\s*"', text):
        return from_records(source, json_records(source, text))
    csv.field_size_limit(sys.maxsize)  # pandas's Python parser obeys this limit too.
    delimiter = delimiter_of(text, chosen)
    is_table = bool(suffixes & {".csv", ".tsv"})
    if delimiter and (is_table or delimiter == "\t" or named_header(sample(text, delimiter), chosen) is not None):
        return read_delimited(source, text, delimiter, chosen)
    if is_table:
        return read_single_column(source, text, chosen)
    return Table(source, ["text"], [[line.strip()] for line in text.split("\n") if line.strip()], plain_text=True)


def detected_text(data: bytes) -> str | None:
    """None where the detector's answer cannot be right."""
    import charset_normalizer

    # Its ranking is by how tidy the text looks, so it would take untidy UTF-8 for something else.
    matches = charset_normalizer.from_bytes(data, cp_isolation=DETECTED_ENCODINGS, threshold=10)
    best = min(matches, key=lambda match: match.encoding != "utf_8" or "\0" in str(match), default=None)
    if best is None or (b"\n" in data and "\n" not in str(best)):
        return None
    is_partly_utf8 = best.encoding == "cp1252" and not data.decode("utf-8", "ignore").isascii()
    return None if is_partly_utf8 else str(best)


def read_text(path: Path, encoding: str) -> str:
    """The file's text, with every kind of line end as a newline."""
    data = path.read_bytes()
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.decompress(data)
        except (OSError, EOFError, zlib.error) as error:
            raise PrepareError(f"{path}: the gzip file is damaged or cut short.") from error
    if data.startswith(WORKBOOK_SIGNATURES):
        raise PrepareError(f"{path}: this is a workbook or a zip archive. Save the data as CSV.")
    try:
        text = data.decode(encoding) if encoding else detected_text(data)
    except (LookupError, UnicodeError) as error:
        raise PrepareError(f"{path}: it cannot be read with --encoding {encoding} ({first_line(error)}).") from error
    if text is None or len(CONTROL_CHARACTER.findall(text[:4096])) > len(text[:4096]) / 50:
        raise PrepareError(
            f"{path}: this is not text, or it is damaged or in another encoding. Name that with --encoding, "
            "such as shift_jis, or save the file as UTF-8."
        )
    # Concatenated files have byte order marks in the middle, and DOS programs end a file with Ctrl-Z.
    return re.sub("\r\r\n|\r\n?", "\n", re.sub("[\x00\ufeff]", "", text)).rstrip("\x1a")


def read_rows(source: str, text: str, delimiter: str, quoted: bool = True) -> dict[int, list[str]]:
    """Rows that are not empty, by their numbers and without empty cells at the end."""
    import pandas

    # The parser refuses spaces after a closing quote. An empty row 0 keeps it from taking a column as the index.
    file = io.StringIO("\n" + re.sub(r'(?m)(?<=[^\s"])" +$', '"', text))
    try:
        frame = pandas.read_csv(
            file,
            sep=delimiter,
            names=range(max(map(len, sample(text, delimiter)), default=0) + SPARE_COLUMNS),
            quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
            engine="python",  # The C parser silently drops misplaced quotes.
            dtype=object,
            na_filter=False,
            skipinitialspace=True,
            skip_blank_lines=False,
        )
    except pandas.errors.ParserError as error:
        # Many tab-separated corpora do not quote, so a text may begin with a quotation mark.
        if quoted and delimiter == "\t":
            return read_rows(source, text, delimiter, quoted=False)
        raise PrepareError(f"{source}: a quote is missing, misplaced or not closed ({first_line(error)}).") from error
    rows = {number: [(cell or "").strip() for cell in row] for number, row in enumerate(frame.to_numpy())}
    for row in rows.values():
        while row and not row[-1]:
            row.pop()
    return {number: row for number, row in rows.items() if row and not re.fullmatch("sep=.?", delimiter.join(row))}


def read_delimited(source: str, text: str, delimiter: str, chosen: list[str]) -> Table:
    rows = read_rows(source, text, delimiter)
    if not rows:
        raise PrepareError(f"{source}: the file has no rows.")
    columns, first = find_header(list(rows.values()), chosen)
    table = Table(source, columns, [])
    for number, cells in islice(rows.items(), first, None):
        if len(cells) > len(columns):
            raise PrepareError(
                f"{source}, row {number}: {len(cells)} cells for {len(columns)} columns. "
                f"Put quotes around a text that holds {delimiter!r}."
            )
        if cells != columns:
            table.rows.append(cells + [""] * (len(columns) - len(cells)))
    return table


def read_single_column(source: str, text: str, chosen: list[str]) -> Table:
    table = read_delimited(source, text, "\t", chosen)
    names = {name_key(name) for name in [*TEXT_NAMES, *chosen] if name}
    header = next((index for index, row in enumerate(table.rows[:5]) if name_key(row[0]) in names), None)
    if header is not None and name_key(table.columns[0]) not in names:
        return Table(source, table.rows[header], table.rows[header + 1 :])
    return table


def json_records(source: str, text: str) -> Iterator[Any]:
    """The values of JSON Lines, or of one array. An object may span lines."""
    decoder = json.JSONDecoder(strict=False)
    value_start = re.compile(r"[^\s,]")
    position = 0
    while start := value_start.search(text, position):
        try:
            value, position = decoder.raw_decode(text, start.start())
        except (json.JSONDecodeError, RecursionError) as error:
            is_array = text[start.start()] == "["
            line = getattr(error, "lineno", 1) if is_array else text.count("\n", 0, start.start()) + 1
            raise PrepareError(f"{source}, line {line}: this is not valid JSON.") from error
        yield from value if isinstance(value, list) else [value]


def cells_of(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from cells_of(value, f"{prefix}{key}.")
        elif not isinstance(value, (list, bytes)):
            text = "" if value is None or value != value else str(value)
            # JSON may spell half a surrogate pair, which no tokenizer takes.
            yield f"{prefix}{key}".strip(), text.replace("\r\n", "\n").encode("utf-8", "replace").decode().strip()


def from_records(source: str, records: Iterable[Any]) -> Table:
    rows = []
    columns: dict[str, str] = {}
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise PrepareError(f'{source}: record {number} is not an object such as {{"text": "...", "label": 1}}.')
        rows.append({columns.setdefault(name.casefold(), name): cell for name, cell in cells_of(record)})
    names = list(columns.values())
    return Table(source, names, [[row.get(name, "") for name in names] for row in rows])


def read_parquet(path: Path) -> Table:
    import pyarrow
    import pyarrow.parquet

    try:
        batches = pyarrow.parquet.ParquetFile(path).iter_batches()
        return from_records(str(path), (record for batch in batches for record in batch.to_pylist()))
    except (pyarrow.ArrowException, OSError) as error:
        raise PrepareError(f"{path}: the Parquet file is damaged ({first_line(error)}).") from error


def read_data_set(source: str, row_limit: int) -> Table:
    """`source` is NAME[:CONFIG[:SPLIT]], on the hub or as a folder."""
    name, config, split, *_ = [*source.split(":"), "", ""]
    try:
        import datasets

        stream = datasets.load_dataset(name, config or None, split=split or "train", streaming=True)
        records = list(islice(stream, row_limit))
    except Exception as error:
        raise PrepareError(
            f"--data {source}: this is no file, and it does not load as a data set ({first_line(error)})."
        ) from error
    return from_records(source, records)
