"""The job file that the launcher and these steps fill in together."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Job = dict[str, Any]


class PrepareError(Exception):
    """Its message is for the user, and names the file or model and the cause."""


def first_line(error: BaseException) -> str:
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(".") if lines else type(error).__name__


def cache_entry(kind: str, parts: Iterable[object]) -> Path:
    """A folder in the user's cache that belongs to these inputs. Their files count by content."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, Path):
            with part.open("rb") as file:
                while block := file.read(1 << 20):
                    digest.update(block)
        else:
            digest.update(repr(part).encode())
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return root / "stepscope" / kind / digest.hexdigest()[:24]
