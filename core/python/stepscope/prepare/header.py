"""Finds a table's header and delimiter, below whatever title a spreadsheet has."""

from __future__ import annotations

import csv
import io
from collections import Counter
from contextlib import suppress
from itertools import islice

from .columns import KNOWN_NAMES
from .table import name_key

DELIMITERS = ",;\t|"
SAMPLE_ROWS = 200
MAX_PREAMBLE = 20


def sample(text: str, delimiter: str) -> list[list[str]]:
    rows: list[list[str]] = []
    # A sample may end inside a quote, and a wrong delimiter makes quotes look misplaced.
    with suppress(csv.Error):
        reader = csv.reader(io.StringIO(text[:1_000_000]), delimiter=delimiter, skipinitialspace=True)
        rows.extend(islice((row for row in reader if any(map(str.strip, row))), SAMPLE_ROWS))
    return rows


def named_header(rows: list[list[str]], chosen: list[str]) -> int | None:
    """The early row that has the most well-known column names. A title has no second cell."""
    names = {name_key(name) for name in [*KNOWN_NAMES, *chosen] if name}

    def score(row: list[str]) -> int:
        known = [cell if name_key(cell) in names else "" for cell in row]
        # A class may be called "question" or "review".
        is_class = looks_like_data(known, [other for other in rows[:SAMPLE_ROWS] if other != row])
        return len(set(known) - {""}) if sum(map(bool, row)) > 1 and not is_class else 0

    scores = list(map(score, rows[:MAX_PREAMBLE]))
    return scores.index(max(scores)) if any(scores) else None


def most_common_width(rows: list[list[str]]) -> tuple[int, float]:
    width, count = Counter(map(len, rows)).most_common(1)[0] if rows else (0, 0)
    return width, count / max(len(rows), 1)


def delimiter_of(text: str, chosen: list[str]) -> str | None:
    """None where the text is not laid out in columns."""

    def fit(delimiter: str) -> tuple[bool, float]:
        rows = sample(text, delimiter)
        width, share = most_common_width(rows)
        header = named_header(rows, chosen)
        named = header is not None and all(len(cell.split()) <= 4 for cell in rows[header])
        return named and (width > 1 or header == 0), share if width > 1 else 0

    fits = {delimiter: fit(delimiter) for delimiter in DELIMITERS}
    best = max(fits, key=lambda delimiter: fits[delimiter])
    named, share = fits[best]
    return best if named or share >= 0.6 else None


def is_laid_out_in_columns(text: str, delimiter: str) -> bool:
    """For a file whose name does not say so. Prose has commas too, but a space after each."""
    rows = sample(text, delimiter)
    if delimiter == "\t":
        return sum(sum(map(bool, row)) > 1 for row in rows) > len(rows) / 2
    header = named_header(rows, [])
    if header is None:
        return False
    only_names = all(name_key(cell) in KNOWN_NAMES for cell in rows[header])
    is_even = sum(len(row) == len(rows[header]) for row in rows[header:]) >= 0.9 * len(rows[header:])
    return is_even and ((only_names and header == 0) or delimiter.join(rows[header]) in text[:1_000_000])


def looks_like_data(row: list[str], below: list[list[str]]) -> bool:
    """A header's cells do not recur in their own columns."""
    return any(cell and any(other[index : index + 1] == [cell] for other in below) for index, cell in enumerate(row))


def has_header_over_numbers(rows: list[list[str]]) -> bool:
    """Whether the first row has a word above a column of numbers, as the second row of a header has."""
    columns = zip(*rows) if len(rows) > 3 else []
    return any(top.isalpha() and all(map(str.isdecimal, below)) for top, *below in columns)


def find_header(rows: list[list[str]], chosen: list[str]) -> tuple[list[str], int]:
    """The names of the columns, and the index of the first row of data."""
    width, _ = most_common_width(rows[:SAMPLE_ROWS])
    first = next(index for index, row in enumerate(rows) if len(row) >= width)
    header = named_header(rows, chosen)
    if header is None and not looks_like_data(rows[first], rows[first + 1 : SAMPLE_ROWS]):
        header = first + 1 if has_header_over_numbers(rows[first + 1 : SAMPLE_ROWS]) else first
    return ([str(number + 1) for number in range(width)], first) if header is None else (rows[header], header + 1)
