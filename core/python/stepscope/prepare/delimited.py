"""Reads CSV and its relatives, as spreadsheets save them."""

from __future__ import annotations

import csv
import io
import re

from .columns import TEXT_NAMES
from .conversations import conversation_of
from .header import find_header, sample
from .job import PrepareError, first_line
from .table import Table, cell_text, name_key

# For delimiters at the end of a row, beyond those that the first rows have.
SPARE_COLUMNS = 8


def read_rows(source: str, text: str, delimiter: str, quoted: bool = True) -> dict[int, list[str]]:
    """Rows that are not empty, by their numbers."""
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
    rows = {n: [cell.strip() for cell in row if isinstance(cell, str)] for n, row in enumerate(frame.to_numpy())}
    return {n: row for n, row in rows.items() if any(row) and not re.fullmatch("sep=.?", delimiter.join(trimmed(row)))}


def trimmed(row: list[str]) -> list[str]:
    return row[: max((number for number, cell in enumerate(row, 1) if cell), default=0)]


def read_delimited(source: str, text: str, delimiter: str, chosen: list[str]) -> Table:
    padded = read_rows(source, text, delimiter)
    if not padded:
        raise PrepareError(f"{source}: the file has no rows.")
    numbers, rows = list(padded), list(map(trimmed, padded.values()))
    header, first = find_header(rows, chosen)
    has_header = first > 0 and header is rows[first - 1]
    # Empty cells at a header's end are columns without a name.
    width = len(padded[numbers[first - 1]]) if has_header else len(header)
    table = Table(source, [], [], reading=["TSV" if delimiter == "\t" else "CSV"])
    for number, cells in zip(numbers[first:], rows[first:]):
        if len(cells) > width:
            raise PrepareError(
                f"{source}, row {number}: {len(cells)} cells for {width} columns. "
                f"Put quotes around a text that holds {delimiter!r}."
            )
        if cells != header:
            table.rows.append([conversation_of(cell) or cell for cell in cells])
    width = max([len(header), *map(len, table.rows)])
    table.columns = [name or str(number) for number, name in enumerate(header + [""] * (width - len(header)), 1)]
    for row in table.rows:
        row += [""] * (width - len(row))
    if not has_header:
        table.reading.append("no header")
    if first > has_header:
        table.reading.append(f"data from row {numbers[first] if first < len(rows) else first} on")
    return table


def read_single_column(source: str, text: str, chosen: list[str]) -> Table:
    table = read_delimited(source, text, "\t", chosen)
    table.reading[0] = "CSV"
    names = {name_key(name) for name in [*TEXT_NAMES, *chosen] if name}
    header = next((index for index, row in enumerate(table.rows[:5]) if name_key(cell_text(row[0])) in names), None)
    if header is not None and name_key(table.columns[0]) not in names:
        table.columns, table.rows = list(map(cell_text, table.rows[header])), table.rows[header + 1 :]
    return table
