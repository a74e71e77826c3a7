"""What every data source is read into."""

from __future__ import annotations

import random
import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Union

from .conversations import Conversation, transcript
from .job import PrepareError

# Stripped text or a conversation, and empty where the value is missing.
Cell = Union[str, Conversation]

ROWS_EXAMINED = 1000


def name_key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def cell_text(cell: Cell) -> str:
    return cell if isinstance(cell, str) else transcript(cell)


@dataclass
class Table:
    source: str
    columns: list[str]
    rows: list[list[Cell]]
    plain_text: bool = False
    # How it was read, for the user: the format, the encoding and so on.
    reading: list[str] = field(default_factory=list)
    # Where in a JSON document the records lie. It may precede a column's name.
    key: str = ""
    # The characters in fields that hold lists, which are not read.
    lists: Counter[str] = field(default_factory=Counter)

    @cached_property
    def _examined(self) -> list[list[Cell]]:
        return random.Random(0).sample(self.rows, min(len(self.rows), ROWS_EXAMINED))

    def cells(self, column: int) -> list[Cell]:
        """A sample from throughout the table."""
        return [row[column] for row in self._examined]

    def values(self, column: int) -> list[str]:
        return list(map(cell_text, self.cells(column)))

    def names(self, columns: list[int]) -> str:
        return ", ".join(f"'{self.columns[column][:40]}'" for column in columns[:20])

    def error(self, cause: str) -> PrepareError:
        names = ", ".join(name[:40] for name in [*self.columns, *self.lists][:20] if name)
        return PrepareError(f"{self.source}: {cause} Its columns are: {names}.")
