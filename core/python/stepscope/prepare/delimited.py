"""Reads CSV and its relatives, as spreadsheets save them."""

from __future__ import annotations

import csv
import io
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from .columns import CLASS_NAMES, TARGET_NAMES, TEXT_NAMES, Table, name_key
from .job import PrepareError

DELIMITERS = ",;\t|"
SAMPLE_ROWS = 200
MAX_PREAMBLE = 20

Record = tuple[int, list[str]]


def records(source: str, text: str, delimiter: str, quoted: bool = True) -> Iterator[Record]:
    """Rows that are not empty, with their line numbers and without empty cells at the end."""
    csv.field_size_limit(sys.maxsize)
    # The reader would refuse spaces between a closing quote and what follows it.
    text = re.sub(r'(?<=[^\s"])" +$', '"', text, flags=re.MULTILINE)
    reader = csv.reader(
        io.StringIO(text),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        strict=True,
        skipinitialspace=True,
    )
    line = 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise PrepareError(f"{source}, line {line}: a quote is not closed, or text follows a closing quote.") from error


def sample(text: str, delimiter: str) -> list[list[str]]:
    rows: list[list[str]] = []
    # A sample may end inside a quote, and a wrong delimiter makes quotes look misplaced.
    with suppress(csv.Error):
        csv.field_size_limit(sys.maxsize)
        reader = csv.reader(io.StringIO(text[:1_000_000]), delimiter=delimiter, skipinitialspace=True)
        rows.extend(islice((row for row in reader if any(map(str.strip, row))), SAMPLE_ROWS))
    return rows


def named_header(rows: list[list[str]], names: set[str]) -> int | None:
    """The early row that has the most well-known column names. A title has no second cell."""
    scores = [len(names & set(map(name_key, row))) if sum(map(bool, row)) > 1 else 0 for row in rows[:MAX_PREAMBLE]]
    return scores.index(max(scores)) if any(scores) else None


def usual_width(rows: list[list[str]]) -> tuple[int, float]:
    width, count = Counter(map(len, rows)).most_common(1)[0] if rows else (0, 0)
    return width, count / max(len(rows), 1)


def column_names(chosen: list[str]) -> set[str]:
    return {name_key(name) for name in [*TEXT_NAMES, *CLASS_NAMES, *TARGET_NAMES, *chosen] if name}


def delimiter_of(text: str, chosen: list[str]) -> str | None:
    """None where the text is not laid out in columns."""

    def fit(delimiter: str) -> tuple[bool, float]:
        rows = sample(text, delimiter)
        width, share = usual_width(rows)
        header = named_header(rows, column_names(chosen))
        named = header is not None and all(len(cell.split()) <= 4 for cell in rows[header])
        return named and (width > 1 or header == 0), share if width > 1 else 0

    fits = {delimiter: fit(delimiter) for delimiter in DELIMITERS}
    best = max(fits, key=lambda delimiter: fits[delimiter])
    named, share = fits[best]
    return best if named or share >= 0.6 else None


def looks_like_data(row: list[str], below: list[list[str]]) -> bool:
    """A header's cells do not recur in their own columns."""
    return any(cell and any(other[index : index + 1] == [cell] for other in below) for index, cell in enumerate(row))


def names_numbers(rows: list[list[str]]) -> bool:
    """Whether the first row has a word above a column of numbers, as the second row of a header has."""
    columns = zip(*rows) if len(rows) > 3 else []
    return any(top.isalpha() and all(map(str.isdecimal, below)) for top, *below in columns)


def read_delimited(source: str, text: str, delimiter: str, chosen: list[str]) -> Table:
    try:
        found = list(records(source, text, delimiter))
    except PrepareError:
        if delimiter != "\t":
            raise
        # Many tab-separated corpora do not quote, so a text may begin with a quotation mark.
        found = list(records(source, text, delimiter, quoted=False))
    found = [(line, cells) for line, cells in found if not (len(cells) == 1 and re.fullmatch("sep=.?", cells[0]))]
    rows = [cells for _, cells in found]
    if not rows:
        raise PrepareError(f"{source}: the file has no rows.")
    width, _ = usual_width(rows[:SAMPLE_ROWS])
    first = next(index for index, row in enumerate(rows) if len(row) >= width)
    header = named_header(rows, column_names(chosen))
    if header is None and not looks_like_data(rows[first], rows[first + 1 : SAMPLE_ROWS]):
        header = first + 1 if names_numbers(rows[first + 1 : SAMPLE_ROWS]) else first
    columns = [str(number + 1) for number in range(width)] if header is None else rows[header]
    table = Table(source, columns, [])
    for line, cells in found[first if header is None else header + 1 :]:
        if len(cells) > len(columns):
            raise PrepareError(
                f"{source}, line {line}: {len(cells)} cells for {len(columns)} columns. "
                f"Put quotes around a text that holds {delimiter!r}."
            )
        if cells != columns:
            table.rows.append(cells + [""] * (len(columns) - len(cells)))
    return table
